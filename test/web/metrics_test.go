package web

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/client"
	"github.com/flotilla-kv/flotilla/client/api"
	"github.com/flotilla-kv/flotilla/slots"
	"github.com/flotilla-kv/flotilla/test/harness"
)

// reshard starts moving slots to a shard, or to a new one.
func reshard(t *testing.T, c *harness.Cluster, moved slots.Range, to *uint32) (admin *client.Admin, job uint64) {
	t.Helper()
	admin = client.NewAdmin(c.Nodes[0].Addr)
	t.Cleanup(func() { _ = admin.Close() })
	plan, err := admin.Reshard(t.Context(), api.Reshard{Slots: slots.Ranges{moved}, To: to}, client.Apply)
	require.NoError(t, err)
	return admin, plan.Job
}

func TestMetricsCountWhatTheClusterDoes(t *testing.T) {
	const keys = 2000
	c := harness.Start(t, harness.Config{HTTP: true, Args: []string{"--snapshot-bytes", "65536"}})
	fill(t, c, keys)
	admin, job := reshard(t, c, slots.Range{0, 999}, new(uint32(2)))
	_, err := admin.WaitJob(t.Context(), job, func(api.Job) {})
	require.NoError(t, err)

	require.NoError(t, harness.Await(func() error {
		sums := scrape(t, c.Nodes...)
		for series, least := range map[string]float64{
			`flotilla_commands_total{command="set"}`: keys, `flotilla_command_duration_seconds_bucket{command="set",le="1.073741824"}`: keys / 2,
			"flotilla_commit_duration_seconds_count": 3, "flotilla_fsync_duration_seconds_count": 3,
			"flotilla_snapshot_duration_seconds_count": 1, "flotilla_elections_won_total": 3, "flotilla_moved_slots_total": 1000,
			"flotilla_moved_bytes_total": 100 << 10, "flotilla_memory_data_bytes": 3 * keys << 10, "flotilla_connections_accepted_total": 3,
			"flotilla_memory_budget_bytes":         1 << 20,
			`flotilla_group_has_leader{group="0"}`: 3, `flotilla_group_leading{group="control"}`: 1,
		} {
			if sums[series] < least {
				return fmt.Errorf("%s is %v, and should be at least %v", series, sums[series], least)
			}
		}
		return nil
	}))

	leader, err := c.LeaderOf("key:0")
	require.NoError(t, err)
	follower := c.Others(leader)[0]
	follower.Kill()
	writer := c.Client() // The follower may have led another shard, and this client waits for that.
	defer writer.Close()
	for range 10 {
		_, err = writer.Do("SET", "key:0", "v")
		require.NoError(t, err)
	}
	sums, lag := scrape(t, c.Others(follower)...), 0.0
	for shard := range 3 {
		lag += sums[fmt.Sprintf(`flotilla_replication_lag_entries{group="%d"}`, shard)]
	}
	assert.Positive(t, lag)
}

func TestMetricsCountEvictions(t *testing.T) {
	const keys = 100
	c := harness.Start(t, harness.Config{Nodes: 1, Shards: 1, HTTP: true, Args: []string{"--maxmemory-policy", "allkeys-random"}})
	fill(t, c, keys)
	conn := c.ClusterClient()
	defer conn.Close()
	require.NoError(t, conn.ConfigSet(t.Context(), "maxmemory", "1").Err())
	require.NoError(t, harness.Await(func() error {
		if evicted := scrape(t, c.Nodes...)[`flotilla_evicted_keys_total{group="0"}`]; evicted != keys {
			return fmt.Errorf("%v of %d keys are evicted", evicted, keys)
		}
		return nil
	}))
}
