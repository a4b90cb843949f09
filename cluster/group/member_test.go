package group

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestConvergeReplacesEveryMemberTheLeaderIncluded(t *testing.T) {
	f := newFleet(t, 1, 3)
	founder, _ := f.settled()
	f.write(founder, 40, 1<<10)
	require.NoError(t, founder.Snapshot())
	require.NoError(t, founder.store.Compact())

	heirs := f.nodes[1:]
	eventually(t, "the founder to step down", func() bool {
		_ = founder.Converge(t.Context(), voting(heirs...), 100) // What counts is where it ends.
		_, leading := founder.Leading()
		return !leading
	})
	leader, _ := f.leader(heirs...)
	f.converge(leader, voting(heirs...)...)
	f.stop(founder)
	want := f.write(leader, 1, 0)
	require.Len(t, want, 41)
	f.requireItems(want, heirs...)
}

func TestConvergePromotesOnlyWhoHasCaughtUpAndRemovesOnlyThen(t *testing.T) {
	f := newFleet(t, 3, 1)
	leader, followers := f.settled()
	spare := f.nodes[3]
	f.write(leader, 2*caughtUpEntries, 0)
	eventually(t, "a link", func() bool { return leader.network.Reachable(spare.member.Node) })
	wanted := voting(leader, followers[0], spare)

	spare.machine.mu.Lock()
	for range 4 {
		assert.NoError(t, leader.Converge(t.Context(), wanted, 100))
	}
	spare.machine.mu.Unlock()
	require.ElementsMatch(t, append(voting(f.nodes[:3]...), Seat{Member: spare.member}), leader.seats())
	f.converge(leader, wanted...)
}

func TestConvergeNeverDropsTheMajority(t *testing.T) {
	f := newFleet(t, 3, 0)
	leader, followers := f.settled()
	f.stop(followers[0])
	eventually(t, "the link to drop", func() bool { return !leader.network.Reachable(followers[0].member.Node) })
	require.NoError(t, leader.Converge(t.Context(), voting(leader, followers[0]), 100))
	require.Len(t, leader.seats(), 3)

	require.NoError(t, leader.Converge(t.Context(), voting(leader), 1))
	require.Len(t, leader.seats(), 3, "members newer than the wish are left alone")
	f.converge(leader, voting(leader, followers[1])...)
	f.write(leader, 1, 0)
}
