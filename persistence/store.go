package persistence

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"sync/atomic"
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
	// Failed is told when the disk fails or returns damaged data. The node must then stop. Raft
	// panics at most such errors, so it should not return.
	Failed func(error)
	// Synced, if set, is told how long each append to the log took to reach the disk.
	Synced func(took time.Duration)

	files types.VFS // Nil for the real disk.
}

// A Store holds the durable state of all a node's replicas.
type Store struct {
	folder  *Folder
	options Options
	stagger float64 // Keeps the nodes, whose logs are alike, from all snapshotting at once.
	ledger  *ledger
	journal journal
	syncs   *syncQueue
	marked  time.Time // When Compact last marked the journal's end.

	short, noSegment atomic.Bool  // See CheckRoom.
	drafted          atomic.Int64 // The bytes of the snapshots that are being written.

	mu       sync.Mutex
	replicas map[uint64]*Replica
	// See SetGrowth.
	leastGrowth   int64
	growthPercent int
}

// A Replica is the durable state of one member of one Raft group.
type Replica struct {
	Log       *Log
	Votes     *Votes
	Snapshots *Snapshots
}

// OpenStore recovers the replicas with the given numbers, and removes any others. It changes
// nothing if it finds damage.
func (f *Folder) OpenStore(numbers []uint64, options Options) (*Store, error) {
	s := newStore(f, options, newSyncQueue())
	err := cmp.Or(s.read(numbers)...)
	if err == nil {
		err = s.resume()
	}
	if err != nil {
		_, _ = s.journal.close(), s.syncs.close()
		return nil, fmt.Errorf("data folder %s: %w", f.path, err)
	}
	return s, nil
}

func newStore(f *Folder, options Options, syncs *syncQueue) *Store {
	s := &Store{folder: f, syncs: syncs, options: options, stagger: 1 + rand.Float64()/4, replicas: map[uint64]*Replica{}}
	s.SetGrowth(options.SnapshotBytes, 100)
	j := &s.journal
	if j.dir, j.files = filepath.Join(f.path, journalName), options.files; j.files == nil {
		j.files = disk{f, syncs}
	}
	j.timed = options.Synced
	j.filer = segment.NewFiler(j.dir, tailFiles{syncOnOpen{j.files}, j})
	j.segmentBytes = int(min(options.SnapshotBytes/segmentsPerSnapshot, maxSegmentBytes))
	return s
}

// read verifies all the files, loads what is sound, and returns what is not.
func (s *Store) read(numbers []uint64) (problems []error) {
	note := func(err error) {
		if err != nil {
			problems = append(problems, err)
		}
	}
	var err error
	s.ledger, err = s.folder.readLedger()
	note(err)
	for _, number := range numbers {
		s.replicas[number], err = s.readReplica(number)
		note(err)
	}
	s.replayJournal(note)
	for _, number := range numbers {
		r := s.replicas[number]
		if first, _ := r.Log.bounds(); first > r.Snapshots.Latest().Index+1 {
			note(fmt.Errorf("%w: replica %d has no sound snapshot of what comes before entry %d", ErrDamaged, number, first))
		}
	}
	return problems
}

// replayJournal builds the replicas' logs. After a break, a log goes on only from an entry that
// needs none of those before it, as its snapshot covers them.
func (s *Store) replayJournal(broke func(error)) {
	interrupted := map[uint64]bool{}
	s.journal.useMarks(s.ledger)
	s.journal.replay(func(number uint64, record []byte) error {
		defer failpoint.Reach("recovery")
		replica, entry, err := decodeRecord(record)
		r := s.replicas[replica]
		if err != nil || r == nil {
			return err
		}
		if interrupted[replica] {
			if entry.Index > r.Snapshots.Latest().Index+1 {
				return nil
			}
			delete(interrupted, replica)
			r.Log.dropThrough(r.Log.end())
		}
		r.Log.note(&entry, number)
		return nil
	}, func(err error) {
		broke(err)
		for replica := range s.replicas {
			interrupted[replica] = true
		}
	})
}

