package patterns

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/client"
	"github.com/flotilla-kv/flotilla/test/harness"
)

const allowance = 1000

// counter returns a limiter that counts its calls. It has made one, so that its script is loaded.
func (s *site) counter(c *client.Client) *client.Limiter {
	limiter := must(client.NewWindowLimiter(c, s.name, client.Limit{Count: allowance, Period: never}))(s)
	must(limiter.Allow(s.ctx, "k"))(s)
	return limiter
}

// counted returns how many calls came after that one.
func (s *site) counted() int { return must(s.rdb.Get(s.ctx, s.key("window", "k")).Int())(s) - 1 }

func TestCallIsAppliedOnceAndAnsweredThroughLostReplies(t *testing.T) {
	onBothPorts(t, func(s *site) {
		c, proxy := s.proxied()
		limiter := s.counter(c)
		proxy.then(dropReply, uncertain, refuse, dropReply, pass)
		assert.Equal(s, allowance-2, must(limiter.Allow(s.ctx, "k"))(s).Remaining)
		assert.Equal(s, 1, s.counted())
	})
}

func TestProxyMakesPlainGoRedisApplyAWriteTwice(t *testing.T) {
	onBothPorts(t, func(s *site) {
		p, incr := newProxy(s.T), redis.NewScript("return redis.call('INCR', KEYS[1])")
		rdb := s.dial(p)
		must(incr.Run(s.ctx, rdb, []string{s.name}).Int())(s)
		p.then(dropReply, pass)
		assert.Equal(s, 3, must(incr.Run(s.ctx, rdb, []string{s.name}).Int())(s))
	})
}

func TestConcurrentCallsAreEachAppliedOnceThroughLostReplies(t *testing.T) {
	onBothPorts(t, func(s *site) {
		const callers, calls = 40, 5
		c, proxy := s.proxied()
		limiter := s.counter(c)
		// The first two requests go alone, so that the third is likely to be a pipeline.
		proxy.then(pass, pass, dropReply, dropReply, pass, dropReply, pass)
		remaining := make([]int, callers*calls)
		together(callers, func(i int) {
			for j := range calls {
				decision, err := limiter.Allow(s.ctx, "k")
				assert.NoError(s, err)
				remaining[i*calls+j] = decision.Remaining
			}
		})
		assert.Equal(s, callers*calls, s.counted())
		for n := range callers * calls {
			assert.Contains(s, remaining, allowance-2-n)
		}
	})
}

func TestAttemptThatArrivesAfterLaterCallsChangesNothing(t *testing.T) {
	onBothPorts(t, func(s *site) {
		c, proxy := s.proxied()
		sessions := client.NewSessions(c, s.name, client.SessionOptions{})
		id := must(sessions.Create(s.ctx, nil))(s)
		require.NoError(s, sessions.Set(s.ctx, id, map[string]string{"step": "0"}))
		proxy.then(holdRequest, pass)
		require.NoError(s, sessions.Set(s.ctx, id, map[string]string{"step": "1"}))
		require.NoError(s, sessions.Set(s.ctx, id, map[string]string{"step": "2"}))
		require.Equal(s, 1, proxy.deliver())
		assert.Equal(s, map[string]string{"step": "2"}, must(sessions.Get(s.ctx, id))(s))
	})
}

func TestErrorTellsNotAppliedFromUnknown(t *testing.T) {
	for name, c := range map[string]struct {
		mishaps      []mishap
		is, isNot    error
		timesApplied int
	}{
		"refusals":                    {[]mishap{refuse, refuse, full}, client.ErrNotApplied, client.ErrUnknown, 0},
		"a lost reply, then refusals": {[]mishap{dropReply, refuse, full}, client.ErrUnknown, client.ErrNotApplied, 1},
		"UNCERTAIN, then refusals":    {[]mishap{uncertain, refuse, full}, client.ErrUnknown, client.ErrNotApplied, 1},
		"silence":                     {[]mishap{refuse, swallow}, client.ErrUnknown, client.ErrNotApplied, 0},
	} {
		t.Run(name, func(t *testing.T) {
			onBothPorts(t, func(s *site) {
				patterns, proxy := s.proxied()
				limiter := s.counter(patterns)
				ctx, cancel := context.WithCancel(s.ctx)
				defer cancel()
				proxy.then(c.mishaps...)
				last := proxy.scripts.Load() + int64(len(c.mishaps))
				result := later(func() (client.Decision, error) { return limiter.Allow(ctx, "k") })
				if c.mishaps[len(c.mishaps)-1] == swallow {
					s.await("it is sent", func() bool { return proxy.scripts.Load() >= last })
					cancel()
				}
				_, err := result()
				assert.ErrorIs(s, err, c.is)
				assert.NotErrorIs(s, err, c.isNot)
				assert.Equal(s, c.timesApplied, s.counted())
			})
		})
	}
}

