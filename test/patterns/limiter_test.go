package patterns

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/client"
)

type newLimiter func(*client.Client, string, client.Limit) (*client.Limiter, error)

func withBothLimiters(t *testing.T, test func(*site, newLimiter)) {
	t.Parallel()
	for name, create := range map[string]newLimiter{"window": client.NewWindowLimiter, "smooth": client.NewSmoothLimiter} {
		t.Run(name, func(t *testing.T) { onBothPorts(t, func(s *site) { test(s, create) }) })
	}
}

func TestLimiterAllowsExactlyItsCountThroughLostReplies(t *testing.T) {
	withBothLimiters(t, func(s *site, create newLimiter) {
		c, proxy := s.proxied()
		proxy.then(dropReply, pass, dropReply, dropReply, pass)
		limit := client.Limit{Count: 25, Period: 100 * never}
		limiters := []*client.Limiter{must(create(c, s.name, limit))(s), must(create(s.client, s.name, limit))(s)}
		var allowed atomic.Int64
		together(60, func(i int) {
			if decision, err := limiters[i%2].Allow(s.ctx, "k"); assert.NoError(s, err) && decision.Allowed {
				allowed.Add(1)
			}
		})
		assert.EqualValues(s, limit.Count, allowed.Load())
	})
}

func TestLimiterSaysWhatRemainsAndChargesNothingForARefusal(t *testing.T) {
	withBothLimiters(t, func(s *site, create newLimiter) {
		limiter := must(create(s.client, s.name, client.Limit{Count: 10, Period: 10 * never}))(s)
		first := must(limiter.AllowN(s.ctx, "k", 7))(s)
		assert.Equal(s, client.Decision{Allowed: true, Remaining: 3, ResetAfter: first.ResetAfter}, first)

		refused := must(limiter.AllowN(s.ctx, "k", 4))(s)
		assert.False(s, refused.Allowed)
		assert.Equal(s, 3, refused.Remaining)
		assert.True(s, never/2 < refused.RetryAfter && refused.RetryAfter <= refused.ResetAfter, "%+v", refused)

		last := must(limiter.AllowN(s.ctx, "k", 3))(s)
		assert.True(s, last.Allowed)
		assert.Zero(s, last.Remaining)
		assert.InEpsilon(s, 10*never, last.ResetAfter, 0.01)

		for _, n := range []int{-1, 0, 11} {
			_, err := limiter.AllowN(s.ctx, "other", n)
			assert.ErrorIs(s, err, client.ErrNotApplied)
		}
	})
}

func TestLimiterAllowsACallAfterRetryAfter(t *testing.T) {
	withBothLimiters(t, func(s *site, create newLimiter) {
		const calls, period = 5, 50 * time.Millisecond
		limiter := must(create(s.client, s.name, client.Limit{Count: 1, Period: period}))(s)
		for allowed, refusals := 0, 0; allowed < calls; {
			if decision := must(limiter.Allow(s.ctx, "k"))(s); decision.Allowed {
				allowed++
			} else {
				refusals++
				assert.LessOrEqual(s, decision.RetryAfter, period+time.Millisecond)
				require.Less(s, refusals, 10*calls, "RetryAfter is too short")
				time.Sleep(decision.RetryAfter)
			}
		}
	})
}

func TestLimiterRefusesALimitThatItCannotKeep(t *testing.T) {
	for _, limit := range []client.Limit{{}, {Count: 1}, {Period: time.Second}, {Count: -1, Period: time.Second}, {Count: 1, Period: 1}, {Count: 1, Period: 1 << 62}} {
		for _, create := range []newLimiter{client.NewWindowLimiter, client.NewSmoothLimiter} {
			_, err := create(nil, "name", limit)
			assert.Error(t, err, "%+v", limit)
		}
	}
	_, err := client.NewSmoothLimiter(nil, "name", client.Limit{Count: 1, Period: never, Burst: 1 << 30})
	assert.Error(t, err)
}
