package control

import (
	"cmp"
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
	p := planner{State: state.Next(), observed: observed, current: state.Version}
	p.followAddresses()
	p.placeReplicas()
	p.forgetDeparted()

	plan := Plan{Next: p.State, Handovers: spreadLeaders(state, observed)}
	if p.Version = state.Version; reflect.DeepEqual(p.State, state) {
		plan.Next = nil
	}
	p.Version++
	return plan
}

type planner struct {
	*State
	observed *Observed
	current  uint64 // The version that was observed.
}

func (p *planner) followAddresses() {
	for i := range p.Nodes {
		if report, answered := p.observed.Reports[p.Nodes[i].ID]; answered {
			p.Nodes[i].Addr = report.Addr
		}
	}
}

// placeReplicas takes replicas off leaving nodes, and gives groups the voters that they lack.
func (p *planner) placeReplicas() {
	load := map[peer.NodeID]int{}
	for g := range p.Groups() {
		for i, r := range g.Replicas {
			if p.Node(r.Node).Leaving {
				g.Replicas[i].Role = Leaving
			} else if r.Role == Voter {
				load[r.Node]++
			}
		}
	}
	for g := range p.Groups() {
		want := p.Copies
		if g == &p.Control {
			want = p.controlVoters()
		}
		candidates := slices.DeleteFunc(slices.Clone(p.Nodes), func(n Node) bool {
			r := g.On(n.ID)
			if r != nil && r.Role == Voter {
				want--
			}
			return n.Leaving || !p.observed.Up(n.ID) || (r != nil && r.Role != Observer)
		})
		slices.SortStableFunc(candidates, func(a, b Node) int { return cmp.Compare(load[a.ID], load[b.ID]) })
		for _, node := range candidates[:max(0, min(want, len(candidates)))] {
			if observer := g.On(node.ID); observer != nil {
				observer.Role = Voter
			} else {
				p.addReplica(g, node.ID, Voter)
			}
			load[node.ID]++
		}
	}
}

// forgetDeparted drops the leaving replicas whose removal is committed, which lets their
// nodes delete them, and then the leaving nodes that have none left.
func (p *planner) forgetDeparted() {
	holds := map[peer.NodeID]bool{}
	for g := range p.Groups() {
		// A leader that acts on an older state might be about to add the replica.
		leader, found := p.observed.LeaderOf(g)
		sure := found && leader.Seats != nil && p.observed.Reports[leader.Node].Version == p.current
		g.Replicas = slices.DeleteFunc(g.Replicas, func(r Replica) bool {
			_, seated := leader.Seat(r.Member)
			gone := sure && r.Role == Leaving && !seated
			holds[r.Node] = holds[r.Node] || !gone
			return gone
		})
	}
	p.Nodes = slices.DeleteFunc(p.Nodes, func(n Node) bool { return n.Leaving && !holds[n.ID] })
}
