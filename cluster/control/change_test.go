package control_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/client/api"
	"github.com/flotilla-kv/flotilla/cluster/control"
	"github.com/flotilla-kv/flotilla/cluster/peer"
	"github.com/flotilla-kv/flotilla/fsm"
	"github.com/flotilla-kv/flotilla/slots"
)

func reshard(to *uint32, rs ...slots.Range) api.Change {
	return api.Change{Reshard: &api.Reshard{Slots: rs, To: to}}
}

func failover(shard uint32, to string) api.Change {
	return api.Change{Failover: &api.Failover{Shard: shard, To: to}}
}

func rebalance(shards int) api.Change { return api.Change{Rebalance: &api.Rebalance{Shards: shards}} }
func remove(node string) api.Change   { return api.Change{RemoveNode: &api.RemoveNode{Node: node}} }
func cancel(job uint64) api.Change    { return api.Change{Cancel: &api.Cancel{Job: job}} }
func shardID(id uint32) *uint32       { return &id }

func (s *sim) lastJob() api.Job {
	jobs := s.state.JobViews(s.observe())
	return jobs[len(jobs)-1]
}

func (s *sim) finish() { s.until(func() bool { return !s.state.Busy() }) }

func TestRefusalsSayWhy(t *testing.T) {
	down := func(nodes ...int) func(*sim) {
		return func(s *sim) {
			for _, i := range nodes {
				s.kill(s.order[i])
			}
			s.advance()
		}
	}
	after := func(change api.Change) func(*sim) { return func(s *sim) { s.must(change) } }
	one := slots.Range{0, 0}
	for _, c := range []struct {
		nodes, shards int
		prepare       func(*sim)
		change        api.Change
		want          string
	}{
		{3, 3, nil, api.Change{}, "exactly one of"},
		{3, 3, nil, api.Change{Cancel: &api.Cancel{}, Rebalance: &api.Rebalance{}}, "exactly one of"},
		{3, 3, nil, reshard(nil), "no slots were given"},
		{3, 3, nil, reshard(nil, slots.Range{0, 16384}), "slots go from 0 to 16383"},
		{3, 3, nil, reshard(nil, slots.Range{9, 1}), "lower slot first"},
		{3, 3, nil, reshard(shardID(7), one), "there is no shard 7"},
		{3, control.MaxShards, nil, reshard(nil, one), "1024 shards, which is the limit"},
		{3, 3, down(0, 1, 2), reshard(nil, one), "can hold a new shard"},
		{3, 3, after(rebalance(4)), reshard(nil, one), "job 1 (rebalance to 4 shards) is still running"},
		{3, 3, after(reshard(nil, one)), rebalance(0), "`flotilla cluster cancel 1`"},
		{3, 3, nil, rebalance(-1), "from 1 to 1024 shards"},
		{3, 3, nil, rebalance(1025), "from 1 to 1024 shards"},
		{3, 3, nil, remove(""), `there is no node ""`},
		{3, 3, nil, remove("host9:6379"), `there is no node "host9:6379"`},
		{3, 3, nil, remove("n0"), `"n0" names 3 nodes`},
		{1, 3, nil, remove("n0"), "the last node"},
		{2, 3, after(remove("n000")), remove("n001"), "the last node"},
		{3, 3, after(remove("n000")), remove("n000"), "job 1 (remove node host0:6379) is still running"},
		{3, 3, down(1), remove("n000"), "would have no majority, with 1 of 2 copies up"},
		{6, 2, down(3, 4), remove("n003"), "shard 1 has lost its majority"},
		{3, 3, nil, failover(3, ""), "there is no shard 3"},
		{3, 3, nil, failover(0, "x"), `there is no node "x"`},
		{1, 3, nil, failover(0, ""), "no other copy"},
		{4, 1, nil, failover(0, "n003"), "has no copy of shard 0"},
		{3, 3, down(1), failover(0, "n001"), "host1:6379 is down"},
		{3, 3, down(0, 1), failover(0, ""), "has no leader"},
		{3, 3, after(remove("n001")), failover(0, "n001"), "giving up its copy"},
		{3, 3, nil, cancel(1), "there is no job 1"},
		{3, 3, func(s *sim) { s.must(rebalance(2)); s.finish() }, cancel(1), "job 1 has ended already"},
		{4, 1, func(s *sim) { s.must(remove("n003")); s.run(1); s.until(s.cutOff("n003")) }, cancel(1), "too late"},
	} {
		t.Run(c.want, func(t *testing.T) {
			s := newSim(t, 1, c.nodes, c.shards, 3)
			if c.prepare != nil {
				c.prepare(s)
			}
			before := s.state
			_, err := s.submit(c.change)
			assert.ErrorContains(t, err, c.want)
			assert.Same(t, before, s.state)
		})
	}
}

