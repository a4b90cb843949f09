package persistence

import (
	"github.com/flotilla-kv/flotilla/failpoint"
)

const (
	// An append below smallAppendBytes costs little beside its sync, and so gets the two savings below.
	smallAppendBytes = 64 << 10
	zeroAheadBytes   = 256 << 10
)

var zerosAhead [zeroAheadBytes]byte

// An appender is the segment that the journal is writing. Every write waits for it, so it is
// the one file whose calls are made with care for their cost.
type appender struct {
	segmentFile
	queue  *syncQueue
	size   int64 // As it was allocated.
	zeroed int64 // Every block before this has been written.
}

func (a *appender) WriteAt(b []byte, at int64) (int, error) {
	if len(b) >= smallAppendBytes {
		return a.segmentFile.WriteAt(b, at)
	}
	failpoint.Write(a.File, at)
	// The first write to an allocated block changes the file's metadata, which a sync must then
	// write too. Writing zeros ahead leaves that to one append in many. It is only a saving, so
	// an error is left for the real write to meet.
	if end := at + int64(len(b)); end > a.zeroed && end < a.size {
		a.zeroed = min(end+zeroAheadBytes, a.size)
		writeQuietly(a.File, zerosAhead[:a.zeroed-end], end)
	}
	if writeQuietly(a.File, b, at) {
		return len(b), nil
	}
	return a.segmentFile.WriteAt(b, at)
}

func (a *appender) Sync() error {
	return a.syncBy(a.queue.sync)
}
