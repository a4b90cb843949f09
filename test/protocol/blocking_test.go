package protocol

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/test/harness"
)

// A blocker is a blocking command on the key {t}k. In its lines, T is the timeout and # the
// number of an element.
type blocker struct {
	wait, reply string
	feed, take  string // These add an element, and take one without blocking.
}

var blockers = []blocker{
	{"BLPOP {t}k T", "*[${t}k $e#]", "RPUSH {t}k e#", "LPOP {t}k"},
	{"BRPOP {t}other {t}k T", "*[${t}k $e#]", "LPUSH {t}k e#", "LPOP {t}k"},
	{"BRPOPLPUSH {t}k {t}to T", "$e#", "LPUSH {t}k e#", "LPOP {t}k"},
	{"BLMOVE {t}k {t}to left left T", "$e#", "RPUSH {t}k e#", "LPOP {t}k"},
	{"BLMPOP T 1 {t}k left", "*[${t}k *[$e#]]", "RPUSH {t}k e#", "LPOP {t}k"},
	{"BZPOPMIN {t}k T", "*[${t}k $e# $#]", "ZADD {t}k # e#", "ZMPOP 1 {t}k MIN"},
	{"BZPOPMAX {t}k T", "*[${t}k $e# $-#]", "ZADD {t}k -# e#", "ZMPOP 1 {t}k MIN"},
	{"BZMPOP T 1 {t}k MIN", "*[${t}k *[*[$e# $#]]]", "ZADD {t}k # e#", "ZMPOP 1 {t}k MIN"},
	{"XREAD BLOCK T streams {t}k $", "*[*[${t}k *[*[$#-0 *[$f $e#]]]]]", "XADD {t}k # f e#", ""},
	{
		"XREADGROUP GROUP g c count 1 BLOCK T streams {t}k >", "*[*[${t}k *[*[$#-0 *[$f $e#]]]]]",
		"XADD {t}k # f e#", "XREADGROUP GROUP g other STREAMS {t}k >",
	},
}

func nth(line string, n int) string { return strings.ReplaceAll(line, "#", fmt.Sprint(n)) }

func (b blocker) waitFor(timeout time.Duration) string {
	if b.wait[0] == 'X' {
		return strings.Replace(b.wait, " T", fmt.Sprint(" ", timeout.Milliseconds()), 1)
	}
	return strings.Replace(b.wait, " T", fmt.Sprint(" ", timeout.Seconds()), 1)
}

// forEachBlocker gives each test a connection to the leader of a replicated shard.
func forEachBlocker(t *testing.T, test func(t *testing.T, b blocker, c *client)) {
	cluster := trio.use(t)
	for _, b := range blockers {
		t.Run(strings.Fields(b.wait)[0], func(t *testing.T) {
			c := dial(t, leaderOf(t, cluster, "{t}").Addr)
			if c.check("FLUSHALL", "+OK"); b.wait[0] == 'X' {
				c.check("XGROUP CREATE {t}k g $ MKSTREAM", "+OK")
			}
			test(t, b, c)
		})
	}
}

func TestWaitersAreServedInOrderAndNobodyOvertakesThem(t *testing.T) {
	forEachBlocker(t, func(t *testing.T, b blocker, c *client) {
		var waiters []*client
		var feeds []string
		for i := range 4 {
			waiters, feeds = append(waiters, dial(t, c.addr).block(b.waitFor(0))), append(feeds, nth(b.feed, i+1))
		}
		if b.take == "" { // Reading takes nothing, so all get the same.
			c.do(feeds[0])
			for _, w := range waiters {
				w.expect(nth(b.reply, 1))
			}
			return
		}
		c.send(append(feeds, b.take)...)
		for i, w := range waiters {
			w.expect(nth(b.reply, i+1))
			c.read()
		}
		assert.Contains(t, []string{"$-1", "*-1"}, c.read())
	})
}

func TestNobodyOvertakesTheWaitersOfAKeyThatArrivesWhole(t *testing.T) {
	c := dial(t, loneNode(t).Addr)
	var waiters []*client
	for i := range 12 {
		waiters = append(waiters, dial(t, c.addr).block("BLPOP {t}k 0"))
		c.do(nth("RPUSH {t}staged e#", i))
	}
	c.send("RENAME {t}staged {t}k", "LPOP {t}k")
	c.expect("+OK", "$-1")
	for i, w := range waiters {
		w.expect(nth("*[${t}k $e#]", i))
	}
}