func (s *sim) cutOff(node peer.NodeID) func() bool {
	return func() bool { return s.state.Control.On(node).Role == control.Leaving }
}

func TestDryRunsSayWhatWouldHappen(t *testing.T) {
	for _, c := range []struct {
		nodes  int
		change api.Change
		want   []string
	}{
		{3, reshard(shardID(0), slots.Range{0, 99}), []string{}},
		{3, rebalance(0), []string{}},
		{3, failover(0, "n000"), []string{}},
		{3, reshard(nil, slots.Range{8000, 16383}), []string{
			"Add shard 2, with 3 copies on host2:6379, host0:6379, host1:6379.",
			"Move 192 slots (8000-8191; about 1920 keys) from shard 0 to shard 2.",
			"Move 8192 slots (8192-16383; about 81920 keys) from shard 1 to shard 2.",
			"Keep shard 1, with no slots, until a rebalance fills or retires it.",
		}},
		{3, rebalance(1), []string{
			"Move 8192 slots (8192-16383; about 81920 keys) from shard 1 to shard 0.",
			"Retire shard 1, and drop its 3 copies.",
			"Even out the leaders.",
		}},
		{3, remove("host1:6379"), []string{
			"Hand over the 1 shard that host1:6379 leads.",
			"Drop the copy of the control group on host1:6379.",
			"Drop the copy of shard 0 on host1:6379.",
			"Drop the copy of shard 1 on host1:6379.",
			"Leave 2 shards with fewer copies, 2 instead of 3, until a node joins.",
			"Forget node host1:6379 (n001), which cannot join again with its data folder.",
		}},
		{7, remove("n005"), []string{
			"Copy shard 1 to host6:6379, then drop its copy on host5:6379.",
			"Forget node host5:6379 (n005), which cannot join again with its data folder.",
		}},
	} {
		s := newSim(t, 1, c.nodes, 2, 3)
		before := s.state
		c.change.DryRun = true
		assert.Equal(t, api.Plan{Steps: c.want}, s.must(c.change))
		assert.Same(t, before, s.state)
	}
}

func TestRebalanceMovesTheFewestSlotsInWholeRanges(t *testing.T) {
	s := newSim(t, 1, 6, 3, 3)
	for _, c := range []struct{ shards, moved, ranges int }{{6, 8191, 6}, {2, 10922, 4}, {1, 8192, 1}, {16, 15360, 16}} {
		s.must(rebalance(c.shards))
		s.finish()
		s.checkEven()
		ranges := 0
		for _, shard := range s.state.Shards {
			ranges += len(shard.Slots)
		}
		assert.Len(t, s.state.Shards, c.shards)
		assert.Equal(t, c.moved, s.lastJob().SlotsMoved)
		assert.LessOrEqual(t, ranges, c.ranges)
	}
}

func TestEmptiedShardStaysUntilARebalance(t *testing.T) {
	s := newSim(t, 1, 3, 3, 3)
	s.must(reshard(shardID(1), s.state.Shards[0].Slots...))
	s.settle()
	require.Empty(t, s.state.Shard(0).Slots)
	s.must(rebalance(2))
	s.finish()
	assert.Nil(t, s.state.Shard(0))
}

