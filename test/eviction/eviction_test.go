// Package eviction tests the memory limit on real clusters.
package eviction

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/client"
	"github.com/flotilla-kv/flotilla/client/api"
	"github.com/flotilla-kv/flotilla/test/harness"
)

// The limit holds about 1000 values.
const limitBytes = 256 << 10

var value = strings.Repeat("v", 230)

// A fleet is a cluster, and a client of its first node's standalone port.
type fleet struct {
	*harness.Cluster
	t     *testing.T
	redis *redis.Client
	admin *client.Admin
}

func start(t *testing.T, cfg harness.Config) *fleet {
	t.Parallel()
	cfg.Standalone = true
	f := &fleet{Cluster: harness.Start(t, cfg), t: t}
	f.redis = redis.NewClient(&redis.Options{Addr: f.Nodes[0].StandaloneAddr, ReadTimeout: harness.Patience, MaxRetries: -1})
	f.admin = client.NewAdmin(f.Nodes[0].Addr)
	t.Cleanup(func() { f.redis.Close(); f.admin.Close() })
	return f
}

func limited(policy string) []string {
	return []string{"--maxmemory", strconv.Itoa(limitBytes), "--maxmemory-policy", policy}
}

func (f *fleet) configure(name, value string) {
	require.NoError(f.t, f.redis.ConfigSet(f.t.Context(), name, value).Err())
}

func names(prefix string, count int) (keys []string) {
	for i := range count {
		keys = append(keys, prefix+strconv.Itoa(i))
	}
	return keys
}

// each runs a command for each key, in one pipeline, and returns the first error.
func (f *fleet) each(keys []string, command string, args ...any) error {
	pipe := f.redis.Pipeline()
	for _, key := range keys {
		pipe.Do(f.t.Context(), append([]any{command, key}, args...)...)
	}
	_, err := pipe.Exec(f.t.Context())
	return err
}

func (f *fleet) count(keys []string) int {
	n, err := f.redis.Exists(f.t.Context(), keys...).Result()
	require.NoError(f.t, err)
	return int(n)
}

func (f *fleet) awaitDataWithin(bytes int64) {
	require.NoError(f.t, f.Await(func() error {
		for _, n := range f.Nodes {
			if held, err := n.InfoInt("memory", "used_memory_dataset"); err != nil {
				return err
			} else if held > bytes {
				return fmt.Errorf("%s holds %d bytes", n.Addr, held)
			}
		}
		return nil
	}))
}

// check requires that replicas agree, and returns the number of keys in each shard.
func (f *fleet) check() (keys []int) {
	check, err := f.admin.Check(f.t.Context())
	require.NoError(f.t, err)
	require.True(f.t, check.OK, "%q", check.Problems)
	for _, s := range check.Shards {
		keys = append(keys, s.Keys)
	}
	return keys
}

// awaitLaterTick returns once the clocks of uses have moved on.
func awaitLaterTick() { time.Sleep(70 * time.Millisecond) }

func TestEachPolicyEvictsItsOwnKeys(t *testing.T) {
	f := start(t, harness.Config{Args: limited("noeviction")})
	lasting, hot := names("lasting", 100), names("hot", 60)
	for _, policy := range strings.Fields("allkeys-lru allkeys-lfu allkeys-random volatile-lru volatile-lfu volatile-random volatile-ttl") {
		require.NoError(t, f.redis.FlushAll(t.Context()).Err())
		f.awaitDataWithin(0)
		f.configure("maxmemory-policy", policy)
		require.NoError(t, f.each(hot, "SET", value, "EX", 9000), policy)
		require.NoError(t, f.each(lasting, "SET", value), policy)
		for round := range 12 {
			require.NoError(t, f.each(names(fmt.Sprintf("cold%d:", round), 250), "SET", value, "EX", 1000), policy)
			if strings.HasSuffix(policy, "lru") {
				awaitLaterTick()
			}
			_ = f.each(hot, "GET") // Two shards in three are read on a follower. Some keys may be gone.
		}
		f.awaitDataWithin(limitBytes)
		if strings.HasSuffix(policy, "random") {
			assert.Less(t, f.count(hot), 30, policy)
		} else {
			assert.Greater(t, f.count(hot), 50, policy)
		}
		if strings.HasPrefix(policy, "volatile") {
			assert.Equal(t, len(lasting), f.count(lasting), policy)
		} else {
			assert.Less(t, f.count(lasting), 50, policy)
		}
		for _, keys := range f.check() {
			assert.InDelta(t, 330, keys, 90, "a shard's share under %s", policy)
		}
	}
}

func TestAFullClusterRefusesOnlyGrowth(t *testing.T) {
	f := start(t, harness.Config{Nodes: 1, Shards: 1, Args: limited("noeviction")})
	keys := names("key", 2000)
	for _, policy := range []string{"noeviction", "volatile-lru"} {
		f.configure("maxmemory-policy", policy)
		assert.ErrorContains(t, f.each(keys, "SET", value), "OOM", policy)
		assert.NoError(t, f.each(keys[:100], "GET"))
		assert.NoError(t, f.each(keys[:500], "DEL"))
		assert.NoError(t, f.each(keys[:100], "SET", value))
	}
	evicted, err := f.Nodes[0].InfoInt("stats", "evicted_keys")
	require.NoError(t, err)
	assert.Zero(t, evicted)
}