// resume readies for writing a store that has been read.
func (s *Store) resume() error {
	for _, step := range []func() error{s.ledger.save, func() error { return makeDir(s.journal.dir) }, s.journal.resume} {
		if err := step(); err != nil {
			return err
		}
	}
	for _, r := range s.replicas {
		if err := r.Snapshots.resume(); err != nil {
			return err
		}
		if err := r.Log.discardIfSuperseded(); err != nil {
			return err
		}
	}
	for _, number := range s.folder.replicaNumbers() {
		if s.replicas[number] == nil {
			if err := s.Remove(number); err != nil {
				return err
			}
		}
	}
	return nil
}

// syncOnOpen makes what recovery finds durable. A killed process can leave entries that are
// only in the page cache, and this node is about to vouch for them.
type syncOnOpen struct{ types.VFS }

func (s syncOnOpen) OpenWriter(dir, name string) (types.WritableFile, error) {
	f, err := s.VFS.OpenWriter(dir, name)
	if err != nil {
		return nil, err
	}
	if err := f.Sync(); err != nil {
		return nil, errors.Join(err, f.Close())
	}
	if onDisk, ok := f.(segmentFile); ok {
		dropCache(onDisk.File)
	}
	return f, nil
}

// Replica returns the state of the replica with that number, which is empty if it is new.
// A number is never used for a second replica.
func (s *Store) Replica(number uint64) (*Replica, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if r := s.replicas[number]; r != nil {
		return r, nil
	}
	r, err := s.readReplica(number)
	if err == nil {
		err = r.Snapshots.resume()
	}
	if err != nil {
		return nil, err
	}
	if r.Votes.stored.term > 0 { // Without the log that it acknowledged, it would vote for anyone.
		return nil, fmt.Errorf("%w: replica %d has run before, and was removed", ErrDamaged, number)
	}
	s.replicas[number] = r
	return r, nil
}

func (s *Store) readReplica(number uint64) (*Replica, error) {
	snapshots, err := readSnapshots(s, number)
	if err != nil {
		err = fmt.Errorf("replica %d: %w", number, err)
	}
	return &Replica{Log: &Log{replica: number, store: s, snapshots: snapshots}, Votes: openVotes(s, number), Snapshots: snapshots}, err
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

// SetGrowth makes snapshots due once the journal has grown by some bytes, and by a percentage of
// the snapshots' size. With zero percent, they are due only on a disk that is nearly full.
func (s *Store) SetGrowth(least int64, percent int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.leastGrowth, s.growthPercent = least, percent
}

// allowedBytes is how large the journal may grow. The caller holds s.mu.
func (s *Store) allowedBytes() int64 {
	if s.short.Load() {
		return (keptSegments + 1) * int64(s.journal.segmentBytes)
	}
	var snapshots int64
	for _, r := range s.replicas {
		snapshots += r.Snapshots.Latest().Size
	}
	const most = 1 << 60 // It leaves room for arithmetic.
	return int64(min(max(float64(snapshots)*float64(s.growthPercent)/100, float64(s.leastGrowth))*s.stagger, most))
}

// NeedsSnapshot reports whether r's old entries keep the journal larger than it should be.
func (s *Store) NeedsSnapshot(r *Replica) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	allowed, short := s.allowedBytes(), s.short.Load()
	switch {
	case !short && s.growthPercent == 0:
		return false
	case !short && allowed < segmentsPerSnapshot*int64(s.journal.segmentBytes):
		// The limit has been lowered since the segments got their size, so they are too coarse a measure.
		return s.journal.appended.Load()-r.Snapshots.appended.Load() > allowed
	}
	return s.journal.bytesFrom(r.Log.firstNeeded(false)) > allowed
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
	return errors.Join(s.journal.sync(), s.journal.markEnd(), s.journal.close(), s.syncs.close())
}
