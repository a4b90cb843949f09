package persistence

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
)

// Snapshots holds a replica's latest snapshot, in raft's checksummed files.
type Snapshots struct {
	*raft.FileSnapshotStore
	store    *Store
	files    string
	latest   atomic.Pointer[raft.SnapshotMeta]
	reached  mark       // The index of the latest, once the log may rely on it.
	finishes sync.Mutex // A replica's own snapshot and its leader's can finish together.
}

func openSnapshots(store *Store, replica uint64) (*Snapshots, error) {
	dir := store.replicaPath(replica)
	files := filepath.Join(dir, "snapshots")
	if err := makeDir(files); err != nil {
		return nil, err
	}
	// Raft never removes what a crash left half written.
	names, err := disk{}.ListDir(files)
	for _, name := range names {
		if strings.HasSuffix(name, ".tmp") {
			err = errors.Join(err, os.RemoveAll(filepath.Join(files, name)))
		}
	}
	if err != nil {
		return nil, err
	}
	s := &Snapshots{store: store, files: files}
	if s.FileSnapshotStore, err = raft.NewFileSnapshotStoreWithLogger(dir, 1, hclog.NewNullLogger()); err != nil {
		return nil, err
	}
	if err := s.reached.open(store.bolt, fmt.Sprintf("snapshot/%d", replica)); err != nil {
		return nil, err
	}
	return s, s.refresh()
}

func (s *Snapshots) refresh() error {
	all, err := s.List()
	if err != nil {
		return err
	}
	latest := &raft.SnapshotMeta{}
	if len(all) > 0 {
		latest = all[0]
	}
	if latest.Index < s.reached.get() {
		return fmt.Errorf("%w: %s lacks the snapshot at index %d", ErrDamaged, s.files, s.reached.get())
	}
	if err := s.reached.set(latest.Index); err != nil {
		return err
	}
	s.latest.Store(latest)
	return nil
}

// Open verifies a snapshot and returns it. Raft would only log a damaged one, and leave the
// follower that needs it behind for ever.
func (s *Snapshots) Open(id string) (*raft.SnapshotMeta, io.ReadCloser, error) {
	meta, content, err := s.FileSnapshotStore.Open(id)
	if err != nil && err.Error() == "CRC mismatch" { // Raft has no error value for it.
		err = s.store.check(fmt.Errorf("%w: %s fails its checksum", ErrDamaged, filepath.Join(s.files, id)))
	}
	return meta, content, err
}

// Latest describes the newest snapshot. Its index is zero if there is none.
func (s *Snapshots) Latest() *raft.SnapshotMeta { return s.latest.Load() }

func (s *Snapshots) Create(version raft.SnapshotVersion, index, term uint64, members raft.Configuration,
	membersIndex uint64, transport raft.Transport,
) (raft.SnapshotSink, error) {
	sink, err := s.FileSnapshotStore.Create(version, index, term, members, membersIndex, transport)
	if err != nil {
		return nil, err
	}
	return &snapshotSink{SnapshotSink: sink, snapshots: s, index: index}, nil
}

type snapshotSink struct {
	raft.SnapshotSink
	snapshots *Snapshots
	index     uint64
}

func (s *snapshotSink) Close() error {
	s.snapshots.finishes.Lock()
	defer s.snapshots.finishes.Unlock()
	// Raft would take the older snapshot for its latest, and then look for log that is gone.
	if s.index < s.snapshots.Latest().Index {
		return errors.Join(errors.New("a newer snapshot arrived meanwhile"), s.Cancel())
	}
	// Raft syncs the snapshot's files, but not the folder that names them.
	if err := syncDir(filepath.Join(s.snapshots.files, s.ID()+".tmp")); err != nil {
		return errors.Join(err, s.Cancel())
	}
	if err := s.SnapshotSink.Close(); err != nil {
		return err
	}
	return s.snapshots.refresh()
}
