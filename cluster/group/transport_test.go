package group

import (
	"bytes"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/raft"
	"github.com/stretchr/testify/require"
)

func TestFollowerWithALongConflictingTailCatchesUpAfterOneSnapshot(t *testing.T) {
	f := newFleet(t, 3, 0)
	old, followers := f.settled()
	f.stop(old)
	store, err := old.folder.OpenStore([]uint64{old.member.Number}, old.storeOptions(t))
	require.NoError(t, err)
	storage, err := store.Replica(old.member.Number)
	require.NoError(t, err)
	term, last := old.raft.CurrentTerm(), old.raft.LastIndex()
	for i := range uint64(200) {
		require.NoError(t, storage.Log.StoreLog(&raft.Log{Index: last + 1 + i, Term: term, Data: entryFor(term, "stale")}))
	}
	require.NoError(t, store.Close())

	leader, rest := f.leader(followers...)
	f.requireItems(f.write(leader, 40, 1<<10), rest...)
	for _, n := range followers {
		require.NoError(t, n.Snapshot())
		require.NoError(t, n.store.Compact())
	}
	want := f.write(leader, 3, 0)

	f.start(old)
	f.requireItems(want, old)
	_, restores := old.machine.state()
	require.Equal(t, 1, restores)
	f.stop(old)
	f.start(old)
	f.requireItems(want, old)
}

func TestStaleSnapshotIsNotInstalled(t *testing.T) {
	f := newFleet(t, 3, 0)
	leader, followers := f.settled()
	term, _ := leader.Leading()
	f.write(leader, 1, 0)
	index := leader.Applied()
	var state bytes.Buffer
	require.NoError(t, leader.machine.Snapshot()(&state))
	want := f.write(leader, 3, 0)
	f.requireItems(want, followers...)

	for _, senderTerm := range []uint64{term, term + 1} {
		request := &raft.InstallSnapshotRequest{
			RPCHeader: leader.transport.header, SnapshotVersion: 1, Term: senderTerm, LastLogIndex: index, LastLogTerm: term,
			Configuration: raft.EncodeConfiguration(leader.raft.GetConfiguration().Configuration()), Size: int64(state.Len()),
		}
		var response raft.InstallSnapshotResponse
		require.NoError(t, leader.transport.InstallSnapshot(followers[0].member.id(), "", request, &response, bytes.NewReader(state.Bytes())))
		require.True(t, response.Success)
		items, restores := followers[0].machine.state()
		require.Equal(t, want, items)
		require.Zero(t, restores)
	}
}

func TestBigEntriesAreSplitOverCallsThatCommitOnlyWhatTheyChecked(t *testing.T) {
	f := newFleet(t, 3, 0)
	leader, followers := f.settled()
	var oversize, unchecked atomic.Bool
	followers[0].onAppend(func(r *raft.AppendEntriesRequest) bool {
		size := 0
		for _, entry := range r.Entries {
			size += len(entry.Data)
		}
		oversize.CompareAndSwap(false, len(r.Entries) > 1 && size > maxAppendBytes)
		unchecked.CompareAndSwap(false, r.LeaderCommitIndex > r.PrevLogEntry+uint64(len(r.Entries)))
		return true
	})
	f.cut(leader, followers[0])
	f.write(leader, 5, maxAppendBytes/3)
	want := f.write(leader, 1, maxAppendBytes+1)
	f.heal()
	f.requireItems(want, f.nodes...)
	require.False(t, oversize.Load())
	require.False(t, unchecked.Load())
}

func TestRequestBuiltAfterItsTermEndedIsNotSent(t *testing.T) {
	f := newFleet(t, 3, 0)
	leader, followers := f.settled()
	request := &raft.AppendEntriesRequest{RPCHeader: leader.transport.header, Term: leader.raft.CurrentTerm() - 1}
	require.ErrorIs(t, leader.transport.AppendEntries(followers[0].member.id(), "", request, &raft.AppendEntriesResponse{}), ErrNotLeader)
}

func TestRestartedFollowerCatchesUpAtOnce(t *testing.T) {
	f := newFleet(t, 3, 0)
	leader, followers := f.settled()
	f.stop(followers[0])
	// Raft's own pause would by now have grown to over two seconds.
	var want []string
	for start := time.Now(); time.Since(start) < 3*time.Second; <-time.After(50 * time.Millisecond) {
		want = f.write(leader, 1, 0)
	}
	f.start(followers[0])
	start := time.Now()
	f.requireItems(want, followers[0])
	require.Less(t, time.Since(start), time.Second)
}

func TestAcknowledgedEntriesSurviveARestartOfEveryNode(t *testing.T) {
	f := newFleet(t, 3, 0)
	leader, _ := f.settled()
	f.write(leader, 20, 1<<10)
	require.NoError(t, leader.Snapshot())
	require.NoError(t, leader.store.Compact())
	want := f.write(leader, 5, 0)
	for _, n := range f.nodes {
		f.stop(n)
	}
	for _, n := range f.nodes {
		f.start(n)
	}
	f.requireItems(want, f.nodes...)
}
