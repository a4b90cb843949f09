package settings

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// The names of the settings that depend on each other.
const (
	appendFsync      = "appendfsync"
	allowUnsafeFsync = "allow-unsafe-fsync"
)

const maxSavePoints = 64

// An Fsync says when the writes of shards are synced.
type Fsync int

// The values of appendfsync.
const (
	FsyncAlways Fsync = iota
	FsyncEverySecond
	FsyncNever
)

var fsyncs = []option[Fsync]{{name: "everysec", value: FsyncEverySecond}, {name: "always"}, {name: "no", value: FsyncNever}}

// ErrUnsafeFsync is the refusal of appendfsync everysec or no.
var ErrUnsafeFsync = errors.New("it could lose acknowledged writes, and needs " + allowUnsafeFsync + " yes")

// GuardFsync takes out an unsafe appendfsync that t does not allow, and returns ErrUnsafeFsync.
// If t does not say, allowed decides. No such value is left to take effect by surprise later.
func (t Texts) GuardFsync(allowed bool) error {
	if text, given := t[allowUnsafeFsync]; given {
		allowed = text == "yes"
	}
	if text, given := t[appendFsync]; given && text != "always" && !allowed {
		delete(t, appendFsync)
		return ErrUnsafeFsync
	}
	if t[allowUnsafeFsync] == "no" {
		t[appendFsync] = "always"
	}
	return nil
}

// A SavePoint calls for snapshots once so many seconds have passed, and so many changes been made.
type SavePoint struct{ Seconds, Changes int64 }

func savePoints(field func(*Values) *[]SavePoint) kind {
	k := newKind("pairs", "", field, parseSavePoints, func(points []SavePoint) string {
		var pairs []string
		for _, p := range points {
			pairs = append(pairs, fmt.Sprint(p.Seconds, p.Changes))
		}
		return strings.Join(pairs, " ")
	})
	k.isList = true
	return k
}

func parseSavePoints(text string) (points []SavePoint, _ error) {
	invalid := errors.New("Invalid save parameters") //nolint:staticcheck // They are Redis's words.
	words := strings.Fields(text)
	if len(words)%2 != 0 || len(words) > 2*maxSavePoints {
		return nil, invalid
	}
	for pair := range slices.Chunk(words, 2) {
		seconds, _ := parseInteger(pair[0])
		changes, err := parseInteger(pair[1])
		if err != nil || seconds < 1 || changes < 0 {
			return nil, invalid
		}
		points = append(points, SavePoint{seconds, changes})
	}
	return points, nil
}
