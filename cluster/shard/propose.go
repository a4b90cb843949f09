package shard

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/flotilla-kv/flotilla/cluster/group"
	"github.com/flotilla-kv/flotilla/fsm"
	"github.com/flotilla-kv/flotilla/fsm/table"
)

const (
	// A step of active expiry removes up to expiryStepKeys, and one more for each request in
	// its entry, so that it keeps up with any load. Steps are expiryInterval apart unless the
	// last one left work undone.
	expiryStepKeys = 1000
	expiryInterval = 50 * time.Millisecond
)

// A proposal is what one entry carries, in the order of its results.
type proposal struct {
	waiters []*Waiter
	batches []*Batch
	step    *stepCall // Or nil.
	size    int
	count   int // Of the batches' requests.
}

// proposeAll keeps one entry in flight.
func (s *Shard) proposeAll(ctx context.Context) {
	timer := time.NewTimer(time.Hour)
	defer timer.Stop()
	var p proposal
	for ctx.Err() == nil {
		term, ready := s.term.Load(), s.Ready()
		s.gather(&p, term, ready)
		untilExpiry, untilEviction := time.Hour, time.Hour
		if ready {
			untilExpiry, untilEviction = s.expiry.wait(s.earliest.Load(), s.clock.now()), s.untilEviction()
		}
		untilDue := min(untilExpiry, untilEviction)
		if ready && (len(p.batches) > 0 || len(p.waiters) > 0 || p.step != nil || untilDue <= 0) {
			started := time.Now()
			s.propose(&p, term, untilExpiry <= 0)
			s.linger(timer, time.Since(started))
			continue
		}
		if untilDue < time.Hour {
			timer.Reset(untilDue)
		}
		select {
		case <-s.work:
		case <-timer.C:
		case <-ctx.Done():
		}
	}
	s.mu.Lock()
	s.closed = true
	s.mu.Unlock()
	s.gather(&p, 0, false)
}

// gather fills p from the queue. If this replica is not ready, it turns all of that away.
func (s *Shard) gather(p *proposal, term uint64, ready bool) {
	clear(p.batches)
	*p = proposal{batches: p.batches[:0]}
	s.mu.Lock()
	defer s.mu.Unlock()
	// Waiters may have missed a change that another leader made, so they never outlast a term.
	if !ready || term != s.waiters.term {
		s.waiters.dismiss(term, fsm.NotLeader)
	}
	if !ready {
		for _, call := range s.steps {
			call.done <- StepResult{Fate: fsm.NotLeader}
		}
		s.steps = nil
		s.turnAway()
		return
	}
	if len(s.steps) > 0 {
		p.step, p.size, s.steps = s.steps[0], len(s.steps[0].step.Data), slices.Clone(s.steps[1:])
	}
	s.take(p, term)
	s.waiters.board(p)
}

func (s *Shard) propose(p *proposal, term uint64, expire bool) {
	quota, eviction, ok := s.makeRoom(p, term)
	empty := len(p.batches) == 0 && len(p.waiters) == 0 && p.step == nil
	if !ok {
		s.fail(p, fsm.NotLeader)
	} else if !empty || expire || (eviction != nil && len(eviction.Victims) > 0) {
		s.proposeEntry(p, term, expire, quota, eviction)
	}
}

// proposeEntry reports whether the entry was applied. The eviction may be nil.
func (s *Shard) proposeEntry(p *proposal, term uint64, expire bool, quota int64, eviction *fsm.Eviction) bool {
	entry := fsm.Entry{Shipped: &s.shipping.Shipped}
	entry.Buf = group.NewEntry(p.size + 64)
	if logTime := s.logTime.Load(); logTime > s.clock.now() { // Slots have come from a shard that is ahead.
		s.clock.reset(logTime, time.Now())
	}
	now := s.clock.now()
	entry.Begin(fsm.Header{Now: now, Seed: rand.Uint64(), MaxBytes: quota})
	wanted, current := s.cfg.Thresholds(), s.thresholds.Load()
	if wanted.Seed = current.Seed; wanted != *current {
		entry.AddThresholds(&wanted)
	}
	if eviction != nil {
		entry.AddEviction(eviction)
	}
	for _, w := range p.waiters {
		if w.origin.Session != 0 {
			entry.AddOrigin(w.origin, 1)
		}
		entry.AddWaiter(&w.request, &w.wait)
	}
	if expire {
		entry.AddExpiry(expiryStepKeys + p.count)
		s.expiry.last = now
	}
	for _, b := range p.batches {
		if b.origin.Session != 0 {
			entry.AddOrigin(b.origin, len(b.Requests))
		}
		for i := range b.unanswered() {
			entry.AddRequest(&b.unanswered()[i])
		}
	}
	if p.step != nil { // Last, so that it never comes between a connection's requests.
		entry.AddStep(p.step.step)
	} else {
		s.Group.Relax(entry.Buf)
	}

	s.inFlight = p
	err := s.Group.Propose(term, entry.Buf)
	if errors.Is(err, group.ErrNotLeader) {
		s.fail(p, fsm.NotLeader)
	} else if err != nil {
		s.fail(p, fsm.Unknown)
	}
	return err == nil
}

// complete hands out what applying p produced. It runs in Apply, which saves the clients a
// wait for the proposer to wake.
func (s *Shard) complete(p *proposal, index uint64, outcome *fsm.Outcome) {
	results := outcome.Results[len(p.waiters):]
	s.mu.Lock()
	for _, b := range p.batches {
		n := len(b.unanswered())
		b.answer(results[:n], index, b.origin.Seq, s.addWaiter)
		results = results[n:]
	}
	// Only this goroutine changes the state, so it may read it without the lock.
	s.waiters.wake(outcome.Changes, s.state.Keys())
	for i, w := range p.waiters {
		s.waiters.land(w, outcome.Results[i], index)
	}
	s.lingering.completed(p)
	if p.step != nil {
		s.waiters.dismissMoved(s.state)
	}
	s.mu.Unlock()
	for _, b := range p.batches {
		b.done <- struct{}{}
	}
	if p.step != nil {
		p.step.done <- s.stepResult(results[0].Fate, index, outcome)
	}
}

func (s *Shard) fail(p *proposal, fate fsm.Fate) {
	s.shipping.term = 0
	s.mu.Lock()
	for _, w := range p.waiters {
		s.waiters.land(w, w.failure(fate), 0)
	}
	if fate == fsm.Unknown { // The entry may yet be applied, and nobody would wake them.
		s.waiters.dismiss(s.waiters.term, fsm.NotLeader)
	}
	s.mu.Unlock()
	for _, b := range p.batches {
		b.abandon(fate)
	}
	if p.step != nil {
		p.step.done <- StepResult{Fate: fate}
	}
}

// expiry paces active expiry.
type expiry struct {
	last int64 // The log time of the last step.
}

// wait returns how long it is until the next step, given when the first key falls due.
func (e *expiry) wait(earliest, now int64) time.Duration {
	switch {
	case earliest == table.Never:
		return time.Hour
	case earliest < min(e.last, now):
		return 0
	}
	millis := max(earliest-now, e.last-now+expiryInterval.Milliseconds()-1)
	return time.Duration(min(millis, time.Minute.Milliseconds())+1) * time.Millisecond
}
