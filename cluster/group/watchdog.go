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
//
// It also lets a leader sync an entry while the followers do (Ongaro's dissertation, section
// 10.2.1). Raft then counts the leader too soon, so whatever would vouch for the entry calls
// settle first: applying it, which comes before announcing its commit, and answering a later leader.
type watchedLog struct {
	*persistence.Log
	leading func() bool
	since   atomic.Pointer[time.Time]    // Nil between appends.
	finish  atomic.Pointer[func() error] // Completes the append that is under way, or is nil.
}

func (l *watchedLog) StoreLogs(entries []*raft.Log) error {
	if err := l.settle(); err != nil {
		return err
	}
	started := new(time.Now())
	l.since.Store(started)
	store := l.Log.StoreLogs
	if !slices.ContainsFunc(entries, needsSync) {
		store = l.StoreUnsynced
	} else if len(entries) == 1 && entries[0].Type == raft.LogCommand && l.leading() {
		return l.storeAhead(entries[0], started)
	}
	defer l.since.Store(nil)
	return store(entries)
}

func (l *watchedLog) storeAhead(entry *raft.Log, started *time.Time) error {
	finish, err := l.StoreAhead(entry)
	if err != nil {
		l.since.Store(nil)
		return err
	}
	l.finish.Store(&finish)
	go func() { // The store reports a failure, and waits for the append when it closes.
		if finish() == nil {
			l.finish.CompareAndSwap(&finish, nil)
		}
		l.since.CompareAndSwap(started, nil)
	}()
	return nil
}

// settle returns once every entry that Raft has stored is on disk, as far as it needs to be.
func (l *watchedLog) settle() error {
	if finish := l.finish.Load(); finish != nil {
		return (*finish)()
	}
	return nil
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
