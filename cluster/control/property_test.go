package control_test

import (
	"flag"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/client/api"
	"github.com/flotilla-kv/flotilla/cluster/control"
	"github.com/flotilla-kv/flotilla/cluster/group"
	"github.com/flotilla-kv/flotilla/slots"
)

var seeds = flag.Uint64("seeds", 100, "how many small clusters the planner's property test simulates")

var zoneSets = [][]string{{""}, {""}, {"a"}, {"a", "b"}, {"a", "b", "c"}, {"a", "a", "b", "c", "d"}, {"a", "b", ""}}

// A storm is a sim with what may happen to it.
type storm struct {
	*sim
	zones     []string
	maxShards int
}

func TestPlannerConvergesAndNeverEndangersAMajority(t *testing.T) {
	for seed := range *seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			zones, copies := zoneSets[seed%7], []int{3, 1, 3, 2, 5}[seed%5]
			s := storm{newSim(t, seed, 1+int(seed%11), 1+int(seed%23), copies, zones...), zones, 24}
			s.weather(300, 0.15)
		})
	}
}

func TestPlannerConvergesAtFullSize(t *testing.T) {
	for i, zones := range [][]string{{""}, {"a", "a", "b", "c", "d"}} {
		t.Run(fmt.Sprint(zones), func(t *testing.T) {
			t.Parallel()
			s := storm{newSim(t, uint64(i), 260, 900, 3, zones...), zones, 1000}
			for range 40 {
				s.join(s.anyZone())
			}
			s.must(rebalance(1000))
			s.weather(40, 0.8)
			require.Greater(t, len(s.state.Nodes), 290)
		})
	}
}

// weather has things happen at random, ends what troubles it can, and checks the outcome.
func (s storm) weather(ticks int, chance float64) {
	s.lag = 0.25
	for range ticks {
		if s.rng.Float64() < chance {
			s.strike()
		}
		s.step()
		require.True(s.t, s.survives(), "a group has lost its majority for good at tick %d", s.now)
		require.NotNil(s.t, s.state.JobViews(s.last))
	}
	for _, n := range s.order {
		if n.dead = n.forGood; n.dead && s.state.Node(n.ID) != nil {
			s.join(n.Zone)
			n.diedAt -= replaceTicks
		}
	}
	s.settle()
	// A group with too few copies takes a new node as one more, and keeps the dead one too.
	for slices.ContainsFunc(s.state.Nodes, func(n control.Node) bool { return s.nodes[n.ID].dead }) && len(s.state.Nodes) <= s.wanted(controlID) {
		s.join(s.anyZone())
		s.settle()
	}
	require.False(s.t, s.state.Busy(), "%+v", s.state.JobViews(s.observe()))
	s.must(rebalance(0))
	s.until(func() bool { return !s.state.Busy() })
	s.settle()
	s.checkEven()
	for _, shard := range s.state.Shards {
		require.InDelta(s.t, float64(slots.Count)/float64(len(s.state.Shards)), shard.Slots.Len(), 0.9999)
	}
}

// survives reports whether every group has a majority of nodes that are up or will return.
func (s storm) survives() bool {
	for _, g := range s.groups {
		if !g.majority(0, func(m group.Member) bool { return !s.nodes[m.Node].forGood }) {
			return false
		}
	}
	return true
}

func (s storm) anyZone() string { return s.zones[s.rng.IntN(len(s.zones))] }

func (s storm) strike() {
	n := s.nodes[s.state.Nodes[s.rng.IntN(len(s.state.Nodes))].ID]
	switch s.rng.IntN(12) {
	case 0:
		s.join(s.anyZone())
	case 1:
		s.kill(n)
	case 2, 3:
		if i := slices.IndexFunc(s.order, func(n *simNode) bool { return n.dead && !n.forGood }); i >= 0 {
			s.order[i].dead = false
		}
	case 4:
		s.destroy(n)
	case 5:
		n.Zone, n.Addr = s.anyZone(), fmt.Sprintf("%s-%d:6379", n.ID, s.now)
	default:
		if s.groups[controlID].leader != nil {
			s.operate(n)
		}
	}
}

// destroy kills a node for good if every group can bear it, and may start another in its place.
func (s storm) destroy(n *simNode) {
	if n.forGood {
		return
	}
	if n.forGood = true; !s.survives() {
		n.forGood = false
		return
	}
	s.kill(n)
	if s.rng.IntN(2) == 0 {
		heir := s.newNode(n.Zone)
		heir.Addr = s.state.Node(n.ID).Addr
		s.admit(heir)
	}
}

// operate submits a change, which may well be refused.
func (s storm) operate(n *simNode) {
	shard := s.state.Shards[s.rng.IntN(len(s.state.Shards))].ID
	first := uint16(s.rng.IntN(slots.Count))
	some := slots.Range{first, min(first+uint16(s.rng.IntN(slots.Count/s.maxShards*8)), slots.Count-1)}
	changes := []api.Change{
		reshard(&shard, some), reshard(nil, some), rebalance(s.maxShards - s.rng.IntN(24)),
		remove(string(n.ID)), failover(shard, ""), cancel(s.state.NextJob - 1),
	}
	before, stored := s.state, s.state.Encode()
	_, _ = s.submit(changes[s.rng.IntN(len(changes))])
	require.Equal(s.t, control.MakePlan(before, s.observe()), control.MakePlan(before, s.observe()))
	require.Equal(s.t, stored, before.Encode(), "a state that was shared has changed")
}

func BenchmarkMakePlanAtFullSize(b *testing.B) {
	for _, zones := range [][]string{{""}, {"a", "b"}, {"a", "a", "b", "c"}} {
		b.Run(fmt.Sprint(zones), func(b *testing.B) {
			s := newSim(b, 1, 300, 1000, 3, zones...)
			observed := s.observe()
			for b.Loop() {
				control.MakePlan(s.state, observed)
			}
		})
	}
}
