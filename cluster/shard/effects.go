package shard

import (
	"github.com/flotilla-kv/flotilla/fsm"
	"github.com/flotilla-kv/flotilla/fsm/keyspace"
	"github.com/flotilla-kv/flotilla/slots"
)

// A Listener hears what requests have brought about. Its methods must not block, or keep
// their arguments.
type Listener interface {
	// Wanted returns the classes of events that are announced.
	Wanted() keyspace.Classes
	// Hear takes the effects of an entry that this replica proposed, in the log's order and
	// before any of its requests is answered, or the notices of reads that it served.
	Hear(outcome fsm.Outcome, authors Authors)
	// Lost says that keys in these slots may change, or may have, without being heard of.
	Lost(slots.Ranges)
}

// Authors gives the Author of a batch for the Version of each of its changes.
type Authors map[uint64]int64

// authors is nil unless a batch has an Author.
func (p *proposal) authors(outcome *fsm.Outcome) (authors Authors) {
	results := outcome.Results[len(p.waiters):]
	for _, b := range p.batches {
		n := len(b.unanswered())
		for i := 0; i < n && b.Author != 0; i++ {
			if authors == nil {
				authors = Authors{}
			}
			authors[results[i].Version.Requests] = b.Author
		}
		results = results[n:]
	}
	return authors
}

// announce runs in Apply, for every entry.
func (s *Shard) announce(outcome *fsm.Outcome, proposed bool) {
	if proposed {
		s.cfg.Listener.Hear(*outcome, s.inFlight.authors(outcome))
	}
	// A leader may apply an entry after its proposer has given up, and a panic may have changed anything.
	if (len(outcome.Panics) > 0 || (!proposed && len(outcome.Changes) > 0)) && s.term.Load() != 0 && s.Ready() {
		s.cfg.Listener.Lost(s.state.Owned())
	}
}

func (s *Shard) announceReads(notices []keyspace.Notice) {
	for i := range notices {
		notices[i].Place = i
	}
	if len(notices) > 0 {
		s.cfg.Listener.Hear(fsm.Outcome{Notices: notices}, nil)
	}
}
