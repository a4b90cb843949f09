package group

import (
	"slices"
	"time"

	"github.com/flotilla-kv/flotilla/cluster/peer"
	"github.com/flotilla-kv/flotilla/fsm/codec"
)

const (
	// A round first asks only as many voters as it needs, and the rest after this long.
	askOthersAfter = 3 * time.Millisecond
	roundTimeout   = 500 * time.Millisecond
)

// A confirmation is the outcome of one check of leadership.
type confirmation struct {
	term uint64
	err  error
}

// Confirm returns a term in which this replica was the leader at some moment after the call,
// or ErrNotLeader. The machine then holds every write acknowledged before the call, so
// reading it is linearizable, whatever the clocks say (Ongaro's dissertation, section 6.4).
//
// Raft's VerifyLeader will not do: it counts non-voters, and answers sent before the call.
func (g *Group) Confirm() (term uint64, err error) {
	c := g.rounds.Join(func() (c confirmation) {
		c.term, _, _, c.err = g.askTerms(false)
		return c
	})
	return c.term, c.err
}

// Clocks returns the wall clocks of at least a majority of the voters, each read during the
// call, in Unix nanoseconds and ascending order; and the size of a majority.
func (g *Group) Clocks() (clocks []int64, majority int, err error) {
	_, clocks, majority, err = g.askTerms(true)
	slices.Sort(clocks)
	return clocks, majority, err
}

type termAnswer struct {
	from  Member
	term  uint64 // Zero if the call failed.
	clock int64
}

// askTerms succeeds once a majority of the voters has answered that its term is exactly this
// leader's. No later term can have had a leader before then. With everyone set, it asks all
// of them and waits a moment for the rest.
func (g *Group) askTerms(everyone bool) (term uint64, clocks []int64, majority int, err error) {
	term = g.readyTerm.Load()
	unasked, needed := g.voters()
	if !g.leads(term) { // Checked last, so that those are the voters of this term.
		return 0, nil, 0, ErrNotLeader
	}
	majority = needed + 1
	preferred := g.preferred.Load()
	if i := slices.IndexFunc(unasked, func(m Member) bool { return m.Number == preferred }); i > 0 {
		unasked[0], unasked[i] = unasked[i], unasked[0]
	}
	answers, waiting := make(chan termAnswer, len(unasked)), 0
	ask := func(n int) {
		for ; n > 0 && len(unasked) > 0; n-- {
			g.askTerm(unasked[0], everyone, answers)
			unasked, waiting = unasked[1:], waiting+1
		}
	}
	if ask(needed); everyone {
		ask(len(unasked))
		clocks = append(clocks, wallClock())
	}

	timer := time.NewTimer(askOthersAfter)
	defer timer.Stop()
	for patient := true; waiting > 0 && (needed > 0 || (everyone && patient)); {
		select {
		case answer := <-answers:
			if waiting--; answer.term != term {
				ask(1)
			} else if needed--; everyone {
				clocks = append(clocks, answer.clock)
			} else if needed == 0 {
				g.preferred.Store(answer.from.Number)
			}
		case <-timer.C:
			if !patient {
				return 0, nil, 0, ErrNotLeader
			}
			patient = false
			ask(len(unasked))
			timer.Reset(roundTimeout)
		}
	}
	if needed > 0 {
		return 0, nil, 0, ErrNotLeader
	}
	return term, clocks, majority, nil
}

func (g *Group) askTerm(m Member, withRoom bool, answers chan<- termAnswer) {
	frame := peer.NewFrame(4)
	frame.Uint(m.Number)
	frame.Bool(withRoom)
	g.host.network.Link(m.Node).Go(peer.KindTerm, frame, func(reply []byte, _ error) {
		r := codec.NewReader(reply)
		answer := termAnswer{from: m, term: r.Uint(), clock: r.Int()}
		if r.More() {
			g.rooms.note(m, r.Int())
		}
		answers <- answer
	})
}

func (g *Group) serveTerm(r *codec.Reader, reply peer.Replier) {
	frame := peer.NewFrame(16)
	frame.Uint(g.raft.CurrentTerm())
	frame.Int(wallClock())
	if r.Bool() && g.cfg.Room != nil {
		frame.Int(g.cfg.Room())
	}
	reply.Send(frame, nil)
}
