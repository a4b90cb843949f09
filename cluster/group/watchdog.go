package group

import (
	"errors"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"
)

// diskTimeout is how long a leader may wait for its disk before it lets another take over.
const diskTimeout = 5 * time.Second

var errDiskHung = errors.New("the disk does not answer")

// A watchedLog knows when an append hangs. Raft's heartbeats would go on meanwhile, and keep
// a leader in place that can commit nothing.
type watchedLog struct {
	raft.LogStore
	since atomic.Pointer[time.Time] // Nil between appends.
}

func (l *watchedLog) StoreLogs(entries []*raft.Log) error {
	l.since.Store(new(time.Now()))
	defer l.since.Store(nil)
	return l.LogStore.StoreLogs(entries)
}

func (l *watchedLog) hung() bool {
	since := l.since.Load()
	return since != nil && time.Since(*since) > diskTimeout
}
