package persistence

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
)

// Snapshots holds a replica's latest snapshot, in raft's checksummed files.
type Snapshots struct {
	*raft.FileSnapshotStore
	latest atomic.Pointer[raft.SnapshotMeta]
}

func openSnapshots(dir string) (*Snapshots, error) {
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
	store, err := raft.NewFileSnapshotStoreWithLogger(dir, 1, hclog.NewNullLogger())
	if err != nil {
		return nil, err
	}
	s := &Snapshots{FileSnapshotStore: store}
	s.latest.Store(&raft.SnapshotMeta{})
	return s, s.refresh()
}

func (s *Snapshots) refresh() error {
	all, err := s.List()
	if len(all) > 0 {
		s.latest.Store(all[0])
	}
	return err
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
	// Raft would take the older snapshot for its latest, and then look for log that is gone.
	if s.index < s.snapshots.Latest().Index {
		return errors.Join(errors.New("a newer snapshot arrived meanwhile"), s.Cancel())
	}
	if err := s.SnapshotSink.Close(); err != nil {
		return err
	}
	return s.snapshots.refresh()
}
