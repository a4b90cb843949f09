package cluster

import (
	"context"
	"strconv"
	"sync"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/test/harness"
)

func scanAll(t *testing.T, client *redis.ClusterClient) (keys []string) {
	var mu sync.Mutex
	require.NoError(t, client.ForEachMaster(t.Context(), func(ctx context.Context, master *redis.Client) error {
		mu.Lock()
		defer mu.Unlock()
		for cursor := uint64(0); ; {
			page, next, err := master.Scan(ctx, cursor, "", 7).Result()
			if keys, cursor = append(keys, page...), next; err != nil || cursor == 0 {
				return err
			}
		}
	}))
	return keys
}

func requireSize(t *testing.T, client *redis.ClusterClient, want int) {
	t.Helper()
	size, err := client.DBSize(t.Context()).Result()
	require.NoError(t, err)
	require.EqualValues(t, want, size)
}

func TestGoRedisFansOutOverEveryKeyOnce(t *testing.T) {
	t.Parallel()
	for name, shards := range map[string]int{"some nodes lead nothing": 1, "some nodes lead several shards": 5} {
		t.Run(name, func(t *testing.T) {
			c, ctx := harness.Start(t, harness.Config{Shards: shards}), t.Context()
			client := c.ClusterClient()
			defer client.Close()
			var keys []string
			pipeline := client.Pipeline()
			for i := range 300 {
				keys = append(keys, sampleKey(i))
				pipeline.Set(ctx, sampleKey(i), i, 0)
			}
			_, err := pipeline.Exec(ctx)
			require.NoError(t, err)
			requireSample(t, c.Addrs()...)
			requireSize(t, client, len(keys))
			assert.ElementsMatch(t, keys, scanAll(t, client))

			require.NoError(t, client.ForEachMaster(ctx, func(ctx context.Context, master *redis.Client) error {
				return master.FlushAll(ctx).Err()
			}))
			requireSize(t, client, 0)
			for _, key := range keys {
				require.ErrorIs(t, client.Get(ctx, key).Err(), redis.Nil)
			}
		})
	}
}

func TestGoRedisCarriesOnThroughAFailover(t *testing.T) {
	t.Parallel()
	c, ctx := harness.Start(t, harness.Config{}), t.Context()
	client := c.ClusterClient()
	defer client.Close()
	var keys []string
	for i := range sampleKeys {
		keys = append(keys, sampleKey(i))
		require.NoError(t, client.Set(ctx, sampleKey(i), i, 0).Err())
	}

	leaderOf(t, c, keys[0]).Kill()
	// The client may fail a command while its map still names the dead node.
	require.NoError(t, c.Await(func() error { return client.Set(ctx, keys[0], 0, 0).Err() }))
	require.NoError(t, c.Await(func() error { return client.DBSize(ctx).Err() }))
	for i, key := range keys {
		value, err := client.Get(ctx, key).Result()
		require.NoError(t, err)
		require.Equal(t, strconv.Itoa(i), value)
	}
	requireSize(t, client, len(keys))
	assert.ElementsMatch(t, keys, scanAll(t, client))
}
