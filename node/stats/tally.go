package stats

import (
	"time"

	"github.com/flotilla-kv/flotilla/fsm/spec"
)

// maxTallied is how many calls a Tally gathers before it merges them unasked.
const maxTallied = 256

// An End says how a call ended.
type End uint8

// The ends of a call.
const (
	Succeeded End = iota
	Failed        // It ran, and gave an error.
	Rejected      // It did not run.
)

// Untimed is the time of a call that was timed only as part of another.
const Untimed time.Duration = -1

// A Tally gathers one connection's calls without a lock. It is for one goroutine, but for
// Received and Sent.
type Tally struct {
	// Hits and Misses count the lookups of keys for reading.
	Hits, Misses int64
	// Merged counts the calls that have been added to the node's figures.
	Merged int64

	stripe *stripe
	calls  []call
}

type call struct {
	took time.Duration
	id   int32
	end  End
}

// Tally returns a tally for the connection with an id.
func (n *Node) Tally(id int64) Tally { return Tally{stripe: &n.stripes[id%stripes]} }

// Received counts bytes from the client.
func (t *Tally) Received(bytes int) { t.stripe.received.Add(int64(bytes)) }

// Sent counts bytes for the client.
func (t *Tally) Sent(bytes int) { t.stripe.sent.Add(int64(bytes)) }

// Count notes a call.
func (t *Tally) Count(command *spec.Command, took time.Duration, end End) {
	if t.calls = append(t.calls, call{took, int32(command.ID), end}); len(t.calls) == maxTallied {
		t.Merge()
	}
}

// Merge adds what has been gathered to the node's figures.
func (t *Tally) Merge() {
	if len(t.calls) == 0 {
		return
	}
	s := t.stripe
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, call := range t.calls {
		c := s.commands[call.id]
		if c == nil {
			c = &Command{Spec: spec.All()[call.id]}
			s.commands[call.id] = c
		}
		switch call.end {
		case Rejected:
			c.Rejected++
			continue
		case Failed:
			c.Failed++
		}
		c.Calls++
		s.calls++
		if call.took != Untimed {
			c.Time += call.took
			c.Times.add(call.took)
		}
	}
	s.hits, s.misses = s.hits+t.Hits, s.misses+t.Misses
	t.Merged += int64(len(t.calls))
	t.calls, t.Hits, t.Misses = t.calls[:0], 0, 0
}
