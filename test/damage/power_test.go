package damage

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/test/harness"
)

func TestPowerLossOnAllNodesLosesNothingAndIsNotDamage(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Config{Failpoints: true, Args: smallLog})
	writeSample(t, c)
	// A write that never gets its sync leaves something to tear.
	leader, err := c.LeaderOf("torn")
	require.NoError(t, err)
	for _, n := range c.Nodes {
		require.NoError(t, n.SetDisk(harness.DiskStalled))
	}
	answered := make(chan error)
	go func() {
		_, err := leader.Do("SET", "torn", strings.Repeat("\x00x", 4000))
		answered <- err
	}()
	require.NoError(t, c.Await(leader.HasUnsyncedData))
	killAll(c)
	require.Error(t, <-answered)

	rng := seeded(1)
	for _, n := range c.Nodes {
		require.NoError(t, n.CutPower(rng))
		require.NoError(t, n.SetDisk(harness.DiskHealthy))
	}
	require.NoError(t, c.StartAll())
	requireSample(t, c)
	require.NotContains(t, c.Logs(), "damaged")
}

func TestPowerLossAtAFailpointLosesNothing(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Config{Shards: 1, Failpoints: true, Args: smallLog})
	rng := seeded(2)
	cutAt := func(name string, cause func()) {
		point, err := c.Arm(name)
		require.NoError(t, err)
		cause()
		n, err := point.Reached()
		require.NoError(t, err)
		require.NoError(t, n.CutPower(rng))
		require.NoError(t, point.Disarm())
		require.NoError(t, c.StartAll())
	}
	cutAt("snapshot", func() { writeSample(t, c) })
	cutAt("recovery", func() { require.NoError(t, c.Nodes[0].Restart()) })
	cutAt("install", func() {
		c.Nodes[0].Kill()
		outgrowLog(t, c, c.Others(c.Nodes[0])...)
		require.NoError(t, c.Nodes[0].Start())
	})
	requireSample(t, c)
	require.NotContains(t, c.Logs(), "damaged")
}

func TestFailedSyncIsNotAcknowledgedAndEndsTheNode(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Config{Nodes: 1, Shards: 1, Failpoints: true})
	n := c.Nodes[0]
	set(t, c, "key", "before")
	require.NoError(t, n.SetDisk(harness.DiskSyncFails))
	_, err := n.Do("SET", "key", "after")
	require.Error(t, err)
	require.True(t, n.ExitedForDisk())
	require.ErrorContains(t, n.WaitExit(), "exit status 1")
	require.Contains(t, n.Log(), "the disk has failed")

	require.NoError(t, n.SetDisk(harness.DiskHealthy))
	require.NoError(t, c.StartAll())
	require.Equal(t, "before", get(t, c, "key"))
}
