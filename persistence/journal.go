package persistence

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sort"
	"sync"

	"github.com/hashicorp/raft-wal/segment"
	"github.com/hashicorp/raft-wal/types"
)

// maxWriteBytes bounds one write to a segment, whose offsets have 32 bits.
const maxWriteBytes = 64 << 20

var errCompacted = errors.New("the record has been compacted away")

// A journal is an append-only sequence of numbered records in raft-wal's segment files.
// Appends that overlap share one sync, whichever Raft groups they come from.
//
// It uses raft-wal's segments without its WAL type. That type cannot append again after a
// crash between sealing a segment and recording the fact, and it keeps one log, not many.
type journal struct {
	filer        *segment.Filer
	segmentBytes int
	// The first numbers of the oldest segment that must exist and of the newest, and a number
	// that the records are known to have reached.
	oldest, newest, reached mark

	mu      sync.Mutex
	synced  sync.Cond
	queue   []types.LogEntry
	next    uint64 // The number that the next record will get.
	durable uint64 // Every record below this is on disk.
	writing bool
	err     error // After a failed write, nobody knows what the disk holds.

	tail      types.SegmentWriter // Only for the goroutine that is writing.
	tailBytes int

	segmentsMu sync.RWMutex
	segments   []journalSegment // Oldest first. The last is the tail.
}

type journalSegment struct {
	first  uint64
	bytes  int
	reader types.SegmentReader
}

func (j *journal) useMarks(l *ledger) {
	j.oldest, j.newest, j.reached = mark{l, "log/first-segment"}, mark{l, "log/last-segment"}, mark{l, "log/end"}
}

func (j *journal) info(first uint64) types.SegmentInfo {
	return types.SegmentInfo{ID: first, BaseIndex: first, MinIndex: first, SizeLimit: uint32(j.segmentBytes)}
}

// open passes every record to replay, in order. A torn write at the end was never
// acknowledged, and is left behind in its segment: appending goes on in a new one.
func (j *journal) open(replay func(number uint64, record []byte) error) error {
	j.synced.L = &j.mu
	files, err := j.filer.List()
	if err != nil {
		return err
	}
	j.next = max(j.oldest.get(), 1)
	for i, first := range slices.Sorted(maps.Keys(files)) {
		if first > j.next || (i > 0 && first < j.next) {
			return fmt.Errorf("%w: the log lacks records %d to %d", ErrDamaged, j.next, first-1)
		}
		j.next = first
		err := j.recoverSegment(replay)
		if errors.Is(err, types.ErrCorrupt) {
			err = fmt.Errorf("%w: %w", ErrDamaged, err)
		}
		if err != nil {
			return fmt.Errorf("log segment %s: %w", segment.FileName(j.info(first)), err)
		}
	}
	newest := j.newest.get()
	if _, found := files[newest]; (!found && j.next <= newest) || j.next < j.reached.get() {
		return fmt.Errorf("%w: the log lacks its records from %d on", ErrDamaged, j.next)
	}
	j.durable = j.next
	if _, empty := files[j.next]; empty {
		return j.reuseEmptySegment()
	}
	return j.startSegment(j.next)
}

// recoverSegment replays the segment that starts at j.next.
func (j *journal) recoverSegment(replay func(uint64, []byte) error) error {
	first := j.next
	recovered, err := j.filer.RecoverTail(j.info(first))
	if err != nil {
		return err
	}
	if recovered.LastIndex() < first {
		return recovered.Close()
	}
	j.segments = append(j.segments, journalSegment{first: first, reader: recovered})
	size := 0
	// Fetching each record by number would read 64 KiB for every one, however small.
	err = j.filer.DumpSegment(first, first, 0, 0, func(_ types.SegmentInfo, e types.LogEntry) (bool, error) {
		size += len(e.Data)
		j.next++
		return j.next <= recovered.LastIndex(), replay(e.Index, e.Data)
	})
	j.segments[len(j.segments)-1].bytes = max(size, j.segmentBytes)
	return err
}

// reuseEmptySegment replaces a last segment that holds at most a torn write.
func (j *journal) reuseEmptySegment() error {
	// For a moment the segment will not exist, which must not look like a loss.
	var previous uint64
	if len(j.segments) > 0 {
		previous = j.segments[len(j.segments)-1].first
	}
	if err := j.newest.set(previous); err != nil {
		return err
	}
	if err := j.filer.Delete(j.next, j.next); err != nil {
		return err
	}
	return j.startSegment(j.next)
}

