package shard

import (
	"math/rand/v2"

	"github.com/flotilla-kv/flotilla/fsm"
	"github.com/flotilla-kv/flotilla/fsm/keyspace"
)

// maxReadBytes is how many bytes of replies one Read gathers, so that they can be sent
// before more are made.
const maxReadBytes = 1 << 20

// Writes reports whether a batch should go to Submit rather than Read. It should not if all its
// writes have shortcuts, and would change nothing as things stand. Read checks that again.
func (s *Shard) Writes(b *Batch) bool {
	for i := range b.Requests {
		r := &b.Requests[i]
		if r.ReadOnly() {
			continue
		} else if !r.HasShortcut() {
			return true
		}
		s.stateMu.RLock()
		result, _ := b.reader.Read(s.state, r, 0, 0, b.scratch[:0])
		s.stateMu.RUnlock()
		if result.Fate != fsm.Done {
			return true
		}
	}
	return false
}

// Read runs requests outside the log, after confirming that this replica leads.
// It gives results to as many of the batch's requests as it can, at least one. Those from
// the first that needs the log on, if there is one, go through the log.
func (s *Shard) Read(b *Batch) {
	if s.confirm() == 0 {
		b.fail(fsm.NotLeader)
	} else if s.readAt(b, s.clock.now()) {
		s.Submit(b)
		b.Wait()
	}
}

// confirm returns a term in which this replica led at some moment after the call, or zero.
func (s *Shard) confirm() uint64 {
	if term, err := s.Group.Confirm(); err == nil && term == s.term.Load() {
		return term
	}
	return 0
}

// readAt gives results to the first of a batch's requests, and reports whether it stopped at
// one that needs the log.
func (s *Shard) readAt(b *Batch, now int64) (needsLog bool) {
	b.emptyReplies()
	var notices []keyspace.Notice
	var watch stopwatch
	b.reader.ScriptLog = s.cfg.ScriptLog
	b.reader.Want(s.cfg.Listener.Wanted())
	s.followPolicy()
	b.reader.BeginTurn()
	defer AdmitScripts(b.Requests...)()
	s.stateMu.RLock()
	for i := 0; i < len(b.Requests) && len(b.replies) < maxReadBytes && !needsLog && !b.reader.TurnIsOver(); i++ {
		if i%keyspace.WarmKeys == 0 {
			s.state.Warm(b.Requests[i:])
			watch.Start()
		}
		var result fsm.Result
		result, b.replies = b.reader.Read(s.state, &b.Requests[i], now, rand.Uint64(), b.replies)
		if needsLog = result.Fate == fsm.NeedsLog; !needsLog {
			hits, misses := b.reader.Lookups()
			watch.Ran(&result, hits, misses)
			b.Results, notices = append(b.Results, result), append(notices, b.reader.Notices()...)
		}
		if result.Fate == fsm.WrongSlot && b.Requests[i].Spans { // What follows must not overtake it.
			break
		}
	}
	s.stateMu.RUnlock()
	s.announceReads(notices)
	return needsLog
}