func TestJobShowsItsProgress(t *testing.T) {
	s := newSim(t, 1, 3, 2, 3)
	assert.Equal(t, []api.Job{}, s.state.JobViews(s.observe()))
	s.paused = true
	id := s.must(reshard(nil, slots.Range{8092, 8391})).Job
	assert.Equal(t, "shard 2 to elect a leader", s.lastJob().Waiting)

	s.run(5)
	want := api.Job{
		ID: id, Summary: "reshard 8092-8391 to shard 2", State: api.JobRunning, Started: s.lastJob().Started, Slots: 300,
		Progress: api.Progress{Keys: 500, Bytes: 50_000, TotalKeys: 3000, TotalBytes: 300_000},
	}
	assert.Equal(t, want, s.lastJob())
	s.groups[0].move.Error = "the disk is full"
	assert.Contains(t, s.lastJob().Waiting, "the disk is full")

	s.paused = false
	s.finish()
	want.State, want.Keys, want.Bytes, want.SlotsMoved = api.JobDone, 3000, 300_000, 300
	assert.Equal(t, want, s.lastJob())
}

func TestCancelRollsBackWhatIsNotReleased(t *testing.T) {
	for phase, shards := range map[fsm.Phase]int{fsm.Exporting: 2, fsm.Released: 3} {
		s := newSim(t, 1, 3, 2, 3)
		id := s.must(reshard(nil, slots.Range{8092, 8391})).Job
		s.until(func() bool { return s.groups[0].move.Phase == phase })
		assert.Equal(t, id, s.must(cancel(id)).Job)
		s.finish()
		assert.Equal(t, api.JobCancelled, s.lastJob().State)
		assert.Equal(t, (shards-2)*100, s.lastJob().SlotsMoved)
		assert.Len(t, s.state.Shards, shards)
		s.settle()
		s.checkEven()
	}
}

func TestMoveThatIsAbortedWithoutACancelStartsAgain(t *testing.T) {
	s := newSim(t, 1, 3, 2, 3)
	s.must(reshard(shardID(1), slots.Range{0, 9}))
	s.until(func() bool { return s.groups[0].move.Phase == fsm.Exporting })
	s.groups[0].move.Phase = fsm.Aborted
	s.finish()
	assert.Equal(t, 10, s.lastJob().SlotsMoved)
}

func TestClusterShrinksToOneNode(t *testing.T) {
	s := newSim(t, 1, 5, 6, 3)
	s.kill(s.order[0])
	for _, n := range s.order[:4] {
		s.advance()
		s.must(remove(n.Addr))
		s.finish()
		s.settle()
		s.checkEven()
	}
	assert.Equal(t, []peer.NodeID{"n000", "n001", "n002", "n003"}, s.state.Removed)
}

func TestCancelledRemovalKeepsTheNode(t *testing.T) {
	s := newSim(t, 1, 4, 24, 3)
	id := s.must(remove("n000")).Job
	assert.Equal(t, "18 copies to leave the node", s.lastJob().Waiting)
	s.run(2)
	s.must(cancel(id))
	s.settle()
	s.checkEven()
	assert.Len(t, s.state.Nodes, 4)
	assert.Empty(t, s.state.Removed)
}

func TestFailoverHoldsUntilARebalanceOrAnElection(t *testing.T) {
	for _, release := range []func(*sim){
		func(s *sim) { s.must(rebalance(0)) },
		func(s *sim) { s.handOver(s.groups[0], s.state.Shards[0].Replicas[2].Member) },
	} {
		s := newSim(t, 1, 3, 3, 3)
		assert.Zero(t, s.must(failover(0, "n001")).Job)
		s.settle()
		assert.Equal(t, s.order[1], s.leaderOf(0))
		require.NotZero(t, s.state.Shards[0].Pin)
		release(s)
		s.settle()
		assert.Zero(t, s.state.Shards[0].Pin)
		s.checkEven()
	}
}

func TestHistoryIsBounded(t *testing.T) {
	s := newSim(t, 1, 4, 2, 3)
	for slot := range uint16(40) {
		s.must(reshard(shardID(1), slots.Range{slot, slot}))
		s.finish()
	}
	require.Len(t, s.state.Jobs, 32)
	assert.EqualValues(t, 9, s.state.Jobs[0].ID)

	for i := range 1000 {
		s.state.Removed = append(s.state.Removed, peer.NodeID(fmt.Sprint("old", i)))
	}
	s.must(remove("n003"))
	s.finish()
	require.Len(t, s.state.Removed, 1000)
	assert.Equal(t, []peer.NodeID{"old1", "n003"}, []peer.NodeID{s.state.Removed[0], s.state.Removed[999]})

	decoded, err := control.Decode(s.state.Encode())
	require.NoError(t, err)
	assert.Equal(t, s.state, decoded)
}
