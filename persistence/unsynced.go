package persistence

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/hashicorp/raft-wal/segment"
	"github.com/hashicorp/raft-wal/types"
)

// A store may be allowed to leave some appends unsynced. Any other append, a vote, a snapshot, the
// end of a segment and compaction all sync what came before them. So power loss can only make holes
// in the last segment, after its last sync, and the mark journal.ragged tells recovery to expect them.

// AllowUnsynced says whether Log.StoreUnsynced may skip the sync. Once it has returned for false,
// every entry is on disk. It is for one goroutine.
func (s *Store) AllowUnsynced(allowed bool) (err error) {
	j := &s.journal
	if allowed == j.relaxed.Load() {
		return nil
	}
	if allowed {
		err = j.ragged.set(j.end())
		j.relaxed.Store(err == nil)
		return s.check(err)
	}
	j.mu.Lock()
	j.relaxed.Store(false)
	err = j.await(j.next, true)
	j.mu.Unlock()
	if err == nil {
		err = j.ragged.set(0)
	}
	return s.check(err)
}

// AllowsUnsynced reports whether StoreUnsynced skips the sync.
func (l *Log) AllowsUnsynced() bool { return l.store.journal.relaxed.Load() }

// Sync returns once every entry that has been stored survives power loss.
func (s *Store) Sync() error { return s.check(s.journal.sync()) }

func (j *journal) sync() error {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.durable == j.next {
		return nil
	}
	return j.await(j.next, true)
}

// tailFiles takes the syncs of new segments away from raft-wal, and gives them to the journal.
type tailFiles struct {
	types.VFS
	journal *journal
}

func (t tailFiles) Create(dir, name string, size uint64) (types.WritableFile, error) {
	f, err := t.VFS.Create(dir, name, size)
	if err != nil {
		return nil, err
	}
	t.journal.tailFile = f
	return neverSynced{f}, nil
}

type neverSynced struct{ types.WritableFile }

func (neverSynced) Sync() error { return nil }

// A remnant is what follows the first hole in a ragged segment.
type remnant struct {
	segment      uint64
	offset, size int
}

func remnantOf(segment uint64, data []byte, offset int) remnant {
	return remnant{segment, offset, len(bytes.TrimRight(data[offset:], "\x00"))}
}

// clearRemnant leaves the journal as if every append had been synced.
func (j *journal) clearRemnant() error {
	if r := j.remnant; r.size > 0 {
		f, err := j.files.OpenWriter(j.dir, segment.FileName(j.info(r.segment)))
		if err != nil {
			return err
		}
		if _, err = f.WriteAt(make([]byte, r.size), int64(r.offset)); err == nil {
			err = f.Sync()
		}
		if err = errors.Join(err, f.Close()); err != nil {
			return fmt.Errorf("cutting off the unsynced end of the log: %w", err)
		}
	}
	return j.ragged.set(0)
}
