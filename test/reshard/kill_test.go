package reshard

import (
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/client/api"
	"github.com/flotilla-kv/flotilla/test/harness"
	"github.com/flotilla-kv/flotilla/test/linear"
)

// steps are the failpoints of a move, in order.
var steps = []string{"export", "stage", "load", "copy", "replay", "freeze", "frozen", "release", "accept", "accepted"}

// A shuttle moves one busy slot to and fro between the first two shards.
type shuttle struct {
	*fleet
	tag     string
	ends    [2]uint32 // The slot's shard, and the other.
	data    sample
	members []string
	ledger  *ledger
	traffic *linear.Traffic
}

func startShuttle(t *testing.T) *shuttle {
	// Small snapshots have nodes restart from states that are in the middle of a move.
	f := start(t, harness.Config{Failpoints: true, Args: []string{"--snapshot-bytes", "65536"}})
	shards := f.status().Shards
	s := &shuttle{fleet: f, tag: harness.TagIn(shards[0]), ends: [2]uint32{shards[0].ID, shards[1].ID}}
	s.data = sample{tags: []string{s.tag, harness.TagIn(shards[1])}, perTag: 200, size: 1000}.write(f)
	for i := range 20000 { // Enough to go in several batches.
		s.members = append(s.members, "a member of a large list, number "+strconv.Itoa(i))
	}
	f.do(append([]string{"RPUSH", s.tag + "large"}, s.members...)...)
	s.ledger, s.traffic = f.startLedger(s.tag+"ledger"), f.startTraffic(s.data.tags...)
	return s
}

// move moves the slot, calls kill at a step, and requires that the move finishes without the dead.
func (s *shuttle) move(step string, kill func(source *harness.Node)) {
	s.awaitMore(s.ledger.acked.Load, 10)
	failpoint := harness.Must(s.Arm(step))(s.t)
	job := s.startMove(slotOf(s.tag), s.ends[1])
	kill(harness.Must(failpoint.Reached())(s.t))
	killed := time.Now()
	require.NoError(s.t, failpoint.Disarm())
	s.awaitJob(job, api.JobDone)
	s.t.Logf("%s: done %v after the kill", step, since(killed))
	s.awaitMore(s.ledger.acked.Load, 10)

	require.NoError(s.t, s.StartAll())
	s.connect(s.Addrs()...) // The old connections died with their nodes.
	require.Equal(s.t, s.ends[1], shardOf(s.status(), s.tag).ID)
	s.ends[0], s.ends[1] = s.ends[1], s.ends[0]
	s.check()
	s.data.verify(s.fleet)
	require.True(s.t, slices.Equal(s.members, texts(s.do("LRANGE", s.tag+"large", "0", "-1"))), "the large list has changed")
}

func (s *shuttle) finish() {
	s.ledger.verify(s.fleet)
	keys := map[string]bool{}
	for _, op := range s.requireLinearizable(s.traffic) {
		keys[op.Key] = true
	}
	want := s.data.len() + 2 // And the two lists.
	for key := range keys {
		want += int(s.do("EXISTS", key).Int())
	}
	assert.Equal(s.t, want, s.check(), "the number of keys in all shards")
}

// leader waits until a group has a leader that is up, and returns it.
func (s *shuttle) leader(group func(api.Status) api.Group) *harness.Node {
	status := s.awaitStatus(func(status api.Status) error { return harness.Unless(group(status).Leader != "", "there is no leader") })
	return s.node(group(status).Leader)
}

func TestMoveFinishesWhoeverIsKilledAtAnyStep(t *testing.T) {
	t.Parallel()
	for _, role := range []struct {
		name  string
		usual []string // The steps without -long.
		kill  func(s *shuttle, source *harness.Node)
	}{
		{"source", []string{"copy", "release", "accept"}, func(_ *shuttle, source *harness.Node) { source.Kill() }},
		{"target", []string{"copy", "frozen", "accept"}, func(s *shuttle, _ *harness.Node) {
			s.leader(func(status api.Status) api.Group { return status.Shards[s.ends[1]-status.Shards[0].ID].Group }).Kill()
		}},
		{"control", []string{"stage", "accepted"}, func(s *shuttle, _ *harness.Node) {
			s.leader(func(status api.Status) api.Group { return status.Control }).Kill()
		}},
		{"all", []string{"release", "accept"}, func(s *shuttle, _ *harness.Node) {
			for _, n := range s.Nodes {
				n.Kill()
			}
			for _, n := range s.Nodes {
				require.NoError(s.t, n.Start())
			}
		}},
	} {
		t.Run(role.name, func(t *testing.T) {
			t.Parallel()
			s := startShuttle(t)
			for _, step := range steps {
				if *long || slices.Contains(role.usual, step) {
					s.move(step, func(source *harness.Node) { role.kill(s, source) })
				}
			}
			s.finish()
		})
	}
}