func TestCallThatCannotBeSentIsNotApplied(t *testing.T) {
	s := newSite(t, shared, false)
	limiter := s.counter(s.client)
	ended, cancel := context.WithCancel(s.ctx)
	cancel()
	_, err := limiter.Allow(ended, "k")
	assert.ErrorIs(t, err, client.ErrNotApplied)
	assert.Zero(t, s.counted())

	closed := s.dial(nil)
	require.NoError(t, closed.Close())
	sessions := client.NewSessions(client.New(closed), s.name, client.SessionOptions{})
	assert.ErrorIs(t, sessions.Destroy(s.ctx, "id"), client.ErrNotApplied)
}

func TestReceiptsAreFewAndExpire(t *testing.T) {
	s := newSite(t, shared, true)
	limiter := s.counter(s.client)
	for range 20 {
		must(limiter.Allow(s.ctx, "k"))(s)
	}
	receipts := must(s.rdb.Keys(s.ctx, s.key("window", "k")+"?*").Result())(s)
	require.Len(t, receipts, 1)
	ttl := must(s.rdb.PTTL(s.ctx, receipts[0]).Result())(s)
	assert.True(t, ttl > 0 && ttl <= time.Minute, ttl)
}

func TestAnyNameOrKeyIsItsOwnObject(t *testing.T) {
	onBothPorts(t, func(s *site) {
		odd := []string{"", "{", "}", "{}", "%7D", "a:", ":a", "a", ":", "}:call:", "\x00\xff"}
		together(len(odd), func(i int) {
			limiter, _ := client.NewSmoothLimiter(s.client, s.name+odd[i], client.Limit{Count: 1, Period: never})
			for _, key := range odd {
				decision, err := limiter.Allow(s.ctx, key)
				assert.True(s, decision.Allowed, "%q %q: %v", odd[i], key, err)
			}
			queue := client.NewQueue[string](s.client, odd[i]+s.name, client.QueueOptions{MaxJobs: 1})
			_, err := queue.Enqueue(s.ctx, "job")
			assert.NoError(s, err, "%q", odd[i])
		})
	})
}

func TestUserWhoMayNotPublishStillAddsAJobOnce(t *testing.T) {
	t.Parallel()
	s := newSite(t, shared, false)
	must(shared.Nodes[0].Do("ACL", "SETUSER", s.name, "on", ">secret", "~*", "+@all", "resetchannels"))(s)
	s.await("every node knows the user", func() bool {
		return !slices.ContainsFunc(shared.Nodes, func(n *harness.Node) bool {
			user, err := n.Do("ACL", "GETUSER", s.name)
			return err != nil || user.Null
		})
	})
	proxy := newProxy(t)
	rdb := redis.NewClusterClient(&redis.ClusterOptions{Addrs: shared.Addrs(), Username: s.name, Password: "secret", Dialer: proxy.dial})
	defer rdb.Close()
	q := s.queue(client.New(rdb), client.QueueOptions{})
	must(q.Enqueue(s.ctx, 1))(s)
	require.NoError(t, s.rdb.Set(s.ctx, s.key("queue")+":idle", "", 0).Err()) // As when a worker waits.
	proxy.then(dropReply, pass)
	must(q.Enqueue(s.ctx, 2))(s)
	assert.Equal(t, client.QueueCounts{Ready: 2}, must(q.Counts(s.ctx))(s))
}
