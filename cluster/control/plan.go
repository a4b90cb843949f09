package control

import (
	"reflect"
	"slices"

	"github.com/flotilla-kv/flotilla/cluster/peer"
)

// A Plan is what the control group's leader should do next.
type Plan struct {
	Next      *State // Nil if the state should stay as it is.
	Handovers []Handover
}

// A Handover asks a shard's leader to pass leadership on.
type Handover struct {
	Shard uint32      `json:"shard"`
	From  peer.NodeID `json:"from"`
	To    peer.NodeID `json:"to"`
}

// MakePlan returns the next steps from a state, given what is observed. It is a pure function.
func MakePlan(state *State, observed *Observed) Plan {
	next := state.Next()
	next.followNodes(observed)
	next.endMoves(observed)
	next.endCancelled(observed)
	next.removeRetired()
	next.startMoves(observed)

	p := newPlanner(next, observed, state.Version)
	for _, t := range p.teams {
		p.continueChange(t)
	}
	p.count()
	copiesEven := p.placeCopies()
	handovers, leadersEven := p.spreadLeaders()
	p.forgetDeparted()
	next.endDone(observed, copiesEven && leadersEven)
	next.forgetOldJobs(state)

	return Plan{Next: ifChanged(state, next), Handovers: handovers}
}

// ifChanged returns next, or nil if it differs from state in its version alone.
func ifChanged(state, next *State) *State {
	unversioned := *next
	if unversioned.Version = state.Version; reflect.DeepEqual(&unversioned, state) {
		return nil
	}
	return next
}

func (s *State) followNodes(o *Observed) {
	for i := range s.Nodes {
		if report, answered := o.Reports[s.Nodes[i].ID]; answered {
			s.Nodes[i].Addr, s.Nodes[i].Zone, s.Nodes[i].Ports = report.Addr, report.Zone, report.Ports
			s.followEdits(&s.Nodes[i], report.Given)
		}
	}
}

// forgetDeparted takes the nodes that are leaving or lost out of the control group once they
// hold nothing else, and then forgets them. That comes last because a node learns of every
// other change through its replica of the control group.
func (p *planner) forgetDeparted() {
	if p.staying == len(p.sites) || !p.control.sure {
		return
	}
	holds := map[peer.NodeID]bool{}
	for i := range p.Shards {
		for _, r := range p.Shards[i].Replicas {
			holds[r.Node] = true
		}
	}
	for _, s := range p.sites {
		if s.stays() || holds[s.ID] {
			continue
		}
		if r := p.Control.On(s.ID); r == nil {
			p.Nodes = slices.DeleteFunc(p.Nodes, func(n Node) bool { return n.ID == s.ID })
		} else if seat, _ := p.control.leader.Seat(r.Member); r.Role == Observer && !seat.Voter {
			r.Role, p.Node(s.ID).Leaving = Leaving, true
		}
	}
}
