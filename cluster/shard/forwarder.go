package shard

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/flotilla-kv/flotilla/cluster/group"
	"github.com/flotilla-kv/flotilla/cluster/peer"
	"github.com/flotilla-kv/flotilla/cluster/signal"
	"github.com/flotilla-kv/flotilla/fsm"
	"github.com/flotilla-kv/flotilla/fsm/codec"
)

const (
	// settleTimeout is how long a session that has ended may take to learn its requests' fates.
	settleTimeout = 3 * time.Second
	settlePause   = 5 * time.Millisecond
)

// A Forwarder runs this node's requests on a shard that another node leads, for one session.
//
// The leader answers on the line. But it also marks the requests in its entries, so a node with
// a copy of the shard can learn their fates and build their replies from its own log. A request
// that it has not met by an entry of a later term, or by the leader's fence, was not applied.
type Forwarder struct {
	intake
	session Session
	line    *peer.Line
	replica *Shard          // This node's copy, or nil.
	open    context.Context // Ends when the session takes no more requests.
	end     context.CancelFunc
	broken  chan struct{} // Closed once the line has ended.
	indexes signal.Rounds[readPoint]
	unsent  unsentUses

	// These are guarded by mu.
	next    uint64    // The number of the next request or call.
	flight  *proposal // The writes that have been sent, or nil.
	first   uint64    // The number of the first of them.
	waiters map[uint64]*Waiter
	calls   map[uint64]chan *codec.Reader
}

// NewForwarder returns the forwarder of a session that the leader has welcomed. It must be Run.
func NewForwarder(ctx context.Context, session Session, line *peer.Line, replica *Shard) *Forwarder {
	f := &Forwarder{
		intake: intake{work: signal.NewBell()}, session: session, line: line, replica: replica,
		broken: make(chan struct{}), waiters: map[uint64]*Waiter{}, calls: map[uint64]chan *codec.Reader{},
	}
	if f.open, f.end = context.WithCancel(ctx); replica != nil {
		replica.forwarders.put(session.ID, f)
	}
	return f
}

// Open reports whether the forwarder takes requests.
func (f *Forwarder) Open() bool { return f.open.Err() == nil }

// Ended is closed when it no longer does.
func (f *Forwarder) Ended() <-chan struct{} { return f.open.Done() }

// End makes the forwarder take no more requests.
func (f *Forwarder) End() { f.end() }

// Run forwards until the session ends, and returns once every request is complete. Fence asks
// the leader for Shard.Fence.
func (f *Forwarder) Run(fence func(context.Context) group.Commit) {
	var tasks sync.WaitGroup
	tasks.Go(f.receive)
	f.sendAll()
	f.mu.Lock()
	f.closed = true
	f.turnAway()
	for number := range f.waiters {
		f.line.Send(newFrame(frameCancel, number, 0))
	}
	f.mu.Unlock()
	f.abandon(f.settle(fence))
	f.line.Close()
	tasks.Wait()
	if f.replica != nil {
		f.replica.forwarders.remove(f.session.ID)
	}
}

func (f *Forwarder) sendAll() {
	timer := time.NewTimer(time.Hour)
	defer timer.Stop()
	for f.Open() {
		if !f.sendNext() {
			select {
			case <-f.work:
			case <-f.Ended():
			}
			continue
		}
		sent := time.Now()
		for f.Open() && f.inFlight() {
			select {
			case <-f.work:
			case <-f.Ended():
			}
		}
		f.linger(timer, time.Since(sent))
	}
}

func (f *Forwarder) inFlight() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.flight != nil
}

// sendNext sends the batches that are waiting, and reports whether there were any.
func (f *Forwarder) sendNext() bool {
	f.mu.Lock()
	if len(f.queue) == 0 {
		f.mu.Unlock()
		return false
	}
	p, first := &proposal{}, f.next
	f.take(p, f.session.Term)
	f.flight, f.first, f.next = p, first, first+uint64(p.count)
	f.mu.Unlock()
	frame := newFrame(frameWrites, first, p.size)
	requests := make([]fsm.Request, 0, p.count)
	for _, b := range p.batches {
		requests = append(requests, b.unanswered()...)
	}
	fsm.EncodeRequests(&frame, requests)
	f.sendUses() // The writes may evict, and must not take the keys that were just read.
	f.line.Send(frame)
	return true
}

