package control

import (
	"cmp"
	"slices"

	"github.com/flotilla-kv/flotilla/cluster/peer"
)

// spreadLeaders returns handovers that even out how many shards each node leads. It moves a
// leader only if that narrows a gap of two or more, so an even cluster stays as it is.
func spreadLeaders(state *State, observed *Observed) []Handover {
	led := map[peer.NodeID][]*seating{}
	var all []*seating
	for i := range state.Shards {
		shard := &state.Shards[i]
		leader, found := observed.LeaderOf(&shard.Group)
		if !found {
			continue
		}
		s := &seating{shard: shard.ID, first: leader.Node, now: leader.Node}
		for _, r := range shard.Replicas {
			if seat, _ := leader.Seat(r.Member); r.Role == Voter && seat.Voter && seat.CaughtUp && observed.Up(r.Node) {
				s.able = append(s.able, r.Node)
			}
		}
		all, led[s.now] = append(all, s), append(led[s.now], s)
	}

	nodes := slices.Clone(state.Nodes)
	for shifted := true; shifted; {
		slices.SortStableFunc(nodes, func(a, b Node) int { return cmp.Compare(len(led[b.ID]), len(led[a.ID])) })
		shifted = slices.ContainsFunc(nodes, func(n Node) bool { return shiftLeader(led, n.ID) })
	}

	var handovers []Handover
	for _, s := range all {
		if s.now != s.first {
			handovers = append(handovers, Handover{Shard: s.shard, From: s.first, To: s.now})
		}
	}
	return handovers
}

// A seating is a shard's leader, before and during planning, and who else could be.
type seating struct {
	shard      uint32
	first, now peer.NodeID
	able       []peer.NodeID
}

// shiftLeader looks for the shortest chain of handovers from the node busy to one that leads
// at least two shards fewer, and carries it out in led.
func shiftLeader(led map[peer.NodeID][]*seating, busy peer.NodeID) bool {
	reachedBy := map[peer.NodeID]*seating{busy: nil}
	for queue := []peer.NodeID{busy}; len(queue) > 0 && len(led[busy]) > 1; queue = queue[1:] {
		for _, s := range led[queue[0]] {
			for _, node := range s.able {
				if _, seen := reachedBy[node]; seen {
					continue
				}
				reachedBy[node], queue = s, append(queue, node)
				if len(led[node])+2 > len(led[busy]) {
					continue
				}
				for step := s; step != nil; step = reachedBy[node] {
					from := step.now
					led[from] = slices.DeleteFunc(led[from], func(other *seating) bool { return other == step })
					step.now, led[node] = node, append(led[node], step)
					node = from
				}
				return true
			}
		}
	}
	return false
}
