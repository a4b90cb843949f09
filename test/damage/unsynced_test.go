package damage

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/client/api"
	"github.com/flotilla-kv/flotilla/test/harness"
)

func unsafeFsync(when string) []string {
	return []string{"--appendfsync", when, "--allow-unsafe-fsync", "yes"}
}

// underLoad calls cut once writes to all shards are being acknowledged.
func underLoad(t *testing.T, c *harness.Cluster, cut func()) {
	var writers sync.WaitGroup
	var done atomic.Bool
	var acknowledged atomic.Int64
	for range 3 {
		client := c.Client()
		writers.Go(func() {
			defer client.Close()
			for i := 0; !done.Load(); i++ {
				key := sampleKey(i % sampleKeys)
				if client.Try(key, []string{"SET", key, sampleValue(i)[:1000]})[0].Fate == harness.Answered {
					acknowledged.Add(1)
				}
			}
		})
	}
	defer writers.Wait()
	defer done.Store(true)
	require.NoError(t, c.Await(func() error {
		if n := acknowledged.Load(); n < 200 {
			return fmt.Errorf("only %d writes", n)
		}
		return nil
	}))
	cut()
}

func cutPower(t *testing.T, seed uint64, nodes ...*harness.Node) {
	for _, n := range nodes {
		n.Kill()
	}
	for i, n := range nodes {
		require.NoError(t, n.CutPower(seeded(seed+uint64(i))))
	}
}

func requireAgreement(t *testing.T, c *harness.Cluster) {
	t.Helper()
	require.NoError(t, c.StartAll())
	reply, err := c.Nodes[0].Do("FLOTILLA", "CHECK")
	require.NoError(t, err)
	var check api.Check
	require.NoError(t, json.Unmarshal(reply.Text, &check))
	require.Empty(t, check.Problems)
	for _, shard := range check.Shards {
		require.Len(t, shard.Digests, len(c.Nodes))
	}
	for _, n := range c.Nodes {
		require.NotContains(t, n.Log(), "damaged")
	}
}

// Each node leads a shard, so two nodes are with the leader for some shards and without for another.
func TestReplicasAgreeAfterPowerCutsWithoutSyncs(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Config{Failpoints: true, Args: slices.Concat(unsafeFsync("everysec"), []string{"--snapshot-bytes", "262144"})})
	for count := 1; count <= len(c.Nodes); count++ {
		underLoad(t, c, func() { cutPower(t, uint64(10*count), c.Nodes[:count]...) })
		requireAgreement(t, c)
	}
}

func TestASurvivorGivesUpWhatAMajorityHasLost(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Config{Shards: 1, Failpoints: true, Args: unsafeFsync("no")})
	for round, leads := range []bool{true, false} {
		survivor, err := c.LeaderOf("")
		require.NoError(t, err)
		if !leads {
			survivor = c.Others(survivor)[0]
		}
		saved := "saved " + strconv.Itoa(round)
		set(t, c, "saved", saved)
		require.NoError(t, c.WaitSettled())
		requireAgreement(t, c)
		_, err = survivor.Do("SAVE")
		require.NoError(t, err)

		others := c.Others(survivor)
		underLoad(t, c, func() {
			require.NoError(t, survivor.Pause())
			cutPower(t, uint64(1+2*round), others...)
		})
		for _, n := range others {
			require.NoError(t, n.Start())
		}
		require.NoError(t, c.Await(func() error {
			client := harness.NewClient(others[0].Addr, others[1].Addr)
			defer client.Close()
			_, err := client.Do("SET", "later", saved)
			return err
		}))
		require.NoError(t, survivor.Resume())
		requireAgreement(t, c)
		require.Contains(t, survivor.Log(), "goes back to its snapshot")
		require.Equal(t, saved, get(t, c, "saved"))
		require.Equal(t, saved, get(t, c, "later"))
	}
}

func TestWithoutSyncsWritesOutlastKillsAndThenWhatSyncsThem(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Config{Shards: 1, Failpoints: true, Args: unsafeFsync("no")})
	writeSample(t, c)
	killAll(c)
	require.NoError(t, c.StartAll())
	requireSample(t, c)

	// One node's snapshot must not be ahead of what a majority has on disk.
	for _, sync := range [][]string{{"SAVE"}, {"CONFIG", "SET", "appendfsync", "always"}} {
		leader, err := c.LeaderOf("key")
		require.NoError(t, err)
		set(t, c, "key", sync[0])
		require.NoError(t, leader.HasUnsyncedData())
		_, err = leader.Do(sync...)
		require.NoError(t, err)
		cutPower(t, 1, c.Nodes...)
		for _, n := range c.Others(leader) {
			require.NoError(t, n.Start())
		}
		require.NoError(t, c.Await(func() error {
			_, err := c.LeaderOf("key")
			return err
		}))
		require.Equal(t, sync[0], get(t, c, "key"))
		requireAgreement(t, c)
	}
}
