package control_test

import (
	"maps"
	"slices"

	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/cluster/control"
	"github.com/flotilla-kv/flotilla/cluster/group"
	"github.com/flotilla-kv/flotilla/cluster/peer"
	"github.com/flotilla-kv/flotilla/slots"
)

// holds is require.True for the checks that run millions of times.
func (s *sim) holds(ok bool, id uint32, promise string) {
	if !ok {
		require.FailNow(s.t, promise, "tick %d, group %d: %+v\nis meant to be %+v", s.now, id, s.groups[id], groupIn(s.state, id))
	}
}

func (s *sim) wanted(id uint32) int {
	if id == controlID {
		return max(s.state.Copies, 3)
	}
	return s.state.Copies
}

// checkPlan checks what must be true of every plan.
func (s *sim) checkPlan(plan control.Plan, o *control.Observed) {
	next := plan.Next
	if next == nil {
		next = s.state
	}
	moving, sources := map[uint32]bool{}, map[uint32]bool{}
	for _, move := range next.RunningMoves() {
		s.holds(!moving[move.From] && !moving[move.To], move.From, "a shard is in one move at a time")
		moving[move.From], moving[move.To], sources[move.From] = true, true, true
	}
	for _, h := range plan.Handovers {
		s.holds(!sources[h.Shard], h.Shard, "a move's source keeps its leader")
		s.holds(next.Shard(h.Shard).Pin.Node != h.From, h.Shard, "a pinned leader stays")
	}
	if plan.Next == nil {
		return
	}
	require.Equal(s.t, s.state.Version+1, next.Version)
	s.checkSlots(next)
	joining := map[peer.NodeID]int{}
	for _, id := range groupIDs(s.state) {
		after := groupIn(next, id)
		if after == nil {
			s.holds(len(s.groups[id].owned) == 0, id, "a shard that is removed owns nothing")
			continue
		}
		if before := groupIn(s.state, id); !slices.Equal(before.Replicas, after.Replicas) {
			s.checkChange(id, before, after, o)
		}
		changes := 0
		for _, r := range after.Replicas {
			if r.Joining {
				joining[r.Node]++
				s.holds(joining[r.Node] <= 4, id, "a node takes a few copies at a time")
			}
			if r.Joining || (r.Role == control.Leaving && id != controlID) {
				changes++
			}
		}
		s.holds(changes <= 1, id, "a group makes one change at a time")
	}
}

func (s *sim) checkChange(id uint32, before, after *control.Group, o *control.Observed) {
	g := s.groups[id]
	_, led := o.LeaderOf(before)
	s.holds(led, id, "only a group with a leader is changed")
	voters := 0
	for _, seat := range g.seats {
		if seat.Voter {
			voters++
		}
	}
	for _, r := range before.Replicas {
		now, seat := after.On(r.Node), g.seat(r.Member)
		if seat == nil || !seat.Voter {
			continue
		}
		s.holds(now != nil && now.Member == r.Member, id, "a replica that votes is not deleted")
		if r.Role == control.Voter && now.Role != control.Voter && !r.Joining {
			s.holds(g.majority(r.Number, func(m group.Member) bool { return o.Up(m.Node) }), id, "a live majority is left")
			s.holds(voters > s.wanted(id) || s.state.Node(r.Node).Leaving, id, "a copy is added before one is removed")
		}
	}
}

func (s *sim) checkSlots(state *control.State) {
	all, total := &slots.Set{}, 0
	for i := range state.Shards {
		all.Add(state.Shards[i].Slots...)
		total += state.Shards[i].Slots.Len()
	}
	require.Equal(s.t, slots.Count, total)
	require.Equal(s.t, slots.Ranges{{0, slots.Count - 1}}, all.Ranges())
}

// loads returns how many copies each member holds, and how many shards it leads.
func (s *sim) loads() (copies, leads map[peer.NodeID]int) {
	copies, leads = map[peer.NodeID]int{}, map[peer.NodeID]int{}
	for _, node := range s.state.Nodes {
		copies[node.ID], leads[node.ID] = 0, 0
	}
	for _, shard := range s.state.Shards {
		leads[s.groups[shard.ID].leader.Node]++
		for _, r := range shard.Replicas {
			copies[r.Node]++
		}
	}
	return copies, leads
}

func gap(load map[peer.NodeID]int) int {
	values := slices.Collect(maps.Values(load))
	return slices.Max(values) - slices.Min(values)
}

// checkEven checks a cluster that has settled with all its members up.
func (s *sim) checkEven() {
	s.t.Helper()
	require.False(s.t, s.state.Busy())
	require.Equal(s.t, control.Plan{}, control.MakePlan(s.state, s.observe()))
	require.Len(s.t, s.state.Control.Replicas, len(s.state.Nodes))
	s.checkSlots(s.state)
	zones := map[string]int{}
	for _, node := range s.state.Nodes {
		require.False(s.t, node.Leaving || s.nodes[node.ID].dead, "node %s is still a member", node.ID)
		zones[node.Zone]++
	}
	copies, leads := s.loads()
	for _, id := range groupIDs(s.state) {
		require.ElementsMatch(s.t, groupIn(s.state, id).Seats(), s.groups[id].seats)
		s.checkPlacement(id, copies, leads)
	}
	if sizes := slices.Collect(maps.Values(zones)); len(zones) == 1 || (zones[""] == 0 && slices.Min(sizes) == slices.Max(sizes)) {
		require.LessOrEqual(s.t, gap(copies), 1, "copies: %v", copies)
	}
	if gap(copies) <= 1 {
		require.LessOrEqual(s.t, gap(leads), 1, "leaders: %v", leads)
	}
}

// checkPlacement checks that a group has all its copies, and that no single step would spread
// its zones, the copies or the leaders better.
func (s *sim) checkPlacement(id uint32, copies, leads map[peer.NodeID]int) {
	g, inZone := s.groups[id], map[string]int{}
	var voters []peer.NodeID
	for _, seat := range g.seats {
		if seat.Voter {
			voters = append(voters, seat.Node)
			inZone[s.nodes[seat.Node].Zone]++
			s.holds(id == controlID || leads[g.leader.Node] < leads[seat.Node]+2, id, "leaders are even")
		}
	}
	s.holds(len(voters) == min(s.wanted(id), len(s.state.Nodes)), id, "a group has all its copies")
	s.holds(id == controlID || slices.Equal(g.owned, s.state.Shard(id).Slots), id, "a shard owns the slots that it is said to")
	delete(inZone, "")
	for _, from := range voters {
		zone := s.nodes[from].Zone
		company := max(inZone[zone]-1, 0)
		for _, to := range s.state.Nodes {
			if !slices.Contains(voters, to.ID) {
				s.holds(inZone[to.Zone] >= company, id, "zones are spread")
				allowed := id != controlID && (to.Zone == zone || inZone[to.Zone] == company)
				s.holds(!allowed || copies[from] < copies[to.ID]+2, id, "copies are even")
			}
		}
	}
}
