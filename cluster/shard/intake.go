package shard

import (
	"slices"
	"sync"

	"github.com/flotilla-kv/flotilla/cluster/signal"
	"github.com/flotilla-kv/flotilla/fsm"
)

// maxEntryBytes is the size up to which an entry takes more batches. Larger entries would
// only delay the writes in them.
const maxEntryBytes = 1 << 20

// An intake gathers batches for a goroutine that keeps one proposal in flight. Whatever
// arrives meanwhile forms the next, so proposals grow with the load. See also lingering.
type intake struct {
	work     signal.Bell
	shipping shipping

	mu        sync.Mutex
	queue     []*Batch
	lingering lingering
	closed    bool
}

// Submit sends a batch through the log, and does not wait for it. The queue needs no limit of
// its own: a connection reads no further until its batches are complete.
func (in *intake) Submit(b *Batch) {
	in.mu.Lock()
	closed, due := in.closed, in.lingering.arrived(b)
	if !closed {
		at := len(in.queue)
		for at > 0 && in.queue[at-1].passedOver < b.passedOver { // It must not lose its turn again.
			at--
		}
		in.queue = slices.Insert(in.queue, at, b)
	}
	in.mu.Unlock()
	if closed {
		b.abandon(fsm.NotLeader)
	}
	if due {
		in.work.Ring()
	}
}

// take fills p from the queue. Batches that were meant for another term are turned away.
// The caller holds in.mu.
func (in *intake) take(p *proposal, term uint64) {
	in.shipping.begin(term)
	taken := 0
	for ; taken < len(in.queue); taken++ {
		b, size := in.queue[taken], 0
		if b.term != 0 && b.term != term {
			b.abandon(fsm.NotLeader)
			continue
		}
		for i := range b.unanswered() {
			size += in.shipping.size(&b.unanswered()[i])
		}
		if p.size > 0 && p.size+size > maxEntryBytes {
			break
		}
		p.batches, p.size, p.count = append(p.batches, b), p.size+size, p.count+len(b.unanswered())
	}
	in.queue = slices.Delete(in.queue, 0, taken)
}

// turnAway empties the queue. The caller holds in.mu.
func (in *intake) turnAway() {
	for _, b := range in.queue {
		b.abandon(fsm.NotLeader)
	}
	in.queue = nil
}
