package shard

import (
	"cmp"
	"container/list"
	"slices"
	"time"

	"github.com/flotilla-kv/flotilla/fsm"
	"github.com/flotilla-kv/flotilla/fsm/commands"
	"github.com/flotilla-kv/flotilla/fsm/keyspace"
	"github.com/flotilla-kv/flotilla/fsm/spec"
)

// maxWaiterBytes is the most that waiters add to one entry. The rest go in the next.
const maxWaiterBytes = 4 << 20

// A Waiter is a request that is blocked on keys. Waiters live on the leader, not in the log.
// Each rides in the entries that may serve it: those with a write to one of its keys, and
// the one after a change that it was not there for.
type Waiter struct {
	// Done receives the final result, exactly once. Its fate is Blocked after Cancel.
	Done chan fsm.Result
	// Index is the log index that served the waiter, once Done has said so.
	Index uint64

	request fsm.Request
	wait    commands.Wait
	origin  fsm.Origin // Its session is zero unless another node forwarded the request.
	cancel  func()
	arrival uint64
	places  map[fsm.WaitKey]*list.Element // Nil once it is done.

	aboard, due, cancelled bool
}

// Timeout returns how long the request is willing to wait, or zero for ever.
func (w *Waiter) Timeout() time.Duration { return w.wait.Timeout }

// Request returns the request as it would be tried again.
func (w *Waiter) Request() fsm.Request { return w.request }

// Cancel gives up waiting. If an attempt is in flight, Done still reports how that went.
func (w *Waiter) Cancel() { w.cancel() }

func newWaiter(r *fsm.Request, wait *commands.Wait, origin fsm.Origin) *Waiter {
	w := &Waiter{Done: make(chan fsm.Result, 1), request: *r, wait: *wait, origin: origin}
	// They point into an entry, which they would keep alive.
	w.wait.Keys, w.wait.Args = fsm.CloneArgs(wait.Keys), fsm.CloneArgs(wait.Args)
	w.request.Cmds = []fsm.Cmd{{Spec: r.Cmds[0].Spec, DB: r.Cmds[0].DB, Args: w.wait.Args}}
	return w
}

// failure returns the result of an attempt that had a fate. Reads are always safe to try again.
func (w *Waiter) failure(fate fsm.Fate) fsm.Result {
	if w.request.ReadOnly() {
		fate = fsm.NotLeader
	}
	return fsm.Result{Fate: fate}
}

// addWaiter is for a caller that holds s.mu.
func (s *Shard) addWaiter(w *Waiter) {
	w.cancel = func() { s.cancel(w) }
	s.waiters.add(w)
}

func (s *Shard) cancel(w *Waiter) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if w.cancelled = true; !w.aboard && w.places != nil {
		s.waiters.finish(w, fsm.Result{Fate: fsm.Blocked})
	}
}

// waiters holds a leader's waiters. It is guarded by the shard's mu.
type waiters struct {
	term     uint64
	arrivals uint64
	queues   map[fsm.WaitKey]*list.List // Of *Waiter, in order of arrival.
	due      []*Waiter
}

func (ws *waiters) add(w *Waiter) {
	ws.arrivals++
	w.arrival, w.places = ws.arrivals, map[fsm.WaitKey]*list.Element{}
	if ws.queues == nil {
		ws.queues = map[fsm.WaitKey]*list.List{}
	}
	for _, key := range w.wait.Keys {
		at := fsm.WaitKey{DB: w.request.Cmds[0].DB, Key: string(key)}
		if ws.queues[at] == nil {
			ws.queues[at] = list.New()
		}
		if w.places[at] == nil {
			w.places[at] = ws.queues[at].PushBack(w)
		}
	}
}

func (ws *waiters) finish(w *Waiter, result fsm.Result) {
	for at, place := range w.places {
		if ws.queues[at].Remove(place); ws.queues[at].Len() == 0 {
			delete(ws.queues, at)
		}
	}
	w.places = nil
	w.Done <- result
}

// dismiss ends all waits, while no entry is in flight, and starts on those of term.
func (ws *waiters) dismiss(term uint64, fate fsm.Fate) {
	for _, queue := range ws.queues {
		for queue.Len() > 0 {
			ws.finish(queue.Front().Value.(*Waiter), fsm.Result{Fate: fate})
		}
	}
	ws.term, ws.due = term, nil
}

