// Package cluster tests the promises of whole clusters, made of real processes.
//
// Tests that judge time, or that expect no election, run alone. The others run in parallel.
package cluster

import (
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/client/api"
	"github.com/flotilla-kv/flotilla/fsm/resp"
	"github.com/flotilla-kv/flotilla/test/harness"
)

const (
	snapshotBytes = 64 << 10
	installLine   = "catching up from a snapshot"
	loadWorkers   = 6
)

var smallSnapshots = []string{"--snapshot-bytes", strconv.Itoa(snapshotBytes)}

func connect(t *testing.T, addrs ...string) *harness.Client {
	client := harness.NewClient(addrs...)
	t.Cleanup(client.Close)
	return client
}

func do(t *testing.T, client *harness.Client, args ...string) resp.Value {
	t.Helper()
	reply, err := client.Do(args...)
	require.NoError(t, err, "%.80q", args)
	return reply
}

func get(t *testing.T, client *harness.Client, key string) string {
	t.Helper()
	return string(do(t, client, "GET", key).Text)
}

// set repeats its write until one is acknowledged, which is safe as they are all alike.
func set(t *testing.T, client *harness.Client, key, value string) {
	t.Helper()
	require.NoError(t, harness.Await(func() error {
		_, err := client.Do("SET", key, value)
		return err
	}))
}

func statusOf(t *testing.T, c *harness.Cluster) api.Status {
	t.Helper()
	status, err := c.Status()
	require.NoError(t, err)
	return status
}

func leaderOf(t *testing.T, c *harness.Cluster, key string) *harness.Node {
	t.Helper()
	leader, err := c.LeaderOf(key)
	require.NoError(t, err)
	return leader
}

func infoInt(t *testing.T, n *harness.Node, section, field string) int64 {
	t.Helper()
	value, err := n.InfoInt(section, field)
	require.NoError(t, err)
	return value
}

// shardTags returns a hash tag for each shard.
func shardTags(t *testing.T, c *harness.Cluster) (tags []string) {
	for _, shard := range statusOf(t, c).Shards {
		tags = append(tags, harness.TagIn(shard))
	}
	return tags
}

func awaitLog(t *testing.T, c *harness.Cluster, n *harness.Node, text string) {
	t.Helper()
	require.NoError(t, c.Await(func() error {
		return harness.Unless(strings.Contains(n.Log(), text), "%s has not logged %q", n.Addr, text)
	}))
}

// sampleKeys is enough for every shard to get some.
const sampleKeys = 50

func sampleKey(i int) string { return "sample:" + strconv.Itoa(i) }

func writeSample(t *testing.T, addrs ...string) {
	t.Helper()
	client := connect(t, addrs...)
	for i := range sampleKeys {
		set(t, client, sampleKey(i), strconv.Itoa(i))
	}
}

func requireSample(t *testing.T, addrs ...string) {
	t.Helper()
	client := connect(t, addrs...)
	for i := range sampleKeys {
		require.Equal(t, strconv.Itoa(i), get(t, client, sampleKey(i)), sampleKey(i))
	}
}

// churn overwrites one key until the log has grown by many times what calls for a snapshot,
// and returns by how many bytes.
func churn(t *testing.T, client *harness.Client, tag string) int64 {
	t.Helper()
	const writes, size = 32, snapshotBytes / 4
	for range writes {
		set(t, client, tag+"churn", strings.Repeat("x", size))
	}
	return writes * size
}

// forceLead makes target the leader of the one shard of a healthy three-node cluster, so that
// reads show its own copy. It leaves a node down.
func forceLead(t *testing.T, c *harness.Cluster, target *harness.Node) {
	t.Helper()
	if leaderOf(t, c, "") == target {
		return
	}
	// Once the second has missed a write and the first is gone, only target can win a vote.
	first, second := c.Others(target)[0], c.Others(target)[1]
	second.Kill()
	set(t, connect(t, c.Addrs()...), "missed", "1")
	first.Kill()
	require.NoError(t, second.Start())
	require.Equal(t, target.Addr, leaderOf(t, c, "").Addr)
}

// A load is workers that each repeat a step, which reports whether it was acknowledged.
type load struct {
	acked    atomic.Int64
	stopping atomic.Bool
	workers  sync.WaitGroup
}

func startLoad(t *testing.T, c *harness.Cluster, step func(client *harness.Client, worker, round int) bool) *load {
	l := &load{}
	for worker := range loadWorkers {
		client := connect(t, c.Addrs()...)
		l.workers.Go(func() {
			for round := 0; !l.stopping.Load(); round++ {
				if step(client, worker, round) {
					l.acked.Add(1)
				}
			}
		})
	}
	t.Cleanup(l.stop)
	return l
}

func (l *load) stop() {
	l.stopping.Store(true)
	l.workers.Wait()
}

// awaitMore waits until count has grown by n.
func awaitMore(t *testing.T, c *harness.Cluster, count func() int64, n int64) {
	t.Helper()
	goal := count() + n
	require.NoError(t, c.Await(func() error {
		return harness.Unless(count() >= goal, "%d of %d commands are unanswered", goal-count(), n)
	}))
}
