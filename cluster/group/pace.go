package group

import (
	"sync/atomic"
	"time"

	"github.com/flotilla-kv/flotilla/cluster/signal"
)

// An entry needs only a majority, and a call and a sync cost the same for one entry as for ten.
// So a voter whose answer came too late to count rests, and is then sent all that it has missed in
// one call. If it wins that race it takes the other's place. This only affects how soon.
const (
	// A rest ends after maxRest, or once this many entries or bytes have been proposed.
	maxRest        = 20 * time.Millisecond
	restEntries    = maxAppendEntries - 4
	restBytes      = 256 << 10
	hurryLasts     = time.Second
	overdueFactor  = 3 // It also ends when an entry has taken this many times as long as usual.
	usualSmoothing = 8
)

type pace struct {
	wake    signal.Broadcast
	hurried atomic.Pointer[time.Time]

	// These are guarded by Group.proposing.
	entries, bytes int // Since the last wake.
	usual          time.Duration
}

// proposing takes note of an entry, and returns after how long it is overdue.
func (p *pace) proposing(bytes int) time.Duration {
	if p.entries, p.bytes = p.entries+1, p.bytes+bytes; p.entries >= restEntries || p.bytes >= restBytes {
		p.entries, p.bytes = 0, 0
		p.wake.Raise()
	}
	return overdueFactor * p.usual
}

func (p *pace) committed(took time.Duration) {
	p.usual += (min(took, maxRest) - p.usual) / usualSmoothing
}

// Hurry makes every follower keep up for a while, as somebody is waiting for more than a majority.
func (g *Group) Hurry() {
	if at := g.pace.hurried.Load(); at == nil || time.Since(*at) > hurryLasts/2 {
		g.pace.hurried.Store(new(time.Now()))
		g.pace.wake.Raise()
	}
}

// acknowledged takes note that a follower has stored the entries up to an index, and delays
// Raft's next call to it if they were committed without it.
func (g *Group) acknowledged(m Member, term, index uint64) {
	wake := g.pace.wake.Next()
	rests := g.mayRest(term, index)
	if g.noteMatch(m, term, index); !rests {
		return
	}
	select {
	case <-wake:
	case <-time.After(maxRest):
	case <-g.ctx.Done():
	}
}

// mayRest reports whether nobody is waiting for a follower that has just reached an index.
func (g *Group) mayRest(term, index uint64) bool {
	if at := g.pace.hurried.Load(); at != nil && time.Since(*at) < hurryLasts {
		return false
	}
	others, needed := g.voters()
	return g.holders(others, term, index) >= needed && index+restEntries > g.raft.LastIndex()
}