func (j *journal) startSegment(first uint64) error {
	tail, err := j.filer.Create(j.info(first))
	if err != nil {
		return err
	}
	j.tail, j.tailBytes = tail, 0
	j.segmentsMu.Lock()
	j.segments = append(j.segments, journalSegment{first: first, bytes: j.segmentBytes, reader: tail})
	j.segmentsMu.Unlock()
	return j.newest.set(first)
}

// append returns once the records survive power loss, with the number of the first.
// After an error the journal is unusable until it is opened again.
func (j *journal) append(records [][]byte) (first uint64, err error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	first = j.next
	for _, record := range records {
		j.queue = append(j.queue, types.LogEntry{Index: j.next, Data: record})
		j.next++
	}
	for end := j.next; j.err == nil && j.durable < end; {
		if j.writing {
			j.synced.Wait()
			continue
		}
		batch := j.takeBatch()
		j.writing = true
		j.mu.Unlock()
		err := j.write(batch)
		j.mu.Lock()
		if j.writing, j.err = false, err; err == nil {
			j.durable += uint64(len(batch))
		}
		j.synced.Broadcast()
	}
	return first, j.err
}

func (j *journal) takeBatch() []types.LogEntry {
	n := 0
	for size := 0; n < len(j.queue) && size < maxWriteBytes; n++ {
		size += len(j.queue[n].Data)
	}
	batch := j.queue[:n]
	j.queue = slices.Clone(j.queue[n:])
	return batch
}

func (j *journal) write(batch []types.LogEntry) error {
	if err := j.tail.Append(batch); err != nil {
		return fmt.Errorf("appending to the log: %w", err)
	}
	for _, e := range batch {
		j.tailBytes += len(e.Data)
	}
	sealed, indexStart, err := j.tail.Sealed()
	if err != nil || !sealed {
		return err
	}
	// The writer holds a buffer as large as its largest write. A reader holds nothing.
	j.segmentsMu.Lock()
	full := &j.segments[len(j.segments)-1]
	info := j.info(full.first)
	info.IndexStart, info.MaxIndex = indexStart, j.tail.LastIndex()
	reader, err := j.filer.Open(info)
	if err == nil {
		err = full.reader.Close()
		full.reader, full.bytes = reader, max(full.bytes, j.tailBytes)
	}
	j.segmentsMu.Unlock()
	if err != nil {
		return err
	}
	return j.startSegment(info.MaxIndex + 1)
}

// end returns a number that no record on disk has reached, and that no later one is below.
func (j *journal) end() uint64 {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.durable
}

// markEnd notes how far the journal reaches. Damage to the last segment can look like a torn
// write, and only the records before this mark are then missed.
func (j *journal) markEnd() error { return j.reached.set(max(j.end(), j.reached.get())) }

// segmentOf returns the place of the segment that holds a record, or -1.
func (j *journal) segmentOf(number uint64) int {
	return sort.Search(len(j.segments), func(i int) bool { return j.segments[i].first > number }) - 1
}

// read returns a copy of a record.
func (j *journal) read(number uint64) ([]byte, error) {
	j.segmentsMu.RLock()
	defer j.segmentsMu.RUnlock()
	i := j.segmentOf(number)
	if i < 0 {
		return nil, errCompacted
	}
	buffer, err := j.segments[i].reader.GetLog(number)
	if err != nil {
		return nil, err
	}
	defer buffer.Close()
	return bytes.Clone(buffer.Bs), nil
}

// bytesFrom returns the size of the segment that holds a record, and of all after it.
func (j *journal) bytesFrom(number uint64) (size int64) {
	j.segmentsMu.RLock()
	defer j.segmentsMu.RUnlock()
	for _, s := range j.segments[max(0, j.segmentOf(number)):] {
		size += int64(s.bytes)
	}
	return size
}

// dropBefore deletes the segments that lie wholly before a record, but keeps the newest
// keep of them all. It returns the number of the first record left.
func (j *journal) dropBefore(number uint64, keep int) (first uint64, err error) {
	j.segmentsMu.Lock()
	n := max(0, min(j.segmentOf(number), len(j.segments)-keep))
	dropped := slices.Clone(j.segments[:n])
	j.segments = slices.Delete(j.segments, 0, n)
	first = j.segments[0].first
	j.segmentsMu.Unlock()
	if err := j.oldest.set(first); err != nil {
		return first, err
	}
	for _, s := range dropped {
		// Oldest first, and no further after a failure: a gap would read as damage.
		if err := errors.Join(s.reader.Close(), j.filer.Delete(s.first, s.first)); err != nil {
			return first, err
		}
	}
	return first, nil
}

func (j *journal) close() (err error) {
	j.segmentsMu.Lock()
	defer j.segmentsMu.Unlock()
	for _, s := range j.segments {
		err = errors.Join(err, s.reader.Close())
	}
	return err
}
