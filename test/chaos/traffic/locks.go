package traffic

import (
	"strconv"
	"time"

	"github.com/flotilla-kv/flotilla/test/chaos/check"
	"github.com/flotilla-kv/flotilla/test/harness"
	"github.com/flotilla-kv/flotilla/test/linear"
)

const (
	minTTL = 100 * time.Millisecond
	maxTTL = 3 * time.Second

	acquireScript = `return {redis.call('SET', KEYS[1], ARGV[1], 'NX', 'PX', ARGV[2]), redis.call('PEXPIRETIME', KEYS[1])}`
	releaseScript = `if redis.call('GET', KEYS[1]) == ARGV[1] then return redis.call('DEL', KEYS[1]) end return 0`
)

// locks is the workload of keys that are set if absent, with a TTL. Some are released, and the
// others are left to expire.
type locks struct{ keys linear.Keys }

func (w *locks) join(c *client) func(tag string) {
	held := map[string]check.LockOp{} // By tag.
	return func(tag string) {
		key := w.keys.Current(tag + "lock")
		mine, holds := held[tag]
		delete(held, tag)
		switch {
		case c.readOnly:
			w.inspect(c, key, c.once(key, "GET", key))
		case holds && c.coin():
			w.release(c, mine.Key, mine.Token)
		default:
			if op := w.acquire(c, key); op.OK {
				held[tag] = op
			}
		}
	}
}

func (w *locks) audit(c *client) error {
	return readEach(&w.keys, func(key string) harness.Result { return w.inspect(c, key, c.once(key, "GET", key)) })
}

func (w *locks) inspect(c *client, key string, get func() harness.Result) harness.Result {
	attempt, r := c.attempt(&w.keys, key, get)
	record(c, &c.history.Locks, check.LockOp{Attempt: attempt, Kind: check.Inspect, Token: string(r.Reply.Text)})
	return r
}

func (w *locks) acquire(c *client, key string) check.LockOp {
	ttl := (minTTL + time.Duration(c.random.Int64N(int64(maxTTL-minTTL)))).Truncate(time.Millisecond)
	op, millis := check.LockOp{Kind: check.Acquire, Token: c.unique(), TTL: ttl}, strconv.FormatInt(ttl.Milliseconds(), 10)
	try := func() harness.Result {
		return c.Transact(key, []string{"SET", key, op.Token, "NX", "PX", millis}, []string{"PEXPIRETIME", key})
	}
	if c.coin() {
		try = c.once(key, "EVAL", acquireScript, "1", key, op.Token, millis)
	}
	var r harness.Result
	if op.Attempt, r = c.attempt(&w.keys, key, try); c.complete(key, r, 2) && !r.Reply.Items[0].Null {
		op.OK, op.Deadline = true, time.UnixMilli(r.Reply.Items[1].Int()).Sub(c.history.Started)
	}
	record(c, &c.history.Locks, op)
	return op
}

func (w *locks) release(c *client, key, token string) {
	try := c.once(key, "EVAL", releaseScript, "1", key, token)
	if c.coin() {
		owner := w.inspect(c, key, func() harness.Result { return c.Watch(key).Only() })
		if owner.Fate != harness.Answered || string(owner.Reply.Text) != token {
			c.Close() // That ends the watch, which would abort the next acquire.
			return
		}
		try = func() harness.Result { return c.Transact(key, []string{"DEL", key}).Only() }
	}
	attempt, r := c.attempt(&w.keys, key, try)
	record(c, &c.history.Locks, check.LockOp{Attempt: attempt, Kind: check.Release, Token: token, OK: r.Reply.Int() == 1})
}
