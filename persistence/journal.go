package persistence

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"math"
	"slices"
	"sort"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft-wal/segment"
	"github.com/hashicorp/raft-wal/types"

	"github.com/flotilla-kv/flotilla/fsm/codec"
)

const (
	// maxWriteBytes bounds one write to a segment, whose offsets have 32 bits.
	maxWriteBytes = 64 << 20
	// frameOverheadBytes is the most that a record adds to a segment besides itself.
	frameOverheadBytes = 3*frameHeaderBytes + indexEntryBytes
)

var errCompacted = errors.New("the record has been compacted away")

// A journal is an append-only sequence of numbered records in raft-wal's segment files.
// Appends that overlap share one sync, whichever Raft groups they come from.
//
// It uses raft-wal's segments without its WAL type. That type cannot append again after a
// crash between sealing a segment and recording the fact, and it keeps one log, not many.
type journal struct {
	dir          string
	files        types.VFS
	filer        *segment.Filer
	endsEmpty    bool // The last segment that replay found holds no record.
	segmentBytes int
	timed        func(time.Duration) // See Options.Synced.
	// The first numbers of the oldest segment that must exist and of the newest, and a number
	// that the records are known to have reached.
	oldest, newest, reached mark
	// ragged, unless it is zero, is the first record that may have been appended without a sync.
	ragged  mark
	relaxed atomic.Bool // Whether that is allowed now.
	remnant remnant     // What replay found after a hole.

	mu      sync.Mutex
	synced  sync.Cond
	queue   []types.LogEntry
	next    uint64 // The number that the next record will get.
	written uint64 // Every record below this is in the file,
	durable uint64 // and every one below this is on disk.
	wanted  uint64 // Somebody waits for durable to get here.
	writing bool
	err     error // After a failed write, nobody knows what the disk holds.

	tail      types.SegmentWriter // Only for the goroutine that is writing.
	tailFile  types.WritableFile  // Likewise.
	tailBytes atomic.Int64
	appended  atomic.Int64 // All the bytes since the journal was opened.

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
	j.ragged = mark{l, "log/ragged"}
}

func (j *journal) info(first uint64) types.SegmentInfo {
	return types.SegmentInfo{ID: first, BaseIndex: first, MinIndex: first, SizeLimit: uint32(j.segmentBytes)}
}

// replay passes every record to visit, in order, and changes nothing. Wherever records are
// missing or damaged it tells broke, and goes on with the next segment.
func (j *journal) replay(visit func(number uint64, record []byte) error, broke func(error)) {
	files, err := j.filer.List()
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		broke(asDamage(err))
		return
	}
	j.next = j.oldest.get()
	whole := true // The last segment was.
	for i, first := range slices.Sorted(maps.Keys(files)) {
		if whole && ((first > j.next && j.next > 0) || (i > 0 && first < j.next)) {
			broke(fmt.Errorf("%w: the log has records up to %d, and then goes on at %d", ErrDamaged, j.next-1, first))
		}
		j.next = first
		err := j.replaySegment(visit, i == len(files)-1)
		if whole = err == nil; !whole {
			broke(fmt.Errorf("%s/%s, after record %d: %w", journalName, segment.FileName(j.info(first)), j.next-1, asDamage(err)))
		}
	}
	j.next = max(j.next, 1)
	newest := j.newest.get()
	if _, found := files[newest]; whole && ((!found && j.next <= newest) || j.next < j.reached.get()) {
		broke(fmt.Errorf("%w: the log lacks its records from %d on", ErrDamaged, j.next))
	}
	_, j.endsEmpty = files[j.next]
}

// replaySegment replays the segment that starts at j.next.
func (j *journal) replaySegment(visit func(uint64, []byte) error, last bool) error {
	first := j.next
	recovered, err := j.filer.RecoverTail(j.info(first))
	if err != nil {
		return err
	}
	data, err := j.readSegment(first)
	if err == nil {
		var refused error
		scan := segmentScan{data: data}
		err = scan.run(func(record []byte) error {
			if refused = types.ErrCorrupt; j.next <= recovered.LastIndex() {
				j.next++
				refused = visit(j.next-1, record)
			}
			return refused
		})
		if from := j.ragged.get(); last && refused == nil && from != 0 && j.next >= from {
			j.remnant, err = remnantOf(first, data, scan.batch), nil
		}
	}
	if j.next == first {
		return errors.Join(err, recovered.Close())
	}
	j.segments = append(j.segments, journalSegment{first: first, bytes: len(data), reader: recovered})
	return err
}

func (j *journal) readSegment(first uint64) ([]byte, error) {
	f, err := j.files.OpenReader(j.dir, segment.FileName(j.info(first)))
	if err != nil {
		return nil, err
	}
	defer f.Close()
	data := bytes.NewBuffer(make([]byte, 0, j.segmentBytes+j.segmentBytes/8))
	_, err = data.ReadFrom(io.NewSectionReader(f, 0, math.MaxInt64))
	return data.Bytes(), err
}