// The source's leader wakes deposed, about to take a step of a move that another has finished.
func TestStaleMoverDoesNoHarm(t *testing.T) {
	t.Parallel()
	s := startShuttle(t)
	for _, step := range []string{"release", "copy", "freeze", "accept"}[:sized(1, 4)] {
		failpoint := harness.Must(s.Arm(step))(t)
		there := s.startMove(slotOf(s.tag), s.ends[1])
		stale := harness.Must(failpoint.Reached())(t)
		require.NoError(t, stale.Pause())
		require.NoError(t, failpoint.Disarm())
		s.awaitJob(there, api.JobDone)
		s.connect(s.Others(stale)[0].Addr)
		s.awaitJob(s.startMove(slotOf(s.tag), s.ends[0]), api.JobDone)
		require.NoError(t, stale.Resume())
		require.NoError(t, s.WaitSettled())
		s.awaitMore(s.ledger.acked.Load, 10)
		s.data.verify(s.fleet)
	}
	s.finish()
}

func TestReleasedSlotsGoToTheSuccessorOfATargetThatHangs(t *testing.T) {
	t.Parallel()
	f, tag, target := startPair(t)
	f.do("SET", tag, "moved")
	failpoint := harness.Must(f.Arm("accept"))(t)
	job := f.startMove(slotOf(tag), target.ID)
	source, hung := harness.Must(failpoint.Reached())(t), f.node(target.Leader)
	require.NoError(t, hung.Pause())
	paused := time.Now()
	require.NoError(t, failpoint.Disarm())
	f.connect(source.Addr)
	assert.Equal(t, "moved", string(f.do("GET", tag).Text))
	t.Logf("the slot was served again after %v", since(paused))
	require.NoError(t, hung.Resume())
	f.awaitJob(job, api.JobDone)
	assert.Equal(t, 1, f.check())
}

func TestFrozenSlotsThawWhileTheTargetIsDown(t *testing.T) {
	t.Parallel()
	f, tag, target := startPair(t, "--replicas", "1")
	beforeFreeze, frozen := harness.Must(f.Arm("freeze"))(t), harness.Must(f.Arm("frozen"))(t)
	job := f.startMove(slotOf(tag), target.ID)
	f.connect(harness.Must(beforeFreeze.Reached())(t).Addr)
	f.do("INCR", tag) // The target needs this write, so the slot cannot be released without it.
	require.NoError(t, beforeFreeze.Disarm())
	harness.Must(frozen.Reached())(t)
	f.node(target.Leader).Kill()
	require.NoError(t, frozen.Disarm())
	assert.EqualValues(t, 2, f.do("INCR", tag).Int())

	require.NoError(t, f.StartAll())
	f.awaitJob(job, api.JobDone)
	assert.EqualValues(t, 3, f.do("INCR", tag).Int())
	assert.Equal(t, 1, f.check())
}

func TestMoveIsHandedOverWhileTheControlGroupIsDown(t *testing.T) {
	t.Parallel()
	// Each node has a shard to itself, so two of the control group's voters can die alone.
	f := start(t, harness.Config{Nodes: 4, Shards: 4, Failpoints: true, Args: []string{"--replicas", "1"}})
	status := f.status()
	doomed := status.Control.Replicas[:2]
	ends := slices.DeleteFunc(status.Shards, func(s api.Shard) bool { return slices.Contains(doomed, s.Leader) })
	tag := harness.TagIn(ends[0])
	f.connect(ends[0].Leader)
	data := sample{tags: []string{tag}, perTag: 100, size: 100}.write(f)

	failpoint := harness.Must(f.Arm("copy"))(t)
	job := f.startMove(slotOf(tag), ends[1].ID)
	source := harness.Must(failpoint.Reached())(t)
	for _, addr := range doomed {
		f.node(addr).Kill()
	}
	require.NoError(t, failpoint.Disarm())
	f.await(func() error {
		reply, err := source.Do("GET", tag)
		return harness.Unless(containsLine(reply.Text, "MOVED", ends[1].Leader), "the source answers %q, %v", reply.Raw, err)
	})
	data.verify(f)
	f.do("SET", tag, "written while the control group was down")

	// Both must remember the handover, which the stored layout does not show.
	for _, end := range ends {
		require.NoError(t, f.node(end.Leader).Restart())
	}
	f.connect(ends[0].Leader)
	data.verify(f)

	require.NoError(t, f.StartAll())
	f.awaitJob(job, api.JobDone)
	assert.Equal(t, data.len()+1, f.check())
}
