package clients

import (
	"context"
	"errors"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/test/harness"
)

// Redisson is for Java, so these tests have a lock that behaves as its RLock does: a hash from
// the holder's name to its number of holds, which expires unless a watchdog renews it.
const (
	lockKey     = "orders"
	lockChannel = "unlocked:{orders}"
	renewEvery  = 500 * time.Millisecond
)

// Each script takes a holder's name and a lease in ms. Acquire and release return the holds that
// it then has.
var (
	acquireScript = redis.NewScript(`
		if redis.call('EXISTS', KEYS[1]) == 1 and redis.call('HEXISTS', KEYS[1], ARGV[1]) == 0 then return 0 end
		local holds = redis.call('HINCRBY', KEYS[1], ARGV[1], 1)
		redis.call('PEXPIRE', KEYS[1], ARGV[2])
		return holds`)
	renewScript = redis.NewScript(`
		return redis.call('HEXISTS', KEYS[1], ARGV[1]) == 1 and redis.call('PEXPIRE', KEYS[1], ARGV[2]) or 0`)
	releaseScript = redis.NewScript(`
		if redis.call('HEXISTS', KEYS[1], ARGV[1]) == 0 then return redis.error_reply('not the holder') end
		local holds = redis.call('HINCRBY', KEYS[1], ARGV[1], -1)
		if holds == 0 then
			redis.call('DEL', KEYS[1])
			redis.call('PUBLISH', KEYS[2], ARGV[1])
			redis.call('SPUBLISH', KEYS[2], ARGV[1])
		end
		return holds`)
)

type contender struct {
	client redis.UniversalClient
	name   string
	lease  time.Duration
}

func (f fleet) contender(name string, lease time.Duration) contender {
	return contender{newGoRedis(f.t, cluster, f.Addrs()), name, lease}
}

func (c contender) run(ctx context.Context, script *redis.Script) (int, error) {
	return script.Run(ctx, c.client, []string{lockKey, lockChannel}, c.name, c.lease.Milliseconds()).Int()
}

// watch renews the lock until the test ends.
func (c contender) watch(t *testing.T) {
	var watchdog sync.WaitGroup
	t.Cleanup(watchdog.Wait)
	watchdog.Go(func() {
		for ticks := time.Tick(renewEvery); t.Context().Err() == nil; <-ticks {
			_, _ = c.run(t.Context(), renewScript) // The next tick makes up for a failure.
		}
	})
}

func TestRedissonStyleLockIsReentrantRenewedAndWakesItsWaiters(t *testing.T) {
	t.Parallel()
	const lease = 15 * time.Second
	f, ctx := start(t, 3), t.Context()
	holder, waiter := f.contender("holder", lease), f.contender("waiter", lease)
	require.Equal(t, 1, must(holder.run(ctx, acquireScript))(t))
	require.Equal(t, 2, must(holder.run(ctx, acquireScript))(t))
	outlived := time.Now().Add(lease + time.Second)
	holder.watch(t)
	for _, fault := range f.faults(lockKey) {
		fault()
	}
	f.await(func() error {
		holds, err := waiter.run(ctx, acquireScript)
		require.Zero(t, holds, "the lock has two holders")
		return errors.Join(err, unless(time.Now().After(outlived), "the first lease has not run out"))
	})
	_, err := waiter.run(ctx, releaseScript)
	require.ErrorContains(t, err, "not the holder")

	elsewhere := newGoRedis(t, plain, []string{f.followerOf(lockKey).Addr})
	subscriptions := []*redis.PubSub{elsewhere.Subscribe(ctx, lockChannel), waiter.client.SSubscribe(ctx, lockChannel)}
	for _, s := range subscriptions {
		defer s.Close()
		require.IsType(t, &redis.Subscription{}, must(s.ReceiveTimeout(ctx, harness.Patience))(t))
	}
	require.Equal(t, 1, must(holder.run(ctx, releaseScript))(t))
	require.Zero(t, must(waiter.run(ctx, acquireScript))(t))
	require.Zero(t, must(holder.run(ctx, releaseScript))(t))
	for _, s := range subscriptions {
		assert.Equal(t, &redis.Message{Channel: lockChannel, Payload: holder.name}, must(s.ReceiveTimeout(ctx, harness.Patience))(t))
	}
	assert.Equal(t, 1, must(waiter.run(ctx, acquireScript))(t))
}

func TestRedissonStyleLockIsFreedWithoutItsWatchdog(t *testing.T) {
	t.Parallel()
	f, ctx := start(t, 3), t.Context()
	require.Equal(t, 1, must(f.contender("gone", time.Second).run(ctx, acquireScript))(t))
	waiter := f.contender("waiter", time.Minute)
	f.await(func() error {
		holds, err := waiter.run(ctx, acquireScript)
		return errors.Join(err, unless(holds == 1, "the lock is still held"))
	})

	// Redisson gives up a lock that has reached fewer replicas than INFO lists.
	leader := f.leaderOf(lockKey)
	replicas := must(leader.InfoInt("replication", "connected_slaves"))(t)
	assert.GreaterOrEqual(t, must(leader.Do("WAIT", strconv.FormatInt(replicas, 10), "1000"))(t).Int(), replicas)
}
