package harness

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/flotilla-kv/flotilla/failpoint"
)

const sectorBytes = 512

var errNoFailpoints = errors.New("harness: the cluster's Config does not ask for Failpoints")

// A Disk is how a node's disk behaves.
type Disk string

// The ways in which a disk can behave.
const (
	DiskHealthy Disk = ""
	// DiskSyncFails fails every sync, and loses what it was for. The node exits at its next one.
	DiskSyncFails Disk = failpoint.SyncFails
	// DiskFull has no room for a segment or a snapshot. A node that starts on it waits for room.
	DiskFull Disk = failpoint.DiskFull
	// DiskStalled holds every sync.
	DiskStalled Disk = failpoint.Stalled
)

func (n *Node) diskDir() string  { return n.logPath + ".disk" }
func (n *Node) notesDir() string { return filepath.Join(n.diskDir(), failpoint.Unsynced) }

func (n *Node) attachDisk(cmd *exec.Cmd) error {
	cmd.Env = append(cmd.Env, failpoint.DiskVariable+"="+n.diskDir())
	return os.MkdirAll(n.notesDir(), 0o750)
}

// SetDisk changes how the node's disk behaves, whether it is running or not, until the next call.
func (n *Node) SetDisk(disk Disk) error {
	if n.failpoints == "" {
		return errNoFailpoints
	}
	err := os.MkdirAll(n.diskDir(), 0o750)
	for _, fault := range []Disk{DiskSyncFails, DiskFull, DiskStalled} {
		if path := filepath.Join(n.diskDir(), string(fault)); fault == disk {
			err = errors.Join(err, os.WriteFile(path, nil, 0o600))
		} else {
			err = errors.Join(err, os.RemoveAll(path))
		}
	}
	return err
}

// ExitedForDisk reports whether the server has exited after a failed sync, or is about to, as it
// should. That does not count as a crash. Restart brings it back.
func (n *Node) ExitedForDisk() bool {
	pid, _ := os.ReadFile(filepath.Join(n.diskDir(), failpoint.SyncFailed)) // There is none until then.
	return n.process != nil && string(pid) == strconv.Itoa(n.Pid())
}

// HasUnsyncedData returns nil if CutPower would have something to lose.
func (n *Node) HasUnsyncedData() error {
	notes, err := os.ReadDir(n.notesDir())
	if err == nil && len(notes) == 0 {
		err = fmt.Errorf("%s has synced all that it wrote", n.Addr)
	}
	return err
}

// CutPower kills the server, if it is running, and then loses any part of what it had not
// synced: sectors of files, and files that it had created or renamed. Deletions stay.
// To cut the power of several nodes at once, kill them all first.
func (n *Node) CutPower(rng *rand.Rand) error {
	if n.failpoints == "" {
		return errNoFailpoints
	}
	n.Kill()
	notes, _ := os.ReadDir(n.notesDir()) // There are none before the first start.
	for _, entry := range slices.Backward(notes) {
		note := filepath.Join(n.notesDir(), entry.Name())
		var inode, from int64
		var err error
		if path, linkErr := os.Readlink(note); linkErr == nil && rng.IntN(2) == 0 {
			if err = os.Rename(note+failpoint.OldSuffix, path); errors.Is(err, fs.ErrNotExist) {
				err = os.RemoveAll(path)
			}
		} else if _, scanErr := fmt.Sscanf(entry.Name(), failpoint.DataNote, &inode, &from); scanErr == nil {
			err = tear(rng, note, int(from))
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return os.RemoveAll(n.notesDir())
}

// tear zeroes a file from an offset on: all of it, or some of its sectors.
func tear(rng *rand.Rand, path string, from int) error {
	return edit(path, func(content []byte) {
		kept := rng.Float64() * float64(rng.IntN(2))
		for at := from; at < len(content); at += sectorBytes - at%sectorBytes {
			if rng.Float64() >= kept {
				clear(content[at:min(at+sectorBytes-at%sectorBytes, len(content))])
			}
		}
	})
}

func edit(path string, change func(content []byte)) error {
	content, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	change(content)
	return os.WriteFile(path, content, 0o600)
}

// A Place is a kind of file in a data folder.
type Place string

// The places that FlipBit can damage.
const (
	InLog      Place = "log/*.wal"
	InSnapshot Place = "replicas/*/snapshot"
	InVotes    Place = "votes.db"
)

// ErrNothingToFlip means that the folder holds no data in that place.
var ErrNothingToFlip = errors.New("harness: there is no such data to damage")

// FlipBit damages the data of a stopped node, and says where. In the log, half of the flips
// are in its last bytes.
func (n *Node) FlipBit(rng *rand.Rand, place Place) (what string, err error) {
	if n.process != nil {
		return "", fmt.Errorf("harness: %s is running", n.Addr)
	}
	paths, err := filepath.Glob(filepath.Join(n.Dir, string(place)))
	if err != nil {
		return "", err
	}
	paths = slices.DeleteFunc(paths, func(path string) bool {
		content, _ := os.ReadFile(path) // One that cannot be read is left out.
		return dataBytes(content) == 0
	})
	if len(paths) == 0 {
		return "", ErrNothingToFlip
	}
	path, last := paths[rng.IntN(len(paths))], place == InLog && rng.IntN(2) == 0
	if last {
		path = paths[len(paths)-1]
	}
	err = edit(path, func(content []byte) {
		end := dataBytes(content)
		span := end
		if last {
			span = min(end, 64)
		}
		at, bit := end-1-rng.IntN(span), rng.IntN(8)
		content[at] ^= 1 << bit
		what = fmt.Sprintf("bit %d of byte %d of %d in %s", bit, at, end, path)
	})
	return what, err
}

// dataBytes leaves out the zeros that a segment is preallocated with.
func dataBytes(content []byte) int { return len(bytes.TrimRight(content, "\x00")) }