func (f *Forwarder) receive() {
	defer close(f.broken)
	defer f.end()
	defer f.line.Close()
	for {
		r, err := f.line.Receive()
		kind, number := r.Byte(), r.Uint()
		if err != nil {
			return
		} else if kind != frameWrites && kind != frameServed {
			f.answerCall(number, r)
			continue
		}
		index, results := r.Uint(), decodeResults(r)
		// What the leader does not know, the log may yet tell.
		if r.Err() != nil || (f.watching() && slices.ContainsFunc(results, func(res fsm.Result) bool { return res.Fate == fsm.Unknown })) {
			return
		}
		f.deliver(number, index, results, kind == frameServed)
	}
}

func decodeResults(r *codec.Reader) (results []fsm.Result) {
	for r.More() {
		results = append(results, fsm.DecodeResult(r))
	}
	return results
}

// watching reports whether this node's copy has shown the forwarder every entry so far.
func (f *Forwarder) watching() bool {
	return f.replica != nil && f.replica.forwarders.get(f.session.ID) != nil
}

// awaits reports whether the request with a number, or the writes from it on, lack results.
func (f *Forwarder) awaits(number uint64) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return (f.flight != nil && f.first == number) || f.waiters[number] != nil
}

// deliver takes results from the line or from the log, whichever comes first. A waiter that
// is still blocked goes on waiting, unless the result is its last.
func (f *Forwarder) deliver(number, index uint64, results []fsm.Result, last bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if w := f.waiters[number]; w != nil && len(results) > 0 && (last || results[0].Fate != fsm.Blocked) {
		delete(f.waiters, number)
		w.Index = index
		w.Done <- results[0]
	}
	p := f.flight
	if last || p == nil || f.first != number || len(results) != p.count {
		return
	}
	f.flight = nil
	f.lingering.completed(p)
	for _, b := range p.batches {
		n := len(b.unanswered())
		if results[0].Fate == fsm.Unknown && b.readOnly() {
			b.abandon(fsm.NotLeader)
		} else {
			b.answer(results[:n], index, number, f.addWaiter)
			b.done <- struct{}{}
		}
		results, number = results[n:], number+uint64(n)
	}
	f.work.Ring()
}

// addWaiter stands in for a waiter on the leader. The caller holds f.mu.
func (f *Forwarder) addWaiter(w *Waiter) {
	number := w.origin.Seq
	f.waiters[number] = w
	w.cancel = func() { f.line.Send(newFrame(frameCancel, number, 0)) }
	if f.closed {
		w.cancel()
	}
}

// settle waits for the requests that are left, and returns the fate of any that still are.
func (f *Forwarder) settle(fence func(context.Context) group.Commit) fsm.Fate {
	ctx, cancel := context.WithTimeout(context.Background(), settleTimeout)
	defer cancel()
	var fenced group.Commit
	for ticks := time.Tick(settlePause); ctx.Err() == nil && f.unsettled(); <-ticks {
		passed := f.replica != nil && (f.replica.Group.AppliedTerm() > f.session.Term ||
			(fenced.Index != 0 && f.replica.Group.CatchUp(fenced, settlePause)))
		watching := f.watching() // Asked last, as a snapshot may be what took the replica past.
		if passed && watching {
			return fsm.NotLeader
		}
		select {
		case <-f.broken:
			if !watching {
				return fsm.Unknown
			} else if fenced.Index == 0 {
				fenced = fence(ctx)
			}
		default:
		}
	}
	return fsm.Unknown
}

func (f *Forwarder) unsettled() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.flight != nil || len(f.waiters) > 0
}

func (f *Forwarder) abandon(fate fsm.Fate) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.flight != nil {
		for _, b := range f.flight.batches {
			b.abandon(fate)
		}
	}
	for _, w := range f.waiters {
		w.Done <- w.failure(fate)
	}
	f.flight, f.waiters = nil, nil
}
