package control_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/cluster/control"
	"github.com/flotilla-kv/flotilla/cluster/peer"
)

func (s *sim) leaderOf(shard uint32) *simNode { return s.nodes[s.groups[shard].leader.Node] }

func (s *sim) copiesOn(n *simNode) (copies int) {
	for _, shard := range s.state.Shards {
		if shard.On(n.ID) != nil {
			copies++
		}
	}
	return copies
}

func TestFoundedClusterIsEvenAlready(t *testing.T) {
	for _, zones := range zoneSets[1:] {
		for nodes := 1; nodes <= 12; nodes++ {
			for _, shards := range []int{1, 3, 7, 48} {
				t.Run(fmt.Sprint(zones, nodes, shards), func(t *testing.T) { newSim(t, 1, nodes, shards, 3, zones...).checkEven() })
			}
		}
	}
}

func TestJoiningNodesTakeTheirShareAndNothingElseMoves(t *testing.T) {
	for _, c := range []struct{ nodes, joiners, shards, added int }{
		{1, 2, 12, 24}, {3, 1, 48, 36}, {3, 3, 48, 72}, {10, 2, 40, 20}, {1, 5, 12, 30},
	} {
		s := newSim(t, 1, c.nodes, c.shards, 3)
		first := s.state.NextReplica + uint64(c.joiners)
		for range c.joiners {
			s.join("")
		}
		s.settle()
		s.checkEven()
		assert.EqualValues(t, c.added, s.state.NextReplica-first, "%+v", c)
	}
}

func TestNewZoneGetsACopyOfEveryGroup(t *testing.T) {
	s := newSim(t, 1, 6, 8, 3, "a", "b")
	n := s.join("c")
	s.settle()
	s.checkEven()
	assert.Equal(t, 8, s.copiesOn(n))
	assert.Equal(t, control.Voter, s.state.Control.On(n.ID).Role)
}

func TestBriefOutageMovesNoCopy(t *testing.T) {
	s := newSim(t, 1, 7, 20, 3, "a", "b", "c")
	before := s.state
	for _, n := range s.order {
		s.kill(n)
		s.run(replaceTicks - 1)
		n.dead = false
		s.settle()
	}
	assert.Same(t, before, s.state)
	s.checkEven()
}

func TestDeadFoundersAreReplacedAndMayReturnEmpty(t *testing.T) {
	s := newSim(t, 1, 3, 6, 3)
	s.join("")
	s.join("")
	for _, n := range s.order[:2] {
		s.kill(n)
		s.run(replaceTicks)
		s.settle()
		s.checkEven()
	}
	require.Len(t, s.state.Nodes, 3)
	assert.Empty(t, s.state.Removed)

	s.order[0].dead = false
	s.settle()
	s.checkEven()
	assert.Len(t, s.state.Nodes, 4)
}

func TestDeadNodeKeepsItsCopiesIfThereIsNoSpare(t *testing.T) {
	s := newSim(t, 1, 3, 6, 3)
	before := s.state
	s.kill(s.order[0])
	s.run(3 * replaceTicks)
	assert.Same(t, before, s.state)
}

func TestOnlyCopyIsKeptForItsDeadNode(t *testing.T) {
	s := newSim(t, 1, 5, 5, 1)
	s.kill(s.order[4])
	s.run(3 * replaceTicks)
	assert.Equal(t, 1, s.copiesOn(s.order[4]))
	s.order[4].dead = false
	s.settle()
	s.checkEven()
}

func TestMinorityDoesNotReplaceTheMajority(t *testing.T) {
	s := newSim(t, 1, 9, 1, 3)
	before := s.state
	for _, n := range append(s.order[4:], s.order[0]) {
		s.kill(n)
	}
	s.run(3 * replaceTicks)
	require.NotNil(t, s.groups[controlID].leader)
	assert.Same(t, before, s.state)
}

func TestNewNodeAtAMembersAddressReplacesItAtOnce(t *testing.T) {
	s := newSim(t, 1, 3, 6, 3)
	s.kill(s.order[1])
	heir := s.newNode("")
	heir.Addr = s.order[1].Addr
	s.admit(heir)
	s.run(replaceTicks / 2)
	s.checkEven()
}

func TestGroupKeepsItsCopiesWhenAJoiningNodeDies(t *testing.T) {
	s := newSim(t, 1, 3, 8, 3)
	shards := s.state.Shards
	n := s.join("")
	s.step()
	require.Positive(t, s.copiesOn(n))
	s.kill(n)
	s.run(replaceTicks)
	s.settle()
	s.checkEven()
	assert.Equal(t, shards, s.state.Shards)
}

func TestLeavingCopyStaysIfTheMajorityComesToRestOnIt(t *testing.T) {
	s := newSim(t, 1, 5, 1, 2)
	old := s.leaderOf(0)
	s.must(remove(old.Addr))
	s.until(func() bool { return s.state.Shards[0].On(old.ID).Role == control.Leaving })
	heir := s.nodes[s.state.Shards[0].Replicas[2].Node]
	s.kill(heir)
	s.run(2 * replaceTicks)
	s.settle()
	s.checkEven()
	assert.Equal(t, []peer.NodeID{old.ID}, s.state.Removed)
}

func TestAddressesAndZonesAreFollowed(t *testing.T) {
	s := newSim(t, 1, 3, 3, 3)
	for i, n := range s.order {
		n.Addr, n.Zone = fmt.Sprintf("host%d:6379", (i+1)%3), fmt.Sprint("zone", i)
	}
	s.step()
	for i, n := range s.order {
		assert.Equal(t, n.Node, s.state.Nodes[i])
	}
}
