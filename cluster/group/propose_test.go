package group

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"

	"github.com/hashicorp/raft"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestDeposedLeaderLearnsThatItsEntryWasLost(t *testing.T) {
	f := newFleet(t, 3, 0)
	leader, followers := f.settled()
	f.cut(leader, followers...)
	fate := leader.proposeAside(t, "lost")
	next, _ := f.leader(followers...)
	f.heal()
	require.ErrorIs(t, <-fate, ErrNotLeader)
	require.NoError(t, next.propose("kept"))
	f.requireItems([]string{"kept"}, f.nodes...)
}

func TestDeposedLeaderLearnsThatItsEntryWasApplied(t *testing.T) {
	f := newFleet(t, 3, 0)
	leader, followers := f.settled()
	term, _ := leader.Leading()
	for _, n := range followers {
		n.onAppend(func(r *raft.AppendEntriesRequest) bool { return r.Term > term || len(r.Entries) == 0 })
	}
	fate := leader.proposeAside(t, "kept")
	eventually(t, "the entry at a follower", func() bool { return followers[0].raft.LastIndex() == leader.raft.LastIndex() })
	f.cut(leader, followers...)
	f.leader(followers...)
	require.Empty(t, fate)
	f.heal()
	require.NoError(t, <-fate)
	f.requireItems([]string{"kept"}, f.nodes...)
}

func TestLeaderThatStaysCutOffDoesNotKnow(t *testing.T) {
	f := newFleet(t, 3, 0)
	leader, followers := f.settled()
	f.cut(leader, followers...)
	require.ErrorIs(t, leader.propose("a"), ErrUnknown)
	require.ErrorIs(t, leader.propose("b"), ErrNotLeader)
}

func TestCloseEndsAProposalInFlight(t *testing.T) {
	f := newFleet(t, 3, 0)
	leader, followers := f.settled()
	f.cut(leader, followers...)
	fate := leader.proposeAside(t, "a")
	f.stop(leader)
	require.ErrorIs(t, <-fate, ErrUnknown)
	require.ErrorIs(t, leader.propose("b"), ErrNotLeader)
}

func TestEntryMeantForAnotherTermIsSkipped(t *testing.T) {
	f := newFleet(t, 3, 0)
	leader, _ := f.settled()
	term, _ := leader.Leading()
	require.ErrorIs(t, leader.Propose(term-1, append(NewEntry(0), "refused"...)), ErrNotLeader)
	require.NoError(t, leader.raft.Apply(entryFor(term-1, "late"), 0).Error())
	require.NoError(t, leader.propose("kept"))
	f.requireItems([]string{"kept"}, f.nodes...)
}

func TestFatesAndReadsAreTrueThroughPartitionsAndHandovers(t *testing.T) {
	f := newFleet(t, 3, 0)
	var mu sync.Mutex
	var applied, refused []string
	var clients sync.WaitGroup
	done := make(chan struct{})
	stop := sync.OnceFunc(func() { close(done); clients.Wait() })
	defer stop()
	acknowledged := func() []string {
		mu.Lock()
		defer mu.Unlock()
		return applied
	}
	for _, n := range f.nodes {
		repeat(&clients, done, func(i int) {
			item := fmt.Sprint(n.member.Number, "/", i)
			err := n.propose(item)
			mu.Lock()
			defer mu.Unlock()
			if err == nil {
				applied = append(applied, item)
			} else if errors.Is(err, ErrNotLeader) {
				refused = append(refused, item)
			}
		})
		repeat(&clients, done, func(int) {
			before := acknowledged()
			if _, err := n.Confirm(); err == nil && len(before) > 0 {
				items, _ := n.machine.state()
				assert.True(t, slices.Contains(items, before[len(before)-1]), "a stale read")
			}
		})
	}

	rng := rand.New(rand.NewPCG(1, 0))
	for range 12 {
		count := len(acknowledged())
		eventually(t, "writes", func() bool { return len(acknowledged()) > count+10 })
		leader, rest := f.leader(f.nodes...)
		if rng.IntN(3) == 0 {
			leader.StepDown(t.Context(), func(Member) bool { return true })
			continue
		}
		f.cut(leader, rest...)
		f.leader(rest...)
		f.heal()
	}
	stop()

	leader, _ := f.leader(f.nodes...)
	items := f.write(leader, 1, 0)
	f.requireItems(items, f.nodes...)
	times := map[string]int{}
	for _, item := range items {
		times[item]++
	}
	for _, item := range applied {
		require.Equal(t, 1, times[item], "acknowledged %s", item)
	}
	for _, item := range refused {
		require.Zero(t, times[item], "refused %s", item)
	}
}
