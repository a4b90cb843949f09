package shard

import "github.com/flotilla-kv/flotilla/fsm"

const (
	// MaxRequestBytes is the size of the largest request, a whole transaction included.
	MaxRequestBytes = 48 << 20
	// MaxBlockingBytes is the size of the largest request that may block. Entries carry it
	// again each time that it is tried.
	MaxBlockingBytes = 256 << 10
	// A batch keeps a buffer for its next replies up to maxIdleReplyBytes, or up to
	// maxBusyReplyBytes if the last ones used much of it.
	maxIdleReplyBytes = 64 << 10
	maxBusyReplyBytes = 4 << 20
)

// A Batch is one connection's run of requests for one shard. They run in order and in one
// entry. A connection reuses its batches, and has each in flight at most once.
type Batch struct {
	// Requests must not change until the batch is complete. Only the last may block.
	Requests []fsm.Request
	// Results has the outcomes of the requests.
	Results []fsm.Result
	// Index is the log index of the last entry that carried the batch.
	Index uint64
	// Waiters has one for each request that has become Blocked.
	Waiters []*Waiter
	// Author, unless zero, names the connection to the Listener as the maker of its changes.
	Author int64

	// A batch that was forwarded is marked in its entry, and may be proposed only in one term.
	origin fsm.Origin
	term   uint64

	passedOver int // How many entries in a row have postponed all of it.

	done    chan struct{}
	entry   uint64 // See lingering.
	reader  fsm.Reader
	replies []byte
	scratch [16]byte // For replies that are thrown away.
}

// NewBatch returns an empty batch.
func NewBatch() *Batch { return &Batch{done: make(chan struct{}, 1)} }

// Reset empties the batch. The replies of its results stay valid until it is next used.
func (b *Batch) Reset() {
	clear(b.Requests)
	clear(b.Results)
	b.Requests, b.Results, b.Index, b.Waiters = b.Requests[:0], b.Results[:0], 0, nil
}

func (b *Batch) emptyReplies() {
	if cap(b.replies) > max(maxIdleReplyBytes, min(4*len(b.replies), maxBusyReplyBytes)) {
		b.replies = nil
	}
	b.replies = b.replies[:0]
}

// Wait returns when a batch that was submitted is complete. Only the shard completes one,
// timeouts included, so that nothing ever writes to a batch that has been reused.
func (b *Batch) Wait() { <-b.done }

// unanswered returns the requests that have no result yet.
func (b *Batch) unanswered() []fsm.Request { return b.Requests[len(b.Results):] }

func (b *Batch) readOnly() bool {
	for i := range b.Requests {
		if !b.Requests[i].ReadOnly() {
			return false
		}
	}
	return true
}

func (b *Batch) fail(fate fsm.Fate) {
	if b.readOnly() {
		fate = fsm.NotLeader // Reads are always safe to try again.
	}
	for range b.unanswered() {
		b.Results = append(b.Results, fsm.Result{Fate: fate})
	}
}

// abandon completes a batch that was submitted, with one fate for all its requests.
func (b *Batch) abandon(fate fsm.Fate) {
	b.fail(fate)
	b.done <- struct{}{}
}

// answer gives the requests that have none their results from the entry at index, and passes
// the waiters among them to keep. If they were forwarded, first is the number of the first.
func (b *Batch) answer(results []fsm.Result, index, first uint64, keep func(*Waiter)) {
	if b.passedOver++; len(results) == 0 || results[0].Fate != fsm.Postponed {
		b.passedOver = 0
	}
	for i := range results {
		if results[i].Fate == fsm.Blocked {
			w := newWaiter(&b.unanswered()[i], results[i].Wait, fsm.Origin{Session: b.origin.Session, Seq: first + uint64(i)})
			b.Waiters = append(b.Waiters, w)
			keep(w)
		}
	}
	b.Results, b.Index = append(b.Results, results...), index
}
