package group

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/cluster/peer"
	"github.com/flotilla-kv/flotilla/fsm/codec"
)

func TestDeadLeaderIsReplacedBeforeRaftWouldNotice(t *testing.T) {
	f := newFleet(t, 3, 0)
	leader, followers := f.settled()
	f.write(leader, 1, 0)
	f.stop(leader)
	start := time.Now()
	f.leader(followers...)
	require.Less(t, time.Since(start), raftTimeout*9/10)
}

func TestOneFollowerLosingItsLinkCausesNoElection(t *testing.T) {
	f := newFleet(t, 3, 0)
	leader, followers := f.settled()
	term, _ := leader.Leading()
	f.cut(leader, followers[0])
	eventually(t, "the follower to give up", followers[0].LeaderLost)
	require.Never(t, func() bool { return followers[0].raft.CurrentTerm() != term }, 3*raftTimeout, 10*time.Millisecond)
	f.heal()
	f.requireItems(f.write(leader, 1, 0), f.nodes...)
	require.True(t, leader.leads(term))
}

func TestLeaderWithAHungDiskIsReplaced(t *testing.T) {
	f := newFleet(t, 3, 0)
	leader, followers := f.settled()
	leader.log.since.Store(new(time.Now().Add(-diskTimeout)))
	f.leader(followers...)
}

func TestHandOverMovesLeadershipThereAndBack(t *testing.T) {
	f := newFleet(t, 3, 0)
	leader, followers := f.settled()
	require.ErrorIs(t, followers[0].HandOver(t.Context(), leader.member.Node), ErrNotLeader)
	require.Error(t, leader.HandOver(t.Context(), "stranger"))
	followers[1].host.Retire()
	require.Error(t, leader.HandOver(t.Context(), followers[1].member.Node))

	for _, next := range []*node{followers[0], leader} {
		f.write(leader, 1, 0)
		require.NoError(t, leader.HandOver(t.Context(), next.member.Node))
		require.ErrorIs(t, leader.propose("refused"), ErrNotLeader)
		leader, _ = f.leader(next)
	}
	f.requireItems(f.write(leader, 1, 0), f.nodes...)
}

func TestFailedHandOverLeavesTheLeaderWorking(t *testing.T) {
	f := newFleet(t, 3, 0)
	leader, followers := f.settled()
	followers[0].host.handle(peer.KindElect, func(*Group, *codec.Reader, peer.Replier) {})
	require.Error(t, leader.HandOver(t.Context(), followers[0].member.Node))
	f.requireItems(f.write(leader, 1, 0), f.nodes...)
}
