package persistence

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"

	"github.com/hashicorp/raft"
)

// A log keeps its newest entries in memory, where replication and Apply look for them.
const (
	maxRecentBytes   = 1 << 20
	maxRecentEntries = 256
	minRecentEntries = 2 // Whatever their size: the one to send, and the one before it.
)

// A Log is one replica's Raft log, as a view of the node's journal.
type Log struct {
	replica   uint64
	store     *Store
	snapshots *Snapshots

	mu          sync.RWMutex
	first       uint64     // The index of records[0].
	records     []uint64   // Each entry's number in the journal.
	recent      []raft.Log // The last entries.
	recentBytes int
	retained    uint64 // See Retain.
	// pinned keeps records from compaction that the index does not point to: those of an append
	// under way, and of a dropped tail, which a crash brings back until it has been overwritten.
	pinned uint64
}

func (l *Log) end() uint64 { return l.first + uint64(len(l.records)) }

func (l *Log) FirstIndex() (uint64, error) {
	first, _ := l.bounds()
	return first, nil
}

func (l *Log) LastIndex() (uint64, error) {
	_, last := l.bounds()
	return last, nil
}

func (l *Log) bounds() (first, last uint64) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	if len(l.records) == 0 {
		return 0, 0
	}
	return l.first, l.end() - 1
}

func (l *Log) GetLog(index uint64, entry *raft.Log) error {
	l.mu.RLock()
	if index < l.first || index >= l.end() {
		l.mu.RUnlock()
		return raft.ErrLogNotFound
	}
	if back := int(l.end() - index); back <= len(l.recent) {
		*entry = l.recent[len(l.recent)-back]
		l.mu.RUnlock()
		return nil
	}
	number := l.records[index-l.first]
	l.mu.RUnlock()

	record, err := l.store.journal.read(number)
	if errors.Is(err, errCompacted) {
		return raft.ErrLogNotFound
	}
	var replica uint64
	if err == nil {
		replica, *entry, err = decodeRecord(record)
	}
	if err == nil && (replica != l.replica || entry.Index != index) {
		err = fmt.Errorf("%w: the log's index points to another entry", ErrDamaged)
	}
	if err != nil {
		err = fmt.Errorf("entry %d of replica %d: %w", index, l.replica, err)
	}
	return l.store.check(err)
}

func (l *Log) StoreLog(entry *raft.Log) error { return l.StoreLogs([]*raft.Log{entry}) }

// StoreLogs returns once the entries survive power loss. It keeps their data.
func (l *Log) StoreLogs(entries []*raft.Log) error {
	return l.append(entries, func(end uint64) error { return l.store.journal.flush(end, true) })
}

// StoreUnsynced is StoreLogs, but skips the sync if the store allows that.
func (l *Log) StoreUnsynced(entries []*raft.Log) error {
	return l.append(entries, func(end uint64) error { return l.store.journal.flush(end, false) })
}

// StoreAhead is StoreLog in two steps, for an entry that replaces none. It can be read at once, from
// memory, and survives power loss once finish has returned. That must be before the next append.
// Any goroutine may call finish, any number of times.
func (l *Log) StoreAhead(entry *raft.Log) (finish func() error, err error) {
	err = l.append([]*raft.Log{entry}, func(end uint64) error {
		finish = func() error { return l.store.check(l.store.journal.flush(end, true)) }
		return nil
	})
	return finish, err
}