func TestALowerLimitEvictsInTheBackgroundAndTellsClients(t *testing.T) {
	f, ctx := start(t, harness.Config{Nodes: 1, Shards: 1, Args: []string{"--maxmemory-policy", "allkeys-lru"}}), t.Context()
	require.NoError(t, f.each(names("key", 5000), "SET", value))
	f.configure("notify-keyspace-events", "Ke")
	events := f.redis.Subscribe(ctx, "__keyspace@0__:key7")
	defer events.Close()
	_, err := events.Receive(ctx)
	require.NoError(t, err)
	assert.ErrorIs(t, f.redis.Watch(ctx, func(tx *redis.Tx) error {
		f.configure("maxmemory", "1")
		f.awaitDataWithin(0)
		_, err := tx.TxPipelined(ctx, func(pipe redis.Pipeliner) error { return pipe.Del(ctx, "key7").Err() })
		return err
	}, "key7"), redis.TxFailedErr)
	event, err := events.ReceiveTimeout(ctx, harness.Patience)
	require.NoError(t, err)
	assert.Equal(t, "evicted", event.(*redis.Message).Payload)
	evicted, err := f.Nodes[0].InfoInt("stats", "evicted_keys")
	require.NoError(t, err)
	assert.EqualValues(t, 5000, evicted)
}

func TestTheLeaderKnowsOfUsesOnFollowersAndOfRestoredOnes(t *testing.T) {
	f, ctx := start(t, harness.Config{}), t.Context()
	keys := names("key", 20) // Of all three shards.
	require.NoError(t, f.each(keys, "SET", value))
	assert.ErrorContains(t, f.redis.ObjectIdleTime(ctx, keys[0]).Err(), "noeviction")
	payload := f.redis.Dump(ctx, keys[0]).Val()

	f.configure("maxmemory-policy", "allkeys-lru")
	require.NoError(t, f.each(keys, "RESTORE", 0, payload, "REPLACE", "IDLETIME", 5000))
	for _, key := range keys {
		assert.InDelta(t, 5100, f.redis.ObjectIdleTime(ctx, key).Val().Seconds(), 101)
		require.NoError(t, f.redis.Get(ctx, key).Err())
		assert.Less(t, f.redis.ObjectIdleTime(ctx, key).Val().Seconds(), 200.0)
	}
	f.configure("lfu-decay-time", "0")
	f.configure("maxmemory-policy", "allkeys-lfu")
	require.NoError(t, f.each(keys, "RESTORE", 0, payload, "REPLACE", "FREQ", 100))
	assert.EqualValues(t, 100, f.redis.ObjectFreq(ctx, keys[0]).Val())
}

func TestTheLeaderHeedsAFollowerWithASmallerLimit(t *testing.T) {
	f := start(t, harness.Config{Shards: 1, Args: []string{"--maxmemory-policy", "allkeys-lru"}})
	leader, err := f.LeaderOf("key")
	require.NoError(t, err)
	small := f.Others(leader)[1]
	small.Kill()
	small.Args = append(small.Args, "--maxmemory", strconv.Itoa(limitBytes))
	require.NoError(t, small.Start())
	require.NoError(t, f.WaitHealthy())
	require.NoError(t, f.each(names("key", 3000), "SET", value))
	f.awaitDataWithin(limitBytes)
	assert.InDelta(t, 1000, f.check()[0], 100)

	f.configure("maxmemory-policy", "noeviction")
	round := 0
	require.NoError(t, f.Await(func() error {
		round++
		if err := f.each(names(fmt.Sprintf("more%d:", round), 10), "SET", value); !redis.HasErrorPrefix(err, "OOM") {
			return fmt.Errorf("writes gave %v", err) //nolint:errorlint // It may be nil.
		}
		return nil
	}))
}

func TestEvictionGoesOnThroughAReshardAndAFailover(t *testing.T) {
	f := start(t, harness.Config{Shards: 2, Args: limited("allkeys-lru")})
	round := 0
	write := func() error {
		round++
		err := f.each(names(fmt.Sprintf("key%d:", round), 300), "SET", value)
		require.False(t, redis.HasErrorPrefix(err, "OOM"))
		return err
	}
	for range 5 {
		require.NoError(t, write())
	}
	_, err := f.admin.Rebalance(t.Context(), api.Rebalance{Shards: 3}, client.Apply)
	require.NoError(t, err)
	require.NoError(t, f.Await(func() error {
		if err := write(); err != nil {
			return err
		}
		status, err := f.Status()
		if err == nil && (len(status.Shards) < 3 || status.Shards[2].Slots.Len() < 5400) {
			err = fmt.Errorf("slots are still moving after %d rounds", round)
		}
		return err
	}))
	require.NoError(t, f.WaitSettled())

	f.Nodes[1].Kill() // Each node leads a shard.
	for range 5 {
		require.NoError(t, f.Await(write))
	}
	require.NoError(t, f.Nodes[1].Start())
	require.NoError(t, f.WaitSettled())
	f.awaitDataWithin(limitBytes)
	for _, keys := range f.check() {
		assert.InDelta(t, 330, keys, 90)
	}
}