// asDamage marks as ErrDamaged the errors by which raft-wal says so.
func asDamage(err error) error {
	if errors.Is(err, types.ErrCorrupt) || errors.Is(err, io.EOF) {
		return fmt.Errorf("%w: %w", ErrDamaged, err)
	}
	return err
}

// resume readies a journal that has been replayed for appends. A torn write at the end was
// never acknowledged, and is left behind in its segment: appending goes on in a new one.
func (j *journal) resume() error {
	j.synced.L, j.written, j.durable = &j.mu, j.next, j.next
	if err := j.clearRemnant(); err != nil {
		return err
	}
	first := j.next
	if len(j.segments) > 0 {
		first = j.segments[0].first
	}
	if err := j.oldest.set(max(first, j.oldest.get())); err != nil {
		return err
	}
	if j.endsEmpty {
		return j.reuseEmptySegment()
	}
	return j.startSegment(j.next)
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
	j.tail = tail
	j.tailBytes.Store(0)
	j.segmentsMu.Lock()
	j.segments = append(j.segments, journalSegment{first: first, bytes: j.segmentBytes, reader: tail})
	j.segmentsMu.Unlock()
	return j.newest.set(first)
}

// enqueue takes some records for its own, and returns the first's number. They are written once
// somebody waits for them.
func (j *journal) enqueue(records [][]byte) (first uint64) {
	for i := range records {
		records[i] = wrap(records[i])
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	first = j.next
	for _, record := range records {
		j.queue = append(j.queue, types.LogEntry{Index: j.next, Data: record})
		j.next++
	}
	return first
}

// flush returns once the records below end survive power loss, or, if they need no sync and the
// journal allows that, once they survive the process.
// After an error the journal is unusable until it is opened again.
func (j *journal) flush(end uint64, needSync bool) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.await(end, needSync || !j.relaxed.Load())
}

// await returns once the records below end are written, and synced too if that is asked for.
// Whoever finds nobody writing does so for all. The caller holds j.mu.
func (j *journal) await(end uint64, sync bool) error {
	reached := &j.written
	if sync {
		reached, j.wanted = &j.durable, max(j.wanted, end)
	}
	for j.err == nil && *reached < end {
		if j.writing {
			j.synced.Wait()
			continue
		}
		batch, sync := j.takeBatch(), j.wanted > j.durable
		j.writing = true
		j.mu.Unlock()
		synced, err := j.write(batch, sync)
		j.mu.Lock()
		if j.writing, j.err = false, err; err == nil {
			if j.written += uint64(len(batch)); synced {
				j.durable = j.written
			}
		}
		j.synced.Broadcast()
	}
	return j.err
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

// write appends a batch, which may be empty. One that fills its segment is always synced.
func (j *journal) write(batch []types.LogEntry, sync bool) (synced bool, err error) {
	started := time.Now()
	var sealed bool
	var indexStart uint64
	if err = j.tail.Append(batch); err == nil {
		sealed, indexStart, err = j.tail.Sealed()
	}
	if synced = sync || sealed; err == nil && synced {
		err = j.tailFile.Sync()
	}
	if err != nil {
		return false, fmt.Errorf("appending to the log: %w", err)
	}
	if synced && j.timed != nil {
		j.timed(time.Since(started))
	}
	var size int64
	for _, e := range batch {
		size += int64(frameOverheadBytes + len(e.Data))
		codec.Return(e.Data)
	}
	j.tailBytes.Add(size)
	if j.appended.Add(size); sealed {
		err = j.leaveSegment(indexStart)
	}
	return synced, err
}

// leaveSegment goes on from a tail that has been sealed to a new one.
func (j *journal) leaveSegment(indexStart uint64) error {
	// The writer holds a buffer as large as its largest write. A reader holds nothing.
	j.segmentsMu.Lock()
	full := &j.segments[len(j.segments)-1]
	info := j.info(full.first)
	info.IndexStart, info.MaxIndex = indexStart, j.tail.LastIndex()
	reader, err := j.filer.Open(info)
	if err == nil {
		err = full.reader.Close()
		full.reader, full.bytes = reader, max(full.bytes, int(j.tailBytes.Load()))
	}
	j.segmentsMu.Unlock()
	if err != nil {
		return err
	}
	return j.startSegment(info.MaxIndex + 1)
}

// end returns a number that no record in the files has reached, and that no later one is below.
func (j *journal) end() uint64 {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.written
}

// markEnd notes how far the journal reaches. A last segment whose end is cut off or blank looks
// like a torn write, and only the records before this mark are then missed.
func (j *journal) markEnd() error {
	j.mu.Lock()
	durable := j.durable
	j.mu.Unlock()
	return j.reached.set(max(durable, j.reached.get()))
}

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
		return nil, asDamage(err)
	}
	defer buffer.Close()
	return unwrap(bytes.Clone(buffer.Bs)), nil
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
	if n > 0 { // Unsynced records may be what has made these needless.
		err = j.sync()
	}
	if err == nil {
		err = j.oldest.set(first)
	}
	if err != nil {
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