// append gives entries to the journal, calls wait with the number after theirs, and indexes them.
func (l *Log) append(entries []*raft.Log, wait func(end uint64) error) error {
	records := make([][]byte, len(entries))
	for i, entry := range entries {
		if len(entry.Data) > MaxEntryBytes {
			return fmt.Errorf("a log entry of %d bytes is over the limit of %d", len(entry.Data), MaxEntryBytes)
		}
		records[i] = encodeRecord(l.replica, entry)
	}
	l.mu.Lock()
	l.pinned = cmp.Or(l.pinned, l.store.journal.end())
	l.mu.Unlock()

	number := l.store.journal.enqueue(records)
	if err := wait(number + uint64(len(records))); err != nil {
		return l.store.check(err)
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	l.pinned = 0
	for i, entry := range entries {
		l.note(entry, number+uint64(i))
		if entry.Type != discardThrough {
			l.remember(entry)
		}
	}
	return nil
}

// note brings the index up to date with a record of the journal.
func (l *Log) note(entry *raft.Log, number uint64) {
	if entry.Type == discardThrough {
		l.dropThrough(entry.Index)
		return
	}
	if entry.Index > l.end() { // After a snapshot was installed.
		l.dropThrough(l.end())
	}
	if l.dropFrom(entry.Index); len(l.records) == 0 {
		l.first = entry.Index
	}
	l.records = append(l.records, number)
}

func (l *Log) remember(entry *raft.Log) {
	l.recent = append(l.recent, *entry)
	l.recentBytes += len(entry.Data)
	for len(l.recent) > minRecentEntries && (l.recentBytes > maxRecentBytes || len(l.recent) > maxRecentEntries) {
		l.forgetOldest()
	}
}

func (l *Log) forgetOldest() {
	l.recentBytes -= len(l.recent[0].Data)
	l.recent[0], l.recent = raft.Log{}, l.recent[1:]
}

func (l *Log) dropFrom(index uint64) {
	if index < l.end() {
		l.records = l.records[:max(index, l.first)-l.first]
		l.recent, l.recentBytes = nil, 0
	}
}

func (l *Log) dropThrough(index uint64) {
	if index >= l.first {
		n := min(index+1, l.end()) - l.first
		l.first, l.records = l.first+n, slices.Clone(l.records[n:])
		for len(l.recent) > len(l.records) {
			l.forgetOldest()
		}
	}
}

// DeleteRange drops a tail that conflicts with the leader's. Raft also calls it for the
// entries that a snapshot covers, but those stay, for followers that lag, until the
// store compacts the journal.
func (l *Log) DeleteRange(first, last uint64) error {
	if last <= l.snapshots.Latest().Index {
		return l.discardIfSuperseded()
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if first >= l.first && first < l.end() {
		l.pinned = l.records[first-l.first]
	}
	l.dropFrom(first)
	return nil
}

// discardIfSuperseded drops the entries that the snapshot covers, unless they lead up to it.
// After a snapshot from the leader they may be ones that were never committed, and this
// replica must not hand those out if it comes to lead.
func (l *Log) discardIfSuperseded() error {
	snapshot := l.snapshots.Latest()
	if first, _ := l.bounds(); first == 0 || first > snapshot.Index {
		return nil
	}
	var entry raft.Log
	if err := l.GetLog(snapshot.Index, &entry); err != nil && !errors.Is(err, raft.ErrLogNotFound) {
		return err
	}
	if entry.Term == snapshot.Term {
		return nil
	}
	return l.StoreLog(&raft.Log{Index: snapshot.Index, Type: discardThrough})
}

// Retain asks that entries from index on be kept although a snapshot covers them, as a
// follower is still catching up. Zero asks for nothing.
func (l *Log) Retain(index uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.retained = index
}

// firstNeeded returns the number of the oldest record that the replica needs.
func (l *Log) firstNeeded(forFollowers bool) uint64 {
	index := l.snapshots.Latest().Index + 1
	l.mu.RLock()
	defer l.mu.RUnlock()
	if forFollowers && l.retained != 0 {
		index = min(index, l.retained)
	}
	if index = max(index, l.first); index < l.end() {
		return l.records[index-l.first]
	}
	return cmp.Or(l.pinned, math.MaxUint64)
}

// forgetBefore drops the entries whose records the journal no longer has.
func (l *Log) forgetBefore(number uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if n, _ := slices.BinarySearch(l.records, number); n > 0 {
		l.dropThrough(l.first + uint64(n) - 1)
	}
}
