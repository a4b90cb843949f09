package persistence

import (
	"math/rand/v2"
	"testing"

	"github.com/hashicorp/raft"
	"github.com/stretchr/testify/require"
)

func TestPowerLossCutsUnsyncedEntriesAtTheFirstHole(t *testing.T) {
	lost := 0
	for seed := range uint64(40) {
		rng, files, f := rand.New(rand.NewPCG(seed, 0)), newCrashDisk(), newFixture(t)
		f.options.files = files
		require.NoError(t, f.reopen())
		var last, synced uint64
		for range 3 {
			require.NoError(t, f.AllowUnsynced(true))
			for range rng.IntN(20) {
				if last++; rng.IntN(10) > 0 {
					require.NoError(t, f.log(1).StoreUnsynced([]*raft.Log{entryAt(last, 1)}))
				} else {
					f.fill(1, last, last, 1)
					synced = last
				}
			}
			switch rng.IntN(6) {
			case 0:
				require.NoError(t, f.AllowUnsynced(false))
				synced = last
			case 1:
				require.NoError(t, f.replicas[2].Votes.RaiseTerm(f.replicas[2].Votes.stored.term+1))
				synced = last
			}
			require.NoError(t, f.Compact())
			f.kill()
			files.losePower(rng)
			require.NoError(t, f.reopen(), "seed %d", seed)
			require.NoError(t, f.reopen(), "seed %d: the holes are still there", seed)

			_, kept := f.log(1).bounds()
			require.GreaterOrEqual(t, kept, synced, "seed %d", seed)
			for index := uint64(1); index <= kept; index++ {
				var entry raft.Log
				require.NoError(t, f.log(1).GetLog(index, &entry))
				require.Equal(t, entryAt(index, 1).Data, entry.Data)
			}
			lost, last, synced = lost+int(last-kept), kept, kept
		}
	}
	require.Positive(t, lost, "every entry was synced")
}
