package fsm

import (
	"github.com/flotilla-kv/flotilla/fsm/codec"
	"github.com/flotilla-kv/flotilla/fsm/commands"
	"github.com/flotilla-kv/flotilla/fsm/keyspace"
	"github.com/flotilla-kv/flotilla/fsm/value"
)

const (
	// Once an entry's replies have passed maxEntryReplyBytes, each further one is limited to
	// smallReplyBytes. A few short commands can ask for more than the machine has.
	maxEntryReplyBytes = 1 << 30
	smallReplyBytes    = 16 << 10
	// replyBufferBytes is the size past which replies start a new buffer, not copy the old.
	replyBufferBytes = 64 << 10
)

// An Outcome is what applying an entry produced. Its slices point into the entry or into
// buffers of their own, but Results, Changes and Notices themselves are reused by the next Apply.
type Outcome struct {
	Results  []Result // One for each request, waiter and step, in the entry's order.
	Changes  []keyspace.Change
	Notices  []keyspace.Notice
	Messages []commands.Message
	Panics   []string // The cause and stack of each handler that panicked.
	Steps    int      // What the requests have used of their budgets.

	// Awaited locates in Results the requests that Applier.Awaits picked.
	Awaited []Forwarded

	// Exported is the keyspace as it was at an Export step that this replica proposed. From
	// then on, Captured has the commands of each entry that changed the exported slots.
	Exported *keyspace.Keyspace
	Captured [][]byte
	// Checkpoint is set by a Checkpoint step.
	Checkpoint *Checkpointed
}

// An Origin names a request that another node forwarded to the leader. That node finds it in
// its own log, and so learns its fate and its reply even if the leader dies.
type Origin struct{ Session, Seq uint64 }

// Forwarded says that the results from First up to End are those of the requests from Origin on.
type Forwarded struct {
	Origin
	First, End int
}

// Checkpointed is a clone of the state at a Checkpoint step.
type Checkpointed struct {
	ID    uint64
	State *State
}

// An Applier applies entries. It holds only scratch space, and is for one goroutine.
type Applier struct {
	// Awaits, if set, picks forwarded requests to build replies for even when not replying.
	Awaits func(Origin) bool
	// Meter, if set, follows the work.
	Meter Meter

	executor
	decoder    requestDecoder
	ahead      [keyspace.WarmKeys]Request
	state      *State
	seed       uint64
	replying   bool
	replyBytes int
	awaited    []Forwarded
	narrowed   bool // A request that spans slots has been turned away in this entry.
	results    []Result
	waiters    map[WaitKey][]*waiter
	offered    int // How many of the changes the waiters have been told about.
	exported   *keyspace.Keyspace
	checkpoint *Checkpointed
}

// A WaitKey names a key that requests are blocked on.
type WaitKey struct {
	DB  uint8
	Key string
}

type waiter struct {
	request *Request
	wait    commands.Wait
	result  int // Its place in results.
	replied bool
}

// Apply applies one entry to s. Only the proposer has a use for replies, so the others pass
// false and build none; their results mean nothing. After an error s is unusable, and the
// replica must stop: skipping a committed entry would part it from the others.
func (a *Applier) Apply(s *State, entry []byte, replying bool) (Outcome, error) {
	r := codec.NewReader(entry)
	header, err := decodeHeader(r)
	if err != nil {
		return Outcome{}, err
	}
	a.begin(s, header, replying)
	for r.More() {
		switch r.Byte() {
		case opRequest:
			a.applyRun(r)
		case opWaiter:
			if wait, request := decodeWait(r), new(requestDecoder).decode(r); r.Err() == nil && !request.Transaction {
				a.addWaiter(&request, wait)
			} else {
				r.Fail()
			}
		case opExpire:
			a.ctx.Keys.BeginWrite(s.keys, s.now)
			a.Meter.Start()
			a.ctx.Keys.ExpireDue(r.Below(1 << 31))
			a.Meter.Expired()
		case opEvict:
			a.applyEviction(r)
		case opStep:
			if step := DecodeStep(r); r.Err() == nil {
				a.results = append(a.results, a.applyStep(&step))
			}
		case opThresholds:
			s.keys.Config.DecodeThresholds(r)
		case opOrigin:
			origin, count := Origin{Session: r.Fixed(), Seq: r.Uint()}, r.Count()
			if a.Awaits != nil && a.Awaits(origin) {
				a.awaited = append(a.awaited, Forwarded{origin, len(a.results), len(a.results) + count})
			}
		default:
			r.Fail()
		}
		a.offerChanges()
	}
	outcome := Outcome{
		Results: a.results, Changes: a.ctx.Keys.Changes, Notices: a.ctx.Keys.Notices, Messages: a.ctx.Messages, Panics: a.panics,
		Exported: a.exported, Captured: a.captured, Checkpoint: a.checkpoint, Awaited: a.awaited, Steps: a.spent,
	}
	a.exported, a.captured, a.checkpoint, a.awaited, a.narrowed = nil, nil, nil, nil, false
	return outcome, r.Err()
}

