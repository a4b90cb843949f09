package patterns

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/client"
	"github.com/flotilla-kv/flotilla/client/api"
	"github.com/flotilla-kv/flotilla/slots"
	"github.com/flotilla-kv/flotilla/test/harness"
)

// A waiter for a lasting lock gets it in time only if it is woken.
var lasting = client.LockOptions{TTL: never}

func (s *site) assertLocked() {
	s.Helper()
	_, err := s.another().TryLock(s.ctx, s.name, lasting)
	assert.ErrorIs(s, err, client.ErrLocked)
}

func TestLockHasOneHolderAtATimeAndGrowingTokens(t *testing.T) {
	onBothPorts(t, func(s *site) {
		clients := []*client.Client{s.client, s.another(), s.another()}
		var holders, last atomic.Int64
		together(12, func(i int) {
			for range 5 {
				lock, err := clients[i%len(clients)].Lock(s.ctx, s.name, lasting)
				if !assert.NoError(s, err) {
					return
				}
				assert.EqualValues(s, 1, holders.Add(1))
				assert.Greater(s, lock.Token(), last.Swap(lock.Token()))
				assert.NoError(s, s.rdb.Exists(s.ctx, s.name).Err())
				holders.Add(-1)
				assert.NoError(s, lock.Unlock(s.ctx))
			}
		})
	})
}

func TestLockIsEnteredAgainThroughItsContext(t *testing.T) {
	onBothPorts(t, func(s *site) {
		outer := must(s.client.TryLock(s.ctx, s.name, lasting))(s)
		_, err := s.client.TryLock(s.ctx, s.name, lasting)
		assert.ErrorIs(s, err, client.ErrLocked, "without the context")

		inner := must(s.client.Lock(outer.Context(), s.name, lasting))(s)
		assert.Equal(s, outer.Token(), inner.Token())
		require.NoError(s, inner.Unlock(s.ctx))
		require.NoError(s, inner.Unlock(s.ctx))
		assert.NoError(s, outer.Context().Err())
		s.assertLocked()

		require.NoError(s, outer.Unlock(outer.Context()))
		assert.ErrorIs(s, context.Cause(outer.Context()), context.Canceled)
		assert.NoError(s, must(s.another().TryLock(s.ctx, s.name, lasting))(s).Unlock(s.ctx))
	})
}

func TestLockWaiterSleepsUntilItIsWoken(t *testing.T) {
	onBothPorts(t, func(s *site) {
		held := must(s.client.Lock(s.ctx, s.name, lasting))(s)
		rival, proxy := s.proxied()
		next := later(func() (*client.Lock, error) { return rival.Lock(s.ctx, s.name, lasting) })
		s.awaitListener(s.key("lock"))

		brief, cancel := context.WithTimeout(s.ctx, 300*time.Millisecond)
		defer cancel()
		_, err := s.another().Lock(brief, s.name, lasting)
		assert.ErrorIs(s, err, context.DeadlineExceeded)
		assert.LessOrEqual(s, proxy.scripts.Load(), int64(3), "before it queues, when its turn comes, and once it has subscribed")

		proxy.hangUp()
		require.NoError(s, held.Unlock(s.ctx))
		assert.Greater(s, must(next())(s).Token(), held.Token())
	})
}

func TestWatchdogKeepsALockPastItsTTL(t *testing.T) {
	t.Parallel()
	s := newSite(t, shared, false)
	lock := must(s.client.Lock(s.ctx, s.name, client.LockOptions{TTL: 4 * time.Second}))(s)
	first := must(s.rdb.PExpireTime(s.ctx, s.key("lock")).Result())(s)
	s.await("the first deadline has passed", func() bool { return s.rdb.Time(s.ctx).Val().UnixMilli() > first.Milliseconds() })
	s.assertLocked()
	assert.NoError(t, lock.Unlock(s.ctx))
}

func TestHolderThatIsCutOffKnowsBeforeAnotherGetsTheLock(t *testing.T) {
	onBothPorts(t, func(s *site) {
		holder, proxy := s.proxied()
		lock := must(holder.Lock(s.ctx, s.name, client.LockOptions{TTL: time.Second}))(s)
		proxy.then(swallow)
		next := must(s.client.Lock(s.ctx, s.name, lasting))(s)
		assert.Error(s, lock.Context().Err())
		assert.ErrorIs(s, context.Cause(lock.Context()), client.ErrLockLost)
		assert.Greater(s, next.Token(), lock.Token(), "though the key expired")

		proxy.then(pass)
		assert.ErrorIs(s, lock.Unlock(s.ctx), client.ErrLockLost)
		s.assertLocked()
	})
}

func TestContextEndsWhenALockIsDeleted(t *testing.T) {
	s := newSite(t, shared, false)
	lock := must(s.client.Lock(s.ctx, s.name, client.LockOptions{TTL: time.Second}))(s)
	require.NoError(t, s.rdb.Del(s.ctx, s.key("lock")).Err())
	receive(s, lock.Context().Done())
	assert.ErrorIs(t, context.Cause(lock.Context()), client.ErrLockLost)
	assert.Greater(t, must(s.client.TryLock(s.ctx, s.name, lasting))(s).Token(), lock.Token())
}

func TestLockIsTakenAndReleasedThroughLostReplies(t *testing.T) {
	onBothPorts(t, func(s *site) {
		c, proxy := s.proxied()
		proxy.dropEveryOther()
		for range 3 {
			assert.NoError(s, must(c.TryLock(s.ctx, s.name, lasting))(s).Unlock(s.ctx))
		}
	})
}

func TestLockThatIsGrantedAfterItsCallerGaveUpIsReleased(t *testing.T) {
	onBothPorts(t, func(s *site) {
		c, proxy := s.proxied()
		require.NoError(s, must(c.TryLock(s.ctx, s.name, lasting))(s).Unlock(s.ctx))
		proxy.then(dropReply, full, pass)
		_, err := c.TryLock(s.ctx, s.name, lasting)
		require.ErrorIs(s, err, client.ErrUnknown)
		assert.NoError(s, must(s.client.Lock(s.ctx, s.name, lasting))(s).Unlock(s.ctx))
	})
}

func TestLockAndItsWaiterOutlastAKilledLeaderAndASlotMove(t *testing.T) {
	t.Parallel()
	s := newSite(t, harness.Start(t, harness.Config{Shards: 1}), false)
	key, rival := s.key("lock"), s.another()
	for _, fault := range []func(){
		func() {
			admin, slot := harness.NewAdmin(s.cluster.Nodes[0].Addr), slots.Of([]byte(key))
			defer admin.Close()
			plan := must(admin.Reshard(s.ctx, api.Reshard{Slots: slots.Ranges{{slot, slot}}}, client.Apply))(s)
			must(admin.WaitJob(s.ctx, plan.Job, nil))(s)
		},
		func() { must(s.cluster.LeaderOf(key))(s).Kill() },
	} {
		held := must(s.client.Lock(s.ctx, s.name, lasting))(s)
		waiting := later(func() (*client.Lock, error) { return rival.Lock(s.ctx, s.name, lasting) })
		s.awaitListener(key)
		fault()
		s.assertLocked()
		require.NoError(t, held.Unlock(s.ctx))
		next := must(waiting())(s)
		assert.Greater(t, next.Token(), held.Token())
		require.NoError(t, next.Unlock(s.ctx))
	}
}
