package control

import (
	"cmp"
	"slices"
	"time"
)

// joinPatience is how long a joining replica's node may be dead before the replica is given up.
// It has no vote to lose, and it holds up every other change to its group.
const joinPatience = 30 * time.Second

// continueChange takes a group's change of members one stage on. A change adds a voter, waits
// until that has its vote, only then marks another as leaving, and drops that once its removal
// is committed. So a group whose new replica dies is left with all the copies that it had.
func (p *planner) continueChange(t *team) {
	if !t.sure {
		return
	}
	var voters, live int
	for _, seat := range t.leader.Seats {
		if seat.Voter {
			voters++
			if s := p.siteOf[seat.Node]; s != nil && s.up {
				live++
			}
		}
	}
	if !isMajority(live, voters) {
		t.sure = false
		return
	}
	canSpare := func(s *site) bool { return !s.up || isMajority(live-1, voters-1) }

	t.Replicas = slices.DeleteFunc(t.Replicas, func(r Replica) bool {
		if r.Role != Leaving {
			return false
		}
		_, seated := t.leader.Seat(r.Member)
		return !seated
	})
	for i := range t.Replicas {
		r, s := &t.Replicas[i], p.siteOf[t.Replicas[i].Node]
		seat, _ := t.leader.Seat(r.Member)
		r.Joining = r.Role == Voter && !seat.Voter
		t.busy = t.busy || (r.Role == Voter) != seat.Voter || (r.Role == Leaving && t.shard != nil)
		switch {
		case r.Joining && (!s.stays() || p.observed.DeadFor[r.Node] >= joinPatience):
			t.dismiss(r)
		case r.Role != Voter && seat.Voter && !canSpare(s): // The majority has come to rest on it.
			r.Role, r.Outgoing = Voter, true
		}
	}
	if !t.busy {
		p.shed(t, canSpare)
	}
}

// dismiss takes a replica's vote. Every node goes on following the control group.
func (t *team) dismiss(r *Replica) {
	r.Role, r.Joining, r.Outgoing, t.busy = Leaving, false, false, true
	if t.shard == nil {
		r.Role = Observer
	}
}

// shed dismisses a voter that has been replaced, or that has to leave and cannot be replaced.
func (p *planner) shed(t *team, canSpare func(*site) bool) {
	voters, staying := 0, 0
	for _, r := range t.Replicas {
		if r.Role == Voter {
			voters++
			if p.siteOf[r.Node].stays() {
				staying++
			}
		}
	}
	surplus := voters > t.want
	var unwanted []*Replica
	for i := range t.Replicas {
		r, s := &t.Replicas[i], p.siteOf[t.Replicas[i].Node]
		r.Outgoing = r.Outgoing && surplus
		if r.Role == Voter && ((surplus && (r.Outgoing || !s.stays())) || (s.Leaving && staying == p.staying)) {
			unwanted = append(unwanted, r)
		}
	}
	if surplus && unwanted == nil {
		unwanted = t.newestVoter()
	}
	// The dead go first, and those that only make way for balance last.
	rank := func(r *Replica) int { s := p.siteOf[r.Node]; return 2*bit(s.stays()) + bit(s.up) }
	slices.SortStableFunc(unwanted, func(a, b *Replica) int { return cmp.Compare(rank(a), rank(b)) })
	for _, r := range unwanted {
		// A leader that is dismissed steps down, and its move would have to start over.
		if s := p.siteOf[r.Node]; canSpare(s) && (!t.exporting || s != t.head) {
			t.dismiss(r)
			return
		}
	}
}

func (t *team) newestVoter() []*Replica {
	for i := range slices.Backward(t.Replicas) {
		if t.Replicas[i].Role == Voter {
			return []*Replica{&t.Replicas[i]}
		}
	}
	return nil
}

func bit(b bool) int {
	if b {
		return 1
	}
	return 0
}
