package web

import (
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/test/harness"
)

func TestOnlyProbesAnswerUntilThereIsAClusterAndReadinessNeedsLeaders(t *testing.T) {
	c := harness.Prepare(t, harness.Config{HTTP: true})
	first := c.Nodes[0]
	require.NoError(t, first.Start())
	awaitStatus(t, first, "/healthz", http.StatusOK)
	for _, path := range []string{"/readyz", "/", "/view.json", "/metrics", "/debug/pprof/"} {
		got := get(first, path)
		assert.Equal(t, http.StatusServiceUnavailable, got.status, path)
		assert.Equal(t, "not ready\n", got.body, path)
	}

	require.NoError(t, c.StartAll())
	awaitStatus(t, first, "/readyz", http.StatusOK)
	for _, n := range c.Others(first) {
		n.Kill()
	}
	awaitStatus(t, first, "/readyz", http.StatusServiceUnavailable)
	assert.Equal(t, http.StatusOK, get(first, "/healthz").status)
	require.NoError(t, harness.Await(func() error {
		if m := scrape(t, first); m["flotilla_nodes_unreachable"] != 2 || m[`flotilla_group_has_leader{group="0"}`] != 0 {
			return fmt.Errorf("the metrics show no outage: %v", m)
		}
		return nil
	}))
}

func TestRollingRestartNeedsToWaitOnlyForReadiness(t *testing.T) {
	c := harness.Start(t, harness.Config{HTTP: true})
	status, err := c.Status()
	require.NoError(t, err)
	var stopping atomic.Bool
	var writers sync.WaitGroup
	defer writers.Wait()
	defer stopping.Store(true)
	for _, shard := range status.Shards {
		client, key := c.Client(), harness.TagIn(shard)+"count"
		writers.Go(func() {
			defer client.Close()
			for want := int64(1); !stopping.Load(); {
				reply, err := client.Do("incr", key)
				if err != nil {
					// A command that was on its way as the node closed may or may not have run.
					assert.ErrorIs(t, err, harness.ErrUnknown)
					continue
				}
				assert.GreaterOrEqual(t, reply.Int(), want)
				want = reply.Int() + 1
			}
		})
	}

	for _, n := range c.Nodes {
		require.NoError(t, n.Stop())
		fill(t, c, 2000)
		missed := scrape(t, c.Others(n)[0])
		require.NoError(t, n.Start())
		awaitStatus(t, n, "/readyz", http.StatusOK)
		has := scrape(t, n)
		for _, group := range []string{"0", "1", "2", "control"} {
			series := fmt.Sprintf("flotilla_group_applied_index{group=%q}", group)
			require.Positive(t, missed[series])
			assert.GreaterOrEqual(t, has[series], missed[series], "%s was ready before it had caught up in group %s", n.Addr, group)
		}
	}
}