// dismissMoved ends the waits for slots that the shard no longer owns, or may soon not.
func (ws *waiters) dismissMoved(state *fsm.State) {
	whole := state.Whole()
	for _, queue := range ws.queues {
		for place := queue.Front(); place != nil; {
			w := place.Value.(*Waiter)
			if place = place.Next(); !state.Owns(w.request.Slot) || (w.request.Spans && !whole) {
				ws.finish(w, fsm.Result{Fate: fsm.WrongSlot})
			}
		}
	}
}

// board puts in p the waiters that are due, and for each write to a key as many of its
// waiters as the write has arguments, since it can hardly add more elements than that.
func (ws *waiters) board(p *proposal) {
	if len(ws.queues) == 0 {
		ws.due = nil
		return
	}
	room := maxWaiterBytes
	take := func(w *Waiter) {
		if size := 2 * w.request.Size(); !w.aboard && w.places != nil && room > 0 {
			w.aboard, w.due = true, false
			p.waiters, p.size, room = append(p.waiters, w), p.size+size, room-size
		}
	}
	for _, w := range ws.due {
		take(w)
	}
	ws.due = slices.DeleteFunc(ws.due, func(w *Waiter) bool { return !w.due || w.places == nil })

	for at, n := range ws.wanted(p.batches) {
		for place := ws.queues[at].Front(); place != nil && n > 0; place, n = place.Next(), n-1 {
			take(place.Value.(*Waiter))
		}
	}
	slices.SortFunc(p.waiters, func(a, b *Waiter) int { return cmp.Compare(a.arrival, b.arrival) })
}

// wanted counts, for each key with waiters, the arguments of the writes that name it.
func (ws *waiters) wanted(batches []*Batch) map[fsm.WaitKey]int {
	counts, scripts := map[fsm.WaitKey]int{}, map[uint16]int{}
	var keys [][]byte
	for _, b := range batches {
		for _, r := range b.unanswered() {
			for _, cmd := range r.Cmds {
				if cmd.Script != nil && !cmd.ReadOnly() {
					scripts[r.Slot] += len(cmd.Args)
				} else if !cmd.Spec.Has(spec.Write) {
					continue
				}
				keys = cmd.Spec.AppendKeys(keys[:0], cmd.Args)
				weight := len(cmd.Args)
				if len(keys) > 1 && cmd.Spec.Categories&(spec.CatBlocking|spec.CatList) == 0 || cmd.Spec.Categories&spec.CatDangerous != 0 {
					weight = maxWaiterBytes // It may bring a whole collection, as RENAME or SORT does.
				}
				for _, key := range keys {
					if ws.queues[fsm.WaitKey{DB: cmd.DB, Key: string(key)}] != nil {
						counts[fsm.WaitKey{DB: cmd.DB, Key: string(key)}] += weight
					}
				}
			}
		}
	}
	ws.wantedByScripts(counts, scripts)
	return counts
}

// wake marks as due the waiters that an entry's changes concern, if they were not aboard it.
func (ws *waiters) wake(changes []keyspace.Change, keys *keyspace.Keyspace) {
	if len(ws.queues) == 0 {
		return
	}
	seen := map[*list.List]bool{}
	visit := func(at fsm.WaitKey, queue *list.List, evenAboard bool) {
		holds := keys.TypeOf(at.DB, []byte(at.Key))
		for place := queue.Front(); place != nil; place = place.Next() {
			if w := place.Value.(*Waiter); !w.due && (evenAboard || !w.aboard) && w.wait.WakesFor(holds) {
				w.due, ws.due = true, append(ws.due, w)
			}
		}
	}
	for _, change := range changes {
		if change.Key == nil { // A flush, which names no key.
			for at, queue := range ws.queues {
				visit(at, queue, true)
			}
		} else if queue := ws.queues[fsm.WaitKey{DB: change.DB, Key: string(change.Key)}]; queue != nil && !change.Quiet && !seen[queue] {
			seen[queue] = true
			visit(fsm.WaitKey{DB: change.DB, Key: string(change.Key)}, queue, false)
		}
	}
}

// land takes a waiter off an entry whose fate is known.
func (ws *waiters) land(w *Waiter, result fsm.Result, index uint64) {
	if w.aboard = false; result.Fate != fsm.Blocked || w.cancelled {
		w.Index = index
		ws.finish(w, result)
	}
}
