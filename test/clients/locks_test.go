package clients

import (
	"errors"
	"testing"
	"time"

	"github.com/go-redis/redis_rate/v10"
	"github.com/go-redsync/redsync/v4"
	"github.com/go-redsync/redsync/v4/redis/goredis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// faults are what a key's shard goes through, in turn.
func (f fleet) faults(key string) []func() {
	return []func(){func() { f.failOver(key) }, f.heal, func() { f.moveSlotOf(key) }}
}

func TestRedsyncLockKeepsItsOneHolder(t *testing.T) {
	t.Parallel()
	const key = "lock"
	f := start(t, 3)
	newMutex := func() *redsync.Mutex {
		return redsync.New(goredis.NewPool(newGoRedis(t, cluster, f.Addrs()))).NewMutex(key, redsync.WithExpiry(5*time.Minute))
	}
	holder, rival := newMutex(), newMutex()
	require.NoError(t, holder.Lock())
	for _, fault := range f.faults(key) {
		fault()
		f.await(func() error {
			err := rival.TryLock()
			require.Error(t, err, "the lock has two holders")
			_, taken := errors.AsType[*redsync.ErrTaken](err)
			return unless(taken, "the rival got no answer: %v", err)
		})
		f.await(func() error {
			extended, err := holder.Extend()
			return unless(extended, "the lock was not extended: %v", err)
		})
	}
	assert.True(t, must(holder.Unlock())(t))
	assert.NoError(t, rival.Lock())
}

func TestRedisRateForgetsNothingThatItAllowed(t *testing.T) {
	t.Parallel()
	const name, key = "user", "rate:user"
	f := start(t, 3)
	limiter := redis_rate.NewLimiter(newGoRedis(t, cluster, f.Addrs()))
	limit := redis_rate.Limit{Rate: 1, Period: time.Hour, Burst: 4}
	allow := func() *redis_rate.Result { return must(limiter.Allow(t.Context(), name, limit))(t) }
	require.Equal(t, 1, allow().Allowed)
	for _, fault := range f.faults(key) {
		fault()
		f.await(func() error { // Asking for nothing is safe to repeat until the client has found the leader.
			_, err := limiter.AllowN(t.Context(), name, limit, 0)
			return err
		})
		require.Equal(t, 1, allow().Allowed)
	}
	refused := allow()
	assert.Zero(t, refused.Allowed)
	assert.Positive(t, refused.RetryAfter)
}
