package persistence

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/hashicorp/raft-wal/segment"
	"github.com/hashicorp/raft-wal/types"

	"github.com/flotilla-kv/flotilla/failpoint"
)

const (
	// DefaultSnapshotBytes is the least growth of the journal that calls for snapshots.
	DefaultSnapshotBytes = 64 << 20
	// segmentsPerSnapshot sets the size of a segment, as a share of that growth.
	segmentsPerSnapshot = 4
	maxSegmentBytes     = 64 << 20
	// keptSegments are never compacted, so that a follower that blinks needs no snapshot.
	keptSegments = 2
	// A lagging follower holds back compaction until the journal is this many times too big.
	maxLagFactor = 4
	// markInterval is how often the end of a growing journal is marked.
	markInterval = 5 * time.Second
)

// Options configure a Store.
type Options struct {
	// SnapshotBytes is the least growth of the journal that calls for snapshots. More is
	// allowed once the snapshots are larger than this, so that they cost no more than the log.
	SnapshotBytes int64
	// Failed is told when the disk fails or returns damaged data. The node must then stop.
	Failed func(error)

	files types.VFS // Nil for the real disk.
}

// A Store holds the durable state of all a node's replicas.
type Store struct {
	folder  *Folder
	options Options
	stagger float64 // Keeps the nodes, whose logs are alike, from all snapshotting at once.
	ledger  *ledger
	journal journal
	marked  time.Time // When Compact last marked the journal's end.

	mu       sync.Mutex
	replicas map[uint64]*Replica
}

// A Replica is the durable state of one member of one Raft group.
type Replica struct {
	Log       *Log
	Votes     *Votes
	Snapshots *Snapshots
}

// OpenStore recovers the replicas with the given numbers, and removes any others.
func (f *Folder) OpenStore(numbers []uint64, options Options) (*Store, error) {
	s := &Store{folder: f, options: options, stagger: 1 + rand.Float64()/4, replicas: map[uint64]*Replica{}}
	if err := s.open(numbers); err != nil {
		_ = s.journal.close()
		return nil, fmt.Errorf("data folder %s: %w", f.path, err)
	}
	return s, nil
}

func (s *Store) open(numbers []uint64) (err error) {
	if s.ledger, err = s.folder.openLedger(); err != nil {
		return err
	}
	for _, number := range numbers {
		r, err := s.openReplica(number)
		if err != nil {
			return err
		}
		s.replicas[number] = r
	}
	if err := s.openJournal(); err != nil {
		return err
	}
	for number, r := range s.replicas {
		if first, _ := r.Log.bounds(); first > r.Snapshots.Latest().Index+1 {
			return fmt.Errorf("%w: replica %d lacks the snapshot that its log follows", ErrDamaged, number)
		}
		if err := r.Log.discardIfSuperseded(); err != nil {
			return err
		}
	}
	names, _ := disk{}.ListDir(filepath.Join(s.folder.path, replicasName))
	for _, name := range names {
		if number, err := strconv.ParseUint(name, 10, 64); err == nil && !slices.Contains(numbers, number) {
			if err := s.Remove(number); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *Store) openJournal() error {
	dir := filepath.Join(s.folder.path, journalName)
	if err := makeDir(dir); err != nil {
		return err
	}
	s.journal.useMarks(s.ledger)
	files := s.options.files
	if files == nil {
		files = disk{s.folder}
	}
	s.journal.filer = segment.NewFiler(dir, syncOnOpen{files})
	s.journal.segmentBytes = int(min(s.options.SnapshotBytes/segmentsPerSnapshot, maxSegmentBytes))
	return s.journal.open(func(number uint64, record []byte) error {
		defer failpoint.Reach("recovery")
		replica, entry, err := decodeRecord(record)
		if r := s.replicas[replica]; err == nil && r != nil {
			r.Log.note(&entry, number)
		}
		return err
	})
}

// syncOnOpen makes what recovery finds durable. A killed process can leave entries that are
// only in the page cache, and this node is about to vouch for them.
type syncOnOpen struct{ types.VFS }

func (s syncOnOpen) OpenWriter(dir, name string) (types.WritableFile, error) {
	f, err := s.VFS.OpenWriter(dir, name)
	if err != nil {
		return nil, err
	}
	return f, f.Sync()
}

// Replica returns the state of the replica with that number, which is empty if it is new.
// A number is never used for a second replica.
func (s *Store) Replica(number uint64) (*Replica, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if r := s.replicas[number]; r != nil {
		return r, nil
	}
	r, err := s.openReplica(number)
	if err != nil {
		return nil, err
	}
	if r.Votes.stored.term > 0 { // Without the log that it acknowledged, it would vote for anyone.
		return nil, fmt.Errorf("%w: replica %d has run before, and was removed", ErrDamaged, number)
	}
	s.replicas[number] = r
	return r, nil
}

func (s *Store) openReplica(number uint64) (*Replica, error) {
	snapshots, err := openSnapshots(s, number)
	if err != nil {
		return nil, err
	}
	return &Replica{Log: &Log{replica: number, store: s, snapshots: snapshots}, Votes: openVotes(s, number), Snapshots: snapshots}, nil
}

func replicaPath(folder string, number uint64) string {
	return filepath.Join(folder, replicasName, strconv.FormatUint(number, 10))
}

// Remove deletes a replica that has stopped. Its log goes as the journal is compacted.
func (s *Store) Remove(number uint64) error {
	s.mu.Lock()
	delete(s.replicas, number)
	s.mu.Unlock()
	return os.RemoveAll(replicaPath(s.folder.path, number))
}

// allowedBytes is how large the journal may grow. The caller holds s.mu.
func (s *Store) allowedBytes() int64 {
	var snapshots int64
	for _, r := range s.replicas {
		snapshots += r.Snapshots.Latest().Size
	}
	return int64(float64(max(snapshots, s.options.SnapshotBytes)) * s.stagger)
}

// NeedsSnapshot reports whether r's old entries keep the journal larger than it should be.
func (s *Store) NeedsSnapshot(r *Replica) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.journal.bytesFrom(r.Log.firstNeeded(false)) > s.allowedBytes()
}

// Compact deletes the part of the journal that no replica needs. It is for one goroutine.
func (s *Store) Compact() error {
	s.mu.Lock()
	needed := s.journal.end()
	patient := s.LogBytes() <= maxLagFactor*s.allowedBytes()
	logs := make([]*Log, 0, len(s.replicas))
	for _, r := range s.replicas {
		needed = min(needed, r.Log.firstNeeded(patient))
		logs = append(logs, r.Log)
	}
	s.mu.Unlock()

	first, err := s.journal.dropBefore(needed, keptSegments)
	for _, log := range logs {
		log.forgetBefore(first)
	}
	if err == nil && time.Since(s.marked) > markInterval {
		s.marked, err = time.Now(), s.journal.markEnd()
	}
	return s.check(err)
}

// LogBytes returns the journal's size on disk.
func (s *Store) LogBytes() int64 { return s.journal.bytesFrom(0) }

func (s *Store) check(err error) error {
	if err != nil {
		s.options.Failed(err)
	}
	return err
}

// Close releases the files. Every replica must have stopped.
func (s *Store) Close() error {
	return errors.Join(s.journal.markEnd(), s.journal.close())
}
