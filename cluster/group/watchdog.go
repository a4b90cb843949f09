package group

import (
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"

	"github.com/flotilla-kv/flotilla/persistence"
)

// diskTimeout is how long a leader may wait for its disk before it lets another take over.
const diskTimeout = 5 * time.Second

var (
	errDiskHung = errors.New("the disk does not answer")
	errDiskFull = errors.New("the disk is full")
)

// A watchedLog knows when an append hangs. Raft's heartbeats would go on meanwhile, and keep
// a leader in place that can commit nothing.
type watchedLog struct {
	*persistence.Log
	since atomic.Pointer[time.Time] // Nil between appends.
}

func (l *watchedLog) StoreLogs(entries []*raft.Log) error {
	l.since.Store(new(time.Now()))
	defer l.since.Store(nil)
	if !slices.ContainsFunc(entries, needsSync) {
		return l.StoreUnsynced(entries)
	}
	return l.Log.StoreLogs(entries)
}

func (l *watchedLog) hung() bool {
	since := l.since.Load()
	return since != nil && time.Since(*since) > diskTimeout
}

// ifHung calls giveUp if an append that starts now hangs. Raft itself would notice nothing.
func (l *watchedLog) ifHung(giveUp func()) *time.Timer {
	return time.AfterFunc(diskTimeout+deposedTimeout, func() {
		if l.hung() {
			giveUp()
		}
	})
}

// unfitToLead reports whether this replica should be handed no leadership.
func (g *Group) unfitToLead() bool {
	return g.host.Retiring() || g.log.hung() || g.cfg.Storage.Log.ShortOfRoom()
}

// lacksRoomFor reports whether a follower should leave entries for its leader to send again.
// The last of its room is for the empty ones, without which no leader could serve reads.
func (g *Group) lacksRoomFor(entries []*raft.Log) bool {
	return g.cfg.Storage.Log.Full() && slices.ContainsFunc(entries, func(e *raft.Log) bool { return len(e.Data) > envelopeBytes })
}
