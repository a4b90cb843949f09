// Package standalone tests the port that looks like a standalone Redis, through real processes.
package standalone

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/client"
	"github.com/flotilla-kv/flotilla/client/api"
	"github.com/flotilla-kv/flotilla/test/harness"
	"github.com/flotilla-kv/flotilla/test/wire"
)

func start(t *testing.T, shards int, args ...string) *harness.Cluster {
	return harness.Start(t, harness.Config{Shards: shards, Standalone: true, Args: args})
}

func dial(t *testing.T, n *harness.Node) wire.Talk { return wire.StartTalk(t, n.StandaloneAddr) }

// roles returns the leader of a key's shard, and the other nodes.
func roles(t *testing.T, c *harness.Cluster, key string) (leader *harness.Node, others []*harness.Node) {
	leader, err := c.LeaderOf(key)
	require.NoError(t, err)
	return leader, c.Others(leader)
}

// awaitBlocked waits until one client of a node is blocked.
func awaitBlocked(t *testing.T, c *harness.Cluster, n *harness.Node) {
	require.NoError(t, c.Await(func() error {
		if blocked, err := n.InfoInt("clients", "blocked_clients"); err != nil || blocked != 1 {
			return fmt.Errorf("%d clients are blocked: %w", blocked, err)
		}
		return nil
	}))
}

func reshard(t *testing.T, c *harness.Cluster, shards int) {
	admin := client.NewAdmin(c.Nodes[0].Addr)
	defer admin.Close()
	plan, err := admin.Rebalance(t.Context(), api.Rebalance{Shards: shards}, client.Apply)
	if err == nil {
		_, err = admin.WaitJob(t.Context(), plan.Job, func(api.Job) {})
	}
	assert.NoError(t, err)
}
