package group

import (
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/raft"
	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/cluster/peer"
)

// proposeUnsynced returns once Raft counts as committed an entry that the leader is still syncing.
func proposeUnsynced(t *testing.T, leader *node) (fate <-chan error, finishSync func()) {
	leader.stall.Lock()
	finishSync = sync.OnceFunc(leader.stall.Unlock)
	t.Cleanup(finishSync)
	fate = leader.proposeAside(t, "a")
	eventually(t, "Raft's commit", func() bool { return leader.raft.CommitIndex() == leader.raft.LastIndex() })
	return fate, finishSync
}

func TestNobodyAppliesAnEntryBeforeItsLeaderHasSyncedIt(t *testing.T) {
	f := newFleet(t, 3, 0)
	leader, _ := f.settled()
	fate, finishSync := proposeUnsynced(t, leader)
	require.Never(t, func() bool {
		applied := len(fate)
		for _, n := range f.nodes {
			items, _ := n.machine.state()
			applied += len(items)
		}
		return applied > 0
	}, raftTimeout/3, time.Millisecond)
	require.NotNil(t, leader.log.since.Load(), "the watchdog times the sync")
	finishSync()
	require.NoError(t, <-fate)
	f.requireItems([]string{"a"}, f.nodes...)
}

func TestReplicaDoesNotVouchForAnEntryThatItIsStillSyncing(t *testing.T) {
	f := newFleet(t, 3, 0)
	leader, followers := f.settled()
	_, finishSync := proposeUnsynced(t, leader)
	// Raft acknowledges an entry that it has without a write. Every answer waits alike, so this
	// call needs no term of its own.
	request := &raft.AppendEntriesRequest{RPCHeader: followers[0].transport.header, PrevLogEntry: leader.raft.LastIndex(), PrevLogTerm: leader.Term()}
	answers := make(chan error, 1)
	followers[0].network.Link(leader.member.Node).Go(peer.KindAppend, encodeAppend(leader.member, request), func(_ []byte, err error) { answers <- err })
	require.Never(t, func() bool { return len(answers) > 0 }, raftTimeout/10, time.Millisecond)
	finishSync()
	require.NoError(t, <-answers)
}
