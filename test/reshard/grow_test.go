package reshard

import (
	"errors"
	"fmt"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/client"
	"github.com/flotilla-kv/flotilla/client/api"
	"github.com/flotilla-kv/flotilla/slots"
	"github.com/flotilla-kv/flotilla/test/harness"
)

func TestClusterGrowsAndShrinksUnderLoad(t *testing.T) {
	f := start(t, harness.Config{Nodes: 1})
	data, tags := writeScattered(f), scatteredTags(12)
	traffic := f.startTraffic(tags...)
	stopGoRedis := runGoRedis(f, tags)
	stage := func(name string, run func()) {
		started := time.Now()
		run()
		t.Logf("%s took %v", name, since(started))
		f.awaitMore(traffic.Answered, 200)
		f.check()
		data.verify(f)
	}

	stage("growing to 3 nodes", func() { f.addNodes(2) })
	stage("growing to 6 nodes", func() { f.addNodes(3) })
	stage("going to 6 shards", func() { rebalance(f, 6) })
	stage("going to 2 shards", func() { rebalance(f, 2) })
	assert.Empty(t, stopGoRedis(), "no node has stopped, so no command may fail")

	// The first node stays, as it is the only one that the clients were told of.
	stopGoRedis = runGoRedis(f, tags)
	for _, n := range f.Nodes[1:4] {
		stage("removing "+n.Addr, func() { remove(f, n) })
	}
	// Until go-redis reloads its slot map, it goes on dialling a node that has stopped.
	failures := stopGoRedis()
	t.Logf("%d commands of go-redis failed while nodes were removed", len(failures))
	for _, err := range failures {
		assert.ErrorIs(t, err, syscall.ECONNREFUSED)
	}
	require.NoError(t, whole(f.status()))
	assert.Len(t, f.status().Nodes, 3)
	f.requireLinearizable(traffic)
}

// runGoRedis writes and reads back keys with a ClusterClient, until stop returns the errors.
func runGoRedis(f *fleet, tags []string) (stop func() []error) {
	var failures []error
	cluster, ctx := f.ClusterClient(), f.t.Context()
	end := f.repeat(func(round int) {
		key, value := tags[round%len(tags)]+"go-redis", strconv.Itoa(round)
		if err := cluster.Set(ctx, key, value, 0).Err(); err != nil {
			failures = append(failures, err)
		} else if read, err := cluster.Get(ctx, key).Result(); err != nil {
			failures = append(failures, err)
		} else if read != value {
			failures = append(failures, fmt.Errorf("%s is %s after it was set to %s", key, read, value))
		}
	})
	return func() []error {
		end()
		assert.NoError(f.t, cluster.Close())
		return failures
	}
}

func rebalance(f *fleet, shards int) {
	plan := harness.Must(f.admin.Rebalance(f.t.Context(), api.Rebalance{Shards: shards}, client.Apply))(f.t)
	f.awaitJob(plan.Job, api.JobDone)
	f.awaitBalance()
	status := f.status()
	require.Len(f.t, status.Shards, shards)
	for _, s := range status.Shards {
		assert.InDelta(f.t, slots.Count/shards, s.Slots.Len(), 1, "the slots of shard %d", s.ID)
	}
}

func remove(f *fleet, n *harness.Node) {
	plan := harness.Must(f.admin.RemoveNode(f.t.Context(), n.Addr, client.Apply))(f.t)
	require.NoError(f.t, n.WaitExit())
	f.connect(f.Nodes[0].Addr)
	f.awaitJob(plan.Job, api.JobDone)
	f.awaitBalance()
	requireFolderRefused(f.t, n)
}

func requireFolderRefused(t *testing.T, n *harness.Node) {
	t.Helper()
	_, stderr, err := harness.Run(n.CommandLine()...)
	require.Error(t, err)
	require.Contains(t, stderr, "was removed from its cluster")
}

func TestJoiningNodeIsListedOnlyOnceItServes(t *testing.T) {
	t.Parallel()
	f := start(t, harness.Config{Shards: 4})
	data := sample{tags: scatteredTags(16), perTag: 2000, size: 100}.write(f)
	watcher, joiner := f.dial(f.Nodes[0]), harness.Must(f.PrepareNode())(t)
	listed := func() error {
		nodes := harness.Must(watcher.Do("CLUSTER", "NODES"))(t)
		return harness.Unless(containsLine(nodes.Text, joiner.Addr+"@", " connected"), "%s is not listed in\n%s", joiner.Addr, nodes.Text)
	}
	// The second time it has copies to load.
	for range 2 {
		joiner.Kill()
		f.await(func() error { return harness.Unless(listed() != nil, "%s is still listed", joiner.Addr) })
		require.NoError(t, joiner.Start())
		for deadline := time.Now().Add(harness.Patience); listed() != nil; {
			require.True(t, time.Now().Before(deadline), "it was never listed")
		}
		harness.Must(joiner.Do("CLUSTER", "SLOTS"))(t)
		f.awaitBalance()
	}
	for _, n := range f.status().Nodes {
		assert.NoError(t, errors.Join(harness.Unless(n.Copies == 3, "%+v holds no even share", n), harness.Unless(n.Leads == 1, "%+v leads no even share", n)))
	}
	assert.Equal(t, data.len(), f.check())
}
