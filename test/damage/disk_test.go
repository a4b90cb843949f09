package damage

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/fsm/resp"
	"github.com/flotilla-kv/flotilla/test/harness"
)

func awaitRedirect(t *testing.T, c *harness.Cluster, n *harness.Node, key string) {
	t.Helper()
	require.NoError(t, c.Await(func() error {
		if _, err := n.Do("GET", key); err == nil || !movedReply.MatchString(err.Error()) {
			return fmt.Errorf("%s does not redirect: %w", n.Addr, err)
		}
		return nil
	}))
}

func TestNearlyFullDisksRefuseGrowthAndServeTheRest(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Config{Shards: 1, Failpoints: true})
	writeSample(t, c)
	set(t, c, "old", "value")
	for _, n := range c.Nodes {
		require.NoError(t, n.SetDisk(harness.DiskFull))
	}
	for _, n := range c.Nodes {
		require.NoError(t, c.Await(func() error {
			if _, err := n.Do("SET", "probe", "x"); !errors.Is(err, resp.Error("OOM command not allowed when the disk is nearly full")) {
				return fmt.Errorf("%s does not refuse: %w", n.Addr, err)
			}
			return nil
		}))
	}
	client := c.Client()
	defer client.Close()
	_, err := client.Do("SET", "refused", "x")
	require.Error(t, err)
	_, err = c.Nodes[0].Do("EVAL", "return redis.call('SET', KEYS[1], 'x')", "1", "refused")
	require.Error(t, err)
	requireSample(t, c)
	require.NoError(t, c.Await(func() error {
		_, err := client.Do("DEL", "old")
		return err
	}))

	for _, n := range c.Nodes {
		require.NoError(t, n.SetDisk(harness.DiskHealthy))
	}
	set(t, c, "new", "value")
	require.Empty(t, get(t, c, "old")+get(t, c, "refused"))
}

func TestLeaderWithAFullDiskHandsOverAndLaterCatchesUp(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Config{Shards: 1, Failpoints: true, Args: smallLog})
	full, err := c.LeaderOf("key")
	require.NoError(t, err)
	require.NoError(t, full.SetDisk(harness.DiskFull))
	awaitRedirect(t, c, full, "key")
	outgrowLog(t, c, c.Others(full)...)
	require.NoError(t, c.Await(func() error {
		status, err := full.Status()
		if err == nil && !slices.Contains(status.Problems, "node "+full.Addr+" has a disk that is nearly full") {
			err = fmt.Errorf("the problems are %q", status.Problems)
		}
		return err
	}))

	require.NoError(t, full.SetDisk(harness.DiskHealthy))
	set(t, c, "key", "value")
	require.NoError(t, c.WaitHealthy())
	run(t, "cluster", "check", "--addr", full.Addr)
	requireSample(t, c)
}

func TestLeaderWithAStalledDiskStepsDownAndAnswers(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Config{Shards: 1, Failpoints: true})
	stalled, err := c.LeaderOf("key")
	require.NoError(t, err)
	require.NoError(t, stalled.SetDisk(harness.DiskStalled))
	answered := make(chan error, 1)
	go func() {
		_, err := stalled.Do("SET", "key", "held")
		answered <- err
	}()
	awaitRedirect(t, c, stalled, "key")
	set(t, c, "key", "after")

	require.ErrorAs(t, <-answered, new(resp.Error), "the client gets an answer while the disk is stalled")
	require.NoError(t, stalled.SetDisk(harness.DiskHealthy))
	require.NoError(t, c.WaitHealthy())
	require.Equal(t, "after", get(t, c, "key"))
}