func (a *Applier) begin(s *State, h Header, replying bool) {
	if a.Meter == nil {
		a.Meter = noMeter{}
	}
	s.now = max(s.now, h.Now)
	a.state, a.seed, a.maxBytes, a.replying = s, h.Seed, h.MaxBytes, replying
	a.decoder.scripts, a.spent, a.overdraft = s.scripts, 0, overdraft{}
	// What the last entry left would keep that entry, which may be huge, from being freed.
	clear(a.results)
	a.results = a.results[:0]
	a.ctx.Keys.ClearEvents()
	a.out.Buf = make([]byte, 0, min(a.replyBytes, replyBufferBytes))
	a.ctx.Messages, a.panics, a.waiters, a.replyBytes, a.offered = nil, nil, nil, 0, 0
}

// applyRun applies a request, and some of those that follow it. They are decoded together so
// that their keys can be fetched together.
func (a *Applier) applyRun(r *codec.Reader) {
	run := append(a.ahead[:0], a.decoder.decode(r))
	for len(run) < cap(run) && r.Skip(opRequest) {
		run = append(run, a.decoder.decode(r))
	}
	if r.Err() == nil {
		a.state.Warm(run)
		timing := false
		for i := range run {
			if a.TurnIsOver() {
				a.results = append(a.results, Result{Fate: Postponed})
				continue
			}
			replied := a.repliesToNext()
			if replied && !timing {
				a.Meter.Start()
			}
			a.results, timing = append(a.results, a.applyRequest(&run[i], replied)), replied
			if replied {
				a.Meter.Ran(&a.results[len(a.results)-1], a.ctx.Keys.Hits, a.ctx.Keys.Misses)
			}
			a.offerChanges()
		}
	}
	clear(run)
	a.decoder.reset()
}

// repliesToNext reports whether anybody wants the reply of the next result.
func (a *Applier) repliesToNext() bool {
	return a.replying || (len(a.awaited) > 0 && len(a.results) < a.awaited[len(a.awaited)-1].End)
}

func (a *Applier) applyRequest(r *Request, replied bool) Result {
	// What follows a request that spans slots may be for any of them, and must not overtake it.
	a.narrowed = a.narrowed || (r.Spans && !a.state.Whole())
	if a.state.frozen(r) || (a.narrowed && r.Wide) {
		return Result{Fate: Frozen}
	}
	if len(a.out.Buf) > replyBufferBytes {
		a.out.Buf = nil
	}
	switch {
	case !replied:
		a.out.Limit(0)
	case a.replyBytes > maxEntryReplyBytes:
		a.out.Limit(len(a.out.Buf) + smallReplyBytes)
	default:
		a.out.Limit(len(a.out.Buf) + MaxReplyBytes)
	}
	a.seed++
	a.ctx.Keys.BeginWrite(a.state.keys, a.state.now)
	result := a.execute(a.state, r, a.seed)
	a.replyBytes += len(result.Reply)
	return result
}

func (a *Applier) addWaiter(r *Request, wait commands.Wait) {
	w := &waiter{request: r, wait: wait, result: len(a.results), replied: a.repliesToNext()}
	a.results = append(a.results, Result{Fate: Blocked})
	if a.waiters == nil {
		a.waiters = map[WaitKey][]*waiter{}
	}
	for _, key := range wait.Keys {
		at := WaitKey{r.Cmds[0].DB, string(key)}
		a.waiters[at] = append(a.waiters[at], w)
		a.offer(w, a.state.keys.TypeOf(at.DB, key))
	}
}

// offerChanges tries the waiters of every key that has changed, first come first served.
// What they change in turn, as BLMOVE does, is offered too.
func (a *Applier) offerChanges() {
	if a.waiters == nil {
		return
	}
	// How many changes a key's waiters have seen the result of. A transaction may make a million.
	seen := map[WaitKey]int{}
	for ; a.offered < len(a.ctx.Keys.Changes); a.offered++ {
		change := a.ctx.Keys.Changes[a.offered]
		at := WaitKey{change.DB, string(change.Key)}
		queue := a.waiters[at]
		if len(queue) == 0 || change.Quiet || a.offered < seen[at] {
			continue
		}
		seen[at] = len(a.ctx.Keys.Changes)
		holds := a.state.keys.TypeOf(change.DB, change.Key)
		for _, w := range queue {
			if a.offer(w, holds) {
				holds = a.state.keys.TypeOf(change.DB, change.Key)
			}
		}
	}
}

// offer tries a waiter, if it is still waiting and cares for a key of that type.
func (a *Applier) offer(w *waiter, holds value.Type) (tried bool) {
	if a.results[w.result].Fate != Blocked || !w.wait.WakesFor(holds) {
		return false
	}
	if result := a.applyRequest(w.request, w.replied); result.Fate != Blocked {
		a.results[w.result] = result
	}
	return true
}
