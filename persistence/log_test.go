package persistence

import (
	"testing"

	"github.com/hashicorp/raft"
	"github.com/stretchr/testify/require"
)

func TestEntriesUnderAnInstalledSnapshotNeverComeBack(t *testing.T) {
	f := openFixture(t)
	f.fill(1, 1, 10, 1)
	require.NoError(t, f.snapshot(1, 6, 2))
	f.requireBounds(1, 7, 10)

	f.fill(2, 1, 10, 1)
	require.NoError(t, f.startSnapshot(2, 20, 2).Close()) // The node dies before Raft trims the log.
	for range 2 {
		f.kill()
		require.NoError(t, f.reopen())
		f.requireBounds(1, 7, 10)
		f.requireBounds(2, 0, 0)
	}
}

func TestCompactionSparesADroppedTailUntilItIsOverwritten(t *testing.T) {
	f := openFixture(t)
	f.fill(1, 1, 40, 1)
	require.NoError(t, f.snapshot(1, 4, 1))
	require.NoError(t, f.log(1).DeleteRange(5, 40))
	require.NoError(t, f.Compact())
	f.kill()
	require.NoError(t, f.reopen())
	f.requireBounds(1, 1, 40)
}

func TestLargestEntryIsReadBackAndALargerOneRefused(t *testing.T) {
	f := openFixture(t)
	data := make([]byte, MaxEntryBytes+1)
	require.ErrorContains(t, f.log(1).StoreLog(&raft.Log{Index: 1, Term: 1, Data: data}), "over the limit")
	require.NoError(t, f.log(1).StoreLog(&raft.Log{Index: 1, Term: 1, Data: data[1:]}))
	require.Empty(t, f.failures)

	require.NoError(t, f.reopen())
	var entry raft.Log
	require.NoError(t, f.log(1).GetLog(1, &entry))
	require.Equal(t, MaxEntryBytes, len(entry.Data)) //nolint:testifylint // Len would print the data.
}

func TestCompactionWaitsForALaggingFollowerUpToALimit(t *testing.T) {
	f := openFixture(t)
	f.fill(1, 1, 8, 1)
	require.False(t, f.NeedsSnapshot(f.replicas[1]))
	f.fill(1, 9, 80, 1)
	require.True(t, f.NeedsSnapshot(f.replicas[1]))
	require.False(t, f.NeedsSnapshot(f.replicas[2]))

	f.log(1).Retain(20)
	require.NoError(t, f.snapshot(1, 80, 1))
	require.False(t, f.NeedsSnapshot(f.replicas[1]))
	require.NoError(t, f.Compact())
	var entry raft.Log
	require.NoError(t, f.log(1).GetLog(20, &entry))
	require.ErrorIs(t, f.log(1).GetLog(1, &entry), raft.ErrLogNotFound)

	f.fill(1, 81, 200, 1)
	require.NoError(t, f.snapshot(1, 200, 1))
	require.NoError(t, f.Compact())
	require.ErrorIs(t, f.log(1).GetLog(20, &entry), raft.ErrLogNotFound)
	require.LessOrEqual(t, f.LogBytes(), int64((keptSegments+1)*testSegmentBytes))
}

func TestOlderSnapshotNeverReplacesANewerOne(t *testing.T) {
	f := openFixture(t)
	own := f.startSnapshot(1, 5, 1)
	require.NoError(t, f.snapshot(1, 9, 1))
	require.Error(t, own.Close())
	require.EqualValues(t, 9, f.replicas[1].Snapshots.Latest().Index)
}

func TestHalfWrittenSnapshotIsRemoved(t *testing.T) {
	f := openFixture(t)
	f.startSnapshot(1, 5, 1)
	half := f.glob("replicas/1/*.tmp")[0]
	require.NoError(t, f.reopen())
	require.NoFileExists(t, half)
}

func TestVoteIsStoredWholeOrNotAtAll(t *testing.T) {
	f := openFixture(t)
	votes := f.replicas[1].Votes
	_, err := votes.Get([]byte(keyVoteCandidate))
	require.EqualError(t, err, "not found", "Raft compares the text")
	require.NoError(t, votes.SetUint64([]byte(keyVoteTerm), 3))
	require.NoError(t, votes.Set([]byte(keyVoteCandidate), []byte("a")))
	require.NoError(t, votes.SetUint64([]byte(keyCurrentTerm), 4))
	require.NoError(t, votes.SetUint64([]byte(keyVoteTerm), 4))
	f.kill()

	require.NoError(t, f.reopen())
	require.Equal(t, ballot{term: 4, voteTerm: 3, candidate: "a"}, f.replicas[1].Votes.stored)
	require.Zero(t, f.replicas[2].Votes.stored)
}

func TestNoTermIsStoredBeforeAnEntryThatWasStoredAhead(t *testing.T) {
	f := openFixture(t)
	_, err := f.log(1).StoreAhead(entryAt(1, 1))
	require.NoError(t, err)
	require.NoError(t, f.replicas[1].Votes.RaiseTerm(2))
	f.kill()
	require.NoError(t, f.reopen())
	f.requireBounds(1, 1, 1)
}

func TestRemovedReplicaCannotReturnEmpty(t *testing.T) {
	f := openFixture(t)
	r, err := f.Replica(4)
	require.NoError(t, err)
	require.NoError(t, r.Votes.RaiseTerm(1))
	f.fill(4, 1, 3, 1)

	require.NoError(t, f.reopen())
	require.NoDirExists(t, replicaPath(f.folder.path, 4))
	_, err = f.Replica(4)
	require.ErrorIs(t, err, ErrDamaged)
}
