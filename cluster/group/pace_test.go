package group

import (
	"testing"
	"time"

	"github.com/hashicorp/raft"
	"github.com/stretchr/testify/require"
)

func TestFollowerRestsAfterEntriesThatWereCommittedWithoutIt(t *testing.T) {
	f := newFleet(t, 3, 0)
	leader, followers := f.settled()
	var last raft.Log
	require.NoError(t, leader.log.GetLog(leader.Applied(), &last))
	again := &raft.AppendEntriesRequest{
		RPCHeader: leader.transport.header, Term: last.Term,
		PrevLogEntry: last.Index - 1, PrevLogTerm: last.Term, Entries: []*raft.Log{&last},
	}
	for range 5 {
		started := time.Now()
		require.NoError(t, leader.transport.AppendEntries(followers[0].member.id(), "", again, &raft.AppendEntriesResponse{}))
		require.GreaterOrEqual(t, time.Since(started), maxRest)
	}
}

func TestFollowerThatIsNeededBehindOrAwaitedDoesNotRest(t *testing.T) {
	f := newFleet(t, 3, 0)
	leader, _ := f.settled()
	f.write(leader, restEntries, 0)
	term, last := leader.Term(), leader.Applied()
	require.True(t, leader.mayRest(term, last))
	require.False(t, leader.mayRest(term, last+1), "needed")
	require.False(t, leader.mayRest(term, last-restEntries), "behind")
	leader.Copies(last)
	require.False(t, leader.mayRest(term, last), "awaited")
}

func TestWritesGoOnWhicheverFollowerStalls(t *testing.T) {
	f := newFleet(t, 3, 0)
	leader, followers := f.settled()
	for _, n := range followers {
		f.write(leader, 20, 0)
		func() {
			n.stall.Lock()
			defer n.stall.Unlock()
			f.write(leader, 20, 0)
		}()
	}
	f.requireItems(f.write(leader, 1, 0), f.nodes...)
}
