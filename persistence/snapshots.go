package persistence

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/raft"
)

// Snapshots holds a replica's latest snapshot. Raft's own store leaves the index and the
// members without a checksum, and half a snapshot behind on a disk that is full.
type Snapshots struct {
	store    *Store
	path     string
	latest   atomic.Pointer[raft.SnapshotMeta]
	reached  mark          // The index of the latest, once the log may rely on it.
	started  atomic.Uint64 // Counts sinks, to name their files.
	appended atomic.Int64  // What the journal had been given when the latest was finished.
	finishes sync.Mutex    // A replica's own snapshot and its leader's can finish together.
}

// readSnapshots changes nothing. A snapshot that is damaged counts as none.
func readSnapshots(store *Store, replica uint64) (*Snapshots, error) {
	s := &Snapshots{
		store: store, path: filepath.Join(replicaPath(store.folder.path, replica), snapshotName),
		reached: mark{store.ledger, fmt.Sprintf("snapshot/%d", replica)},
	}
	s.latest.Store(&raft.SnapshotMeta{})
	f, err := openSnapshotFile(s.path)
	if err == nil {
		defer f.Close()
		if err = f.verify(); err == nil {
			s.latest.Store(&f.trailer.SnapshotMeta)
		}
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return s, err
	}
	if s.Latest().Index < s.reached.get() {
		return s, fmt.Errorf("%w: %s should hold the snapshot at index %d", ErrDamaged, s.path, s.reached.get())
	}
	return s, nil
}

// resume clears up after a crash.
func (s *Snapshots) resume() error {
	dir := filepath.Dir(s.path)
	if err := s.store.folder.whenRoom(func() error { return makeDir(dir) }); err != nil {
		return err
	}
	names, err := disk{}.ListDir(dir)
	for _, name := range names {
		if strings.HasSuffix(name, tmpSuffix) {
			err = errors.Join(err, os.Remove(filepath.Join(dir, name)))
		}
	}
	if err != nil || s.Latest().Index == s.reached.get() {
		return err
	}
	// A killed process may have left the snapshot's name in the page cache alone.
	if err := syncDir(dir); err != nil {
		return err
	}
	return s.reached.set(s.Latest().Index)
}

// Latest describes the newest snapshot. Its index is zero if there is none.
func (s *Snapshots) Latest() *raft.SnapshotMeta { return s.latest.Load() }

func (s *Snapshots) List() ([]*raft.SnapshotMeta, error) {
	if latest := s.Latest(); latest.Index > 0 {
		return []*raft.SnapshotMeta{latest}, nil
	}
	return nil, nil
}

// Open verifies a snapshot and returns it. Raft would only log a damaged one, and leave the
// follower that needs it behind for ever.
func (s *Snapshots) Open(id string) (*raft.SnapshotMeta, io.ReadCloser, error) {
	s.finishes.Lock() // A file that has been replaced may be freed, unless it is open by then.
	f, err := openSnapshotFile(s.path)
	s.finishes.Unlock()
	if errors.Is(err, fs.ErrNotExist) {
		err = fmt.Errorf("%w: %s is missing", ErrDamaged, s.path)
	} else if err == nil {
		if f.trailer.ID != id {
			err = errSuperseded
		} else if err = f.verify(); err == nil {
			return &f.trailer.SnapshotMeta, f, nil
		}
		_ = f.Close()
	}
	if errors.Is(err, ErrDamaged) {
		s.store.options.Failed(err)
	}
	return nil, nil, err
}

var errSuperseded = errors.New("a newer snapshot arrived meanwhile")

func (s *Snapshots) Create(version raft.SnapshotVersion, index, term uint64, members raft.Configuration,
	membersIndex uint64, _ raft.Transport,
) (raft.SnapshotSink, error) {
	f, err := createFile(fmt.Sprintf("%s-%d%s", s.path, s.started.Add(1), tmpSuffix))
	if err != nil {
		return nil, err
	}
	meta := raft.SnapshotMeta{
		Version: version, ID: fmt.Sprintf("%d-%d", term, index), Index: index, Term: term,
		Configuration: members, ConfigurationIndex: membersIndex,
	}
	return &snapshotSink{snapshotWriter: snapshotWriter{file: f, trailer: trailer{SnapshotMeta: meta}}, snapshots: s}, nil
}

type snapshotSink struct {
	snapshotWriter
	snapshots *Snapshots
	ended     bool
}

func (s *snapshotSink) ID() string { return s.trailer.ID }

func (s *snapshotSink) Write(b []byte) (int, error) {
	n, err := s.snapshotWriter.Write(b)
	s.snapshots.store.drafted.Add(int64(n))
	if errors.Is(err, errSyncFailed) { // Raft would only log it, and try again.
		return n, s.snapshots.store.check(err)
	}
	return n, err
}

func (s *snapshotSink) end() {
	s.ended = true
	s.snapshots.store.drafted.Add(-s.trailer.Size)
}

func (s *snapshotSink) Cancel() error {
	if s.ended {
		return nil
	}
	s.end()
	return s.file.discard()
}

func (s *snapshotSink) Close() error {
	if s.ended {
		return nil
	}
	all := s.snapshots
	all.finishes.Lock()
	defer all.finishes.Unlock()
	// Raft would take the older snapshot for its latest, and then look for log that is gone.
	if s.trailer.Index < all.Latest().Index {
		return errors.Join(errSuperseded, s.Cancel())
	}
	if err := s.writeTrailer(); err != nil {
		return errors.Join(err, s.Cancel())
	}
	if err := all.store.Sync(); err != nil {
		return errors.Join(err, s.Cancel())
	}
	defer s.end()
	err := freeingGently(all.path, func() error { return s.file.moveTo(all.path) })
	if lacksRoom(err) {
		return errors.Join(err, s.file.discard())
	} else if err == nil {
		err = all.reached.set(s.trailer.Index)
	}
	if err == nil {
		all.latest.Store(new(s.trailer.SnapshotMeta))
		all.appended.Store(all.store.journal.appended.Load())
	}
	return all.store.check(err)
}