func TestAWaiterThatHasGivenUpTakesNothing(t *testing.T) {
	const timeout = 30 * time.Millisecond
	forEachBlocker(t, func(t *testing.T, b blocker, c *client) {
		started := time.Now()
		c.check(b.waitFor(timeout), "*-1")
		assert.GreaterOrEqual(t, time.Since(started), timeout)
		dial(t, c.addr).block(b.waitFor(0)).leave()
		unblocked, killed := dial(t, c.addr).block(b.waitFor(0)), dial(t, c.addr).block(b.waitFor(0))
		patient := dial(t, c.addr).block(b.waitFor(time.Hour))

		c.send("CLIENT UNBLOCK "+unblocked.id+" ERROR", "CLIENT KILL ID "+killed.id, nth(b.feed, 1))
		c.expect(":1", ":1")
		unblocked.expect("-UNBLOCKED client unblocked via CLIENT UNBLOCK")
		killed.expect(hungUp)
		patient.expect(nth(b.reply, 1))
	})
}

func TestCommandsBehindABlockedOneWaitTheirTurn(t *testing.T) {
	forEachBlocker(t, func(t *testing.T, b blocker, c *client) {
		w := dial(t, c.addr).block("INCR {t}n", b.waitFor(0), "INCR {t}n")
		w.expect(":1")
		w.send("INCR {t}n", "PING")
		c.check("GET {t}n", "$1")
		c.do(nth(b.feed, 1))
		w.expect(nth(b.reply, 1), ":2", ":3", "+PONG")
	})
}

func TestTimeoutsThatRaceWithPushesLoseNothing(t *testing.T) {
	const jobs = 300
	addr := leaderOf(t, trio.use(t), "k").Addr
	producer, consumer := dial(t, addr), dial(t, addr)
	received := 0
	for i := range jobs {
		consumer.send("BLPOP k 0.001")
		time.Sleep(time.Duration(i%20) * 100 * time.Microsecond) // Sweeps the push across the deadline.
		producer.check("RPUSH k job", ":1")
		if consumer.read() == "*-1" {
			producer.check("LPOP k", "$job")
		} else {
			received++
		}
	}
	assert.Positive(t, received)
	producer.check("LLEN k", ":0")
}

func TestAThousandWaitersAreServedInOrder(t *testing.T) {
	c := dial(t, leaderOf(t, trio.use(t), "k").Addr)
	waiters, push := make([]*client, 1000), []string{"RPUSH", "k"}
	for i := range waiters {
		waiters[i], push = dial(t, c.addr), append(push, fmt.Sprint(i))
		waiters[i].send("PING", "BLPOP k 0")
		waiters[i].expect("+PONG") // Replies are sent once the connection has to wait.
	}
	assert.Contains(t, c.do("INFO clients"), "blocked_clients:1000")
	for _, job := range push[2:102] {
		c.check("RPUSH k "+job, ":1")
	}
	c.call(append(push[:2], push[102:]...)...)
	for i, w := range waiters {
		w.expect(nth("*[$k $#]", i))
	}
	c.check("LLEN k", ":0")
}

// depose freezes a node until another leads the shard of key, and returns that one.
func depose(t *testing.T, c *harness.Cluster, old *harness.Node, key string) *harness.Node {
	require.NoError(t, old.Pause())
	return leaderOf(t, c, key)
}

func TestAChangeOfLeaderReachesWaitersWatchersAndSubscribers(t *testing.T) {
	t.Parallel()
	cluster := harness.Start(t, harness.Config{Shards: 1})
	old := leaderOf(t, cluster, "")
	watcher, subscriber := dial(t, old.Addr), dial(t, old.Addr)
	watcher.check("XGROUP CREATE {t}s g $ MKSTREAM", "+OK")
	var waiters []*client
	for _, b := range blockers {
		line := b.waitFor(0)
		if line[0] == 'X' {
			line = strings.ReplaceAll(line, "{t}k", "{t}s")
		}
		waiters = append(waiters, dial(t, old.Addr).block(line, "SET {t}behind v"))
	}
	watcher.check("WATCH {t}w", "+OK")
	subscriber.check("SSUBSCRIBE {t}c", "*[$ssubscribe ${t}c :1]")

	next := depose(t, cluster, old, "")
	c := dial(t, next.Addr)
	c.send("SET {t}w v", "DEL {t}w")
	c.expect("+OK", ":1")
	require.NoError(t, old.Resume())
	for _, w := range waiters {
		w.expect(movedTo(next, "{t}"), movedTo(next, "{t}"))
	}
	subscriber.expect("*[$sunsubscribe ${t}c :0]")
	subscriber.check("SSUBSCRIBE {t}c", movedTo(next, "{t}"))

	// The watcher's node must lead again for its EXEC to run. The third misses a write, so
	// that it cannot win the election.
	third := cluster.Others(old)[0]
	if third == next {
		third = cluster.Others(old)[1]
	}
	third.Kill()
	c.check("SET missed v", "+OK")
	next.Kill()
	require.NoError(t, third.Start())
	require.Equal(t, old.Addr, leaderOf(t, cluster, "").Addr)
	watcher.send("MULTI", "SET {t}w stale", "EXEC", "EXISTS {t}w {t}behind")
	watcher.expect("+OK", "+QUEUED", "*-1", ":0")
}
