package persistence

import (
	"bytes"
	"fmt"
	"path/filepath"
	"testing"

	"github.com/hashicorp/raft"
	"github.com/stretchr/testify/require"
)

const (
	testSnapshotBytes = 16 << 10
	testSegmentBytes  = testSnapshotBytes / segmentsPerSnapshot
)

// A fixture is a store with the replicas 1 to 3, which can be opened again.
type fixture struct {
	*Store
	t        *testing.T
	folder   *Folder
	options  Options
	failures chan error // Holds the first that the store reported.
}

func newFixture(t *testing.T) *fixture {
	folder, err := OpenFolder(t.TempDir())
	require.NoError(t, err)
	f := &fixture{t: t, folder: folder, failures: make(chan error, 1)}
	f.options = Options{SnapshotBytes: testSnapshotBytes, Failed: func(err error) {
		select {
		case f.failures <- err:
		default:
		}
	}}
	t.Cleanup(func() {
		f.close()
		require.NoError(t, folder.Close())
	})
	return f
}

func openFixture(t *testing.T) *fixture {
	f := newFixture(t)
	require.NoError(t, f.reopen())
	return f
}

func (f *fixture) close() {
	if f.Store != nil {
		require.NoError(f.t, f.Close())
		f.Store = nil
	}
}

// kill leaves the files as they are, without the last words of Close.
func (f *fixture) kill() {
	if f.Store != nil {
		require.NoError(f.t, f.journal.close())
		require.NoError(f.t, f.syncs.close())
		f.Store = nil
	}
}

func (f *fixture) reopen() (err error) {
	f.close()
	f.Store, err = f.folder.OpenStore([]uint64{1, 2, 3}, f.options)
	return err
}

func (f *fixture) log(replica uint64) *Log { return f.replicas[replica].Log }

func (f *fixture) glob(pattern string) []string {
	paths, err := filepath.Glob(filepath.Join(f.folder.Path(), pattern))
	require.NoError(f.t, err)
	require.NotEmpty(f.t, paths)
	return paths
}

func entryAt(index, term uint64) *raft.Log {
	return &raft.Log{Index: index, Term: term, Data: bytes.Repeat(fmt.Appendf(nil, "<%04d/%03d>", index, term), 50)}
}

// fill appends the entries from first to last, one at a time. Eight fill a segment.
func (f *fixture) fill(replica, first, last, term uint64) {
	for index := first; index <= last; index++ {
		require.NoError(f.t, f.log(replica).StoreLog(entryAt(index, term)))
	}
}

func (f *fixture) startSnapshot(replica, index, term uint64) raft.SnapshotSink {
	sink, err := f.replicas[replica].Snapshots.Create(1, index, term, raft.Configuration{}, 0, nil)
	require.NoError(f.t, err)
	_, err = sink.Write([]byte("<state>"))
	require.NoError(f.t, err)
	return sink
}

// snapshot does to the store what Raft does when it takes or installs a snapshot.
func (f *fixture) snapshot(replica, index, term uint64) error {
	require.NoError(f.t, f.startSnapshot(replica, index, term).Close())
	if first, last := f.log(replica).bounds(); first > 0 && first <= index {
		return f.log(replica).DeleteRange(first, min(index, last))
	}
	return nil
}

func (f *fixture) requireBounds(replica, first, last uint64) {
	f.t.Helper()
	gotFirst, gotLast := f.log(replica).bounds()
	require.Equal(f.t, []uint64{first, last}, []uint64{gotFirst, gotLast})
}
