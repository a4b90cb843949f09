package cluster

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/client/api"
	"github.com/flotilla-kv/flotilla/test/harness"
)

func TestAckedWritesAndTTLsSurviveKillingEveryNode(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Config{Args: smallSnapshots})
	tags, client := shardTags(t, c), connect(t, c.Addrs()...)
	do(t, client, "SET", "relative", "v", "EX", "3600")
	relative := do(t, client, "PEXPIRETIME", "relative").Int()
	require.Positive(t, relative)

	type write struct {
		key, value string
		deadline   int64
	}
	var acked [loadWorkers][]write
	inAnHour := time.Now().Add(time.Hour).UnixMilli()
	for life := range 2 { // The second crash is of nodes that have recovered from one.
		l := startLoad(t, c, func(client *harness.Client, worker, round int) bool {
			key := fmt.Sprintf("%s%d:%d:%d", tags[worker%len(tags)], life, worker, round)
			w := write{key, strings.Repeat(key, 10), inAnHour + int64(round)}
			ok := client.Try(key, []string{"SET", key, w.value, "PXAT", strconv.FormatInt(w.deadline, 10)})[0].Err == nil
			if ok {
				acked[worker] = append(acked[worker], w)
			}
			return ok
		})
		awaitMore(t, c, l.acked.Load, 2000)
		for _, n := range c.Nodes { // Frozen first, no node has time to act on another's death.
			require.NoError(t, n.Pause())
		}
		for _, n := range c.Nodes {
			n.Kill()
		}
		l.stop()
		require.NoError(t, c.StartAll())
	}

	client = connect(t, c.Addrs()...)
	assert.Equal(t, relative, do(t, client, "PEXPIRETIME", "relative").Int())
	for _, writes := range acked {
		require.NotEmpty(t, writes)
		for _, w := range writes {
			require.Equal(t, w.value, get(t, client, w.key), w.key)
			require.Equal(t, w.deadline, do(t, client, "PEXPIRETIME", w.key).Int(), w.key)
		}
	}
}

func TestLaggingNodeCatchesUpBySnapshot(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Config{Shards: 1, Args: smallSnapshots})
	client := connect(t, c.Addrs()...)
	set(t, client, "deleted", "v")
	require.NoError(t, c.WaitHealthy())
	lagging := c.Others(leaderOf(t, c, ""))[0]
	lagging.Kill()

	writeSample(t, c.Addrs()...)
	client = connect(t, c.Addrs()...)
	do(t, client, "DEL", "deleted")
	do(t, client, "SET", "volatile", "v", "EX", "3600")
	deadline := do(t, client, "PEXPIRETIME", "volatile").Int()
	written := churn(t, client, "") + churn(t, client, "")
	for _, n := range c.Others(lagging) {
		require.NoError(t, c.Await(func() error {
			kept := infoInt(t, n, "persistence", "log_bytes")
			return harness.Unless(kept < written/4, "%s keeps %d bytes of log, of %d written", n.Addr, kept, written)
		}))
		assert.Positive(t, infoInt(t, n, "persistence", "snapshot_index"))
	}

	require.NoError(t, lagging.Start())
	awaitLog(t, c, lagging, installLine)
	require.NoError(t, c.WaitHealthy())
	for range 2 { // From memory, and then from the snapshot that it stored.
		forceLead(t, c, lagging)
		requireSample(t, lagging.Addr)
		client = connect(t, lagging.Addr)
		assert.True(t, do(t, client, "GET", "deleted").Null)
		assert.Equal(t, deadline, do(t, client, "PEXPIRETIME", "volatile").Int())
		lagging.Kill()
		require.NoError(t, c.StartAll())
	}
}

func TestWipedNodeReturnsAsANewNode(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Config{})
	writeSample(t, c.Addrs()...)
	idOf := func(n *harness.Node) string {
		nodes := statusOf(t, c).Nodes
		return nodes[slices.IndexFunc(nodes, func(entry api.Node) bool { return entry.Addr == n.Addr })].ID
	}
	cluster := statusOf(t, c).Cluster
	for _, n := range c.Nodes { // In the end no copy is one that took the writes.
		oldID := idOf(n)
		require.NoError(t, n.Wipe())
		require.NoError(t, c.StartAll())
		assert.NotEqual(t, oldID, idOf(n))
		requireCopiesEverywhere(t, c)
	}
	assert.Equal(t, cluster, statusOf(t, c).Cluster)
	requireSample(t, c.Addrs()...)
}

func requireCopiesEverywhere(t *testing.T, c *harness.Cluster) {
	t.Helper()
	for _, shard := range statusOf(t, c).Shards {
		require.ElementsMatch(t, c.Addrs(), shard.Replicas, "shard %d", shard.ID)
	}
}

func TestKeysExpireWithoutBeingTouched(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Config{})
	client := connect(t, c.Addrs()...)
	writeSample(t, c.Addrs()...)
	for _, tag := range shardTags(t, c) {
		for i := range 100 {
			do(t, client, "SET", tag+strconv.Itoa(i), "v", "PX", "500")
		}
	}
	c.Nodes[0].Kill() // A new leader has to take up the work.

	// Status counts the keys that are stored, and sends the shards no command.
	require.NoError(t, c.Await(func() error {
		stored := 0
		for _, shard := range statusOf(t, c).Shards {
			if shard.Leader == "" {
				return fmt.Errorf("shard %d has no leader", shard.ID)
			}
			stored += shard.Keys
		}
		return harness.Unless(stored == sampleKeys, "%d keys are stored, and %d have no TTL", stored, sampleKeys)
	}))
	requireSample(t, c.Addrs()...)
}
