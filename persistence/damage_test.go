package persistence

import (
	"bytes"
	"os"
	"testing"

	"github.com/hashicorp/raft"
	"github.com/stretchr/testify/require"
)

// flipBit changes the byte at an offset from some text, in the one of the files that holds it.
func (f *fixture) flipBit(pattern, text string, offset int) {
	for _, path := range f.glob(pattern) {
		content, err := os.ReadFile(path)
		require.NoError(f.t, err)
		at := bytes.Index(content, []byte(text))
		for start := 0; at < 0 && start < len(content); start += frameHeaderBytes {
			if i := bytes.Index(mask(bytes.Clone(content[start:min(start+32, len(content))])), []byte(text)); i >= 0 {
				at = start + i
			}
		}
		if at >= 0 {
			content[at+offset] ^= 0x10
			require.NoError(f.t, os.WriteFile(path, content, fileMode))
			return
		}
	}
	require.FailNow(f.t, "no file holds "+text)
}

func (f *fixture) remove(pattern string, i int) {
	paths := f.glob(pattern)
	require.NoError(f.t, os.RemoveAll(paths[(i+len(paths))%len(paths)]))
}

func TestDamageIsReported(t *testing.T) {
	const frameType, segmentID = -20, -36 // From the data of an entry that is first in its segment.
	for name, damage := range map[string]func(*fixture){
		"bit in an entry":           func(f *fixture) { f.flipBit("log/*", "<0020/003>", 0) },
		"bit in the last entry":     func(f *fixture) { f.flipBit("log/*", "<0042/003>", 0) },
		"bit in a frame":            func(f *fixture) { f.flipBit("log/*", "<0020/003>", frameType) },
		"bit in a last frame":       func(f *fixture) { f.flipBit("log/*", "<0041/003>", frameType) },
		"bit in a segment's header": func(f *fixture) { f.flipBit("log/*", "<0001/002>", segmentID) },
		"first segment missing":     func(f *fixture) { f.remove("log/*", 0) },
		"middle segment missing":    func(f *fixture) { f.remove("log/*", 2) },
		"last segment missing":      func(f *fixture) { f.remove("log/*", -1) },
		"log missing":               func(f *fixture) { f.remove("log", 0) },
		"votes missing":             func(f *fixture) { f.remove(votesName, 0) },
		"bit in the votes":          func(f *fixture) { f.flipBit(votesName, "log/last", 0) },
		"bit in a snapshot":         func(f *fixture) { f.flipBit("replicas/1/snapshot", "<state>", 0) },
		"bit in a snapshot's term":  func(f *fixture) { f.flipBit("replicas/1/snapshot", `"Term":`, 7) },
		"votes emptied":             func(f *fixture) { require.NoError(f.t, os.Truncate(f.glob(votesName)[0], 0)) },
		"snapshot missing":          func(f *fixture) { f.remove("replicas/1/snapshot", 0) },
		"replica missing":           func(f *fixture) { f.remove("replicas/1", 0) },
	} {
		t.Run(name, func(t *testing.T) {
			// Replica 1 has only a snapshot, and all of replica 2 is in the first segment.
			f := openFixture(t)
			require.NoError(t, f.snapshot(1, 50, 1))
			f.fill(2, 1, 8, 2)
			require.NoError(t, f.snapshot(3, 4, 3))
			f.fill(3, 1, 42, 3)
			f.kill()
			damage(f)
			for range 2 {
				require.ErrorIs(t, f.reopen(), ErrDamaged)
			}
		})
	}
}

func TestDamageFoundWhileRunningStopsTheNode(t *testing.T) {
	f := openFixture(t)
	f.fill(1, 1, 3, 1)
	require.NoError(t, f.snapshot(1, 2, 1))
	require.NoError(t, f.reopen())

	f.flipBit("log/*", "<0002/001>", 0)
	require.ErrorIs(t, f.log(1).GetLog(2, &raft.Log{}), ErrDamaged)
	require.ErrorIs(t, <-f.failures, ErrDamaged)

	f.flipBit("replicas/1/snapshot", "<state>", 0)
	snapshots := f.replicas[1].Snapshots
	_, _, err := snapshots.Open(snapshots.Latest().ID)
	require.ErrorIs(t, err, ErrDamaged)
	require.ErrorIs(t, <-f.failures, ErrDamaged)
}

func TestInspectionKeepsAllThatFollowsOnFromASnapshot(t *testing.T) {
	f := openFixture(t)
	for index := uint64(1); index <= 20; index++ {
		f.fill(1, index, index, 1)
		f.fill(2, index, index, 2)
	}
	require.NoError(t, f.snapshot(1, 12, 1))
	f.close()
	require.NoError(t, f.folder.Close())
	f.flipBit("log/*", "<0003/001>", 0)

	in, err := Inspect(f.folder.Path(), func(*Folder) ([]uint64, error) { return []uint64{1, 2}, nil })
	require.NoError(t, err)
	defer in.Close()
	require.Len(t, in.Problems, 1)
	require.EqualValues(t, 20, in.Copies[1].LastIndex, "its snapshot covers what is lost")
	require.EqualValues(t, 2, in.Copies[2].LastIndex)
}
