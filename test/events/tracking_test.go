package events

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/test/harness"
)

const dropAll, dropK = "[invalidate nil]", "[invalidate [k]]"

func TestTrackingOnOneNode(t *testing.T) {
	t.Parallel()
	node := harness.Start(t, harness.Config{Nodes: 1, Shards: 1}).Nodes[0]
	scene := func(name, options string, play func(t *testing.T, c, writer conn)) {
		t.Run(name, func(t *testing.T) {
			writer := dial(t, node.Addr, "FLUSHALL")
			c := dial(t, node.Addr, "CLIENT TRACKING ON "+options)
			play(t, c, writer)
			c.check("CLIENT TRACKING OFF", "OK")
		})
	}
	scene("an invalidation follows every read in flight", "", func(_ *testing.T, c, _ conn) {
		c.send("GET k", "SET k 1", "GET k")
		c.expect("nil", "OK", "1", dropK)
	})
	scene("a client's own write leaves its next read tracked", "NOLOOP", func(_ *testing.T, c, writer conn) {
		c.send("GET k", "SET k 1", "GET k")
		c.expect("nil", "OK", "1")
		writer.check("SET k 2", "OK")
		c.expect(dropK)
	})
	scene("expiry invalidates even the writer's cache", "NOLOOP", func(_ *testing.T, c, _ conn) {
		c.send("MULTI", "SET k 1 PX 20", "GET k", "EXEC")
		c.expect("OK", "QUEUED", "QUEUED", "[OK 1]", dropK)
	})
	scene("a blocked read is invalidated after its reply", "", func(t *testing.T, c, writer conn) {
		c.check("XLEN k", "0")
		c.send("PING", "XREAD BLOCK 0 STREAMS k 0")
		c.expect("PONG")
		writer.check("XADD k 1-1 f v", "1-1")
		for c.receive().Type == '>' {
			t.Log("an invalidation came before the reply")
		}
		c.expect(dropK)
	})
	scene("keys that a script does not declare are invalidated after its reply", "", func(_ *testing.T, c, _ conn) {
		const script = "return(redis.call('exists',KEYS[1],'k','k')) 1 {k}declared"
		c.send("EVAL_RO " + script)
		c.expect("0", dropK)
		c.send("MULTI", "EVAL "+script, "EXEC")
		c.expect("OK", "QUEUED", "[0]", dropK)
		c.send("EVAL redis.call('get',('x'):rep(1e5)..'{k}') 1 k")
		c.expect("nil", dropAll)
	})
	scene("a full table invalidates keys to make room", "", func(t *testing.T, c, writer conn) {
		writer.check("CONFIG SET tracking-table-max-keys 10", "OK")
		dropped := map[string]bool{}
		for i := range 30 {
			if c.check(fmt.Sprint("GET k", i), "nil"); i >= 10 {
				dropped[show(c.receive())] = true
			}
		}
		assert.Len(t, dropped, 20)
		for field, want := range map[string]int64{"tracking_clients": 1, "tracking_total_keys": 10, "tracking_total_items": 10} {
			got, err := node.InfoInt("all", field)
			require.NoError(t, err)
			assert.Equal(t, want, got, field)
		}
	})
}

// awaitPush skips the null invalidations that a change of leader may repeat.
func (c conn) awaitPush(want string) {
	c.t.Helper()
	for got := show(c.receive()); got != want; got = show(c.receive()) {
		require.Equal(c.t, dropAll, got)
	}
}

func TestCachesFollowOtherNodesAndAreEmptiedWithoutAQuorum(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Config{Shards: 1, Standalone: true})
	leader := leaderOf(t, c, "k")
	others := c.Others(leader)
	writer := dial(t, leader.Addr)
	far, broadcast := dial(t, others[0].StandaloneAddr, "CLIENT TRACKING ON", "GET k"), dial(t, others[1].StandaloneAddr, "CLIENT TRACKING ON BCAST")
	writer.check("SET k 1", "OK")
	far.awaitPush(dropK)
	broadcast.awaitPush(dropK)
	far.check("GET k", "1")
	writer.check("FLUSHALL", "OK")
	far.expect(dropAll)

	near := dial(t, leader.Addr, "CLIENT TRACKING ON", "GET k")
	for _, n := range others {
		n.Kill()
	}
	near.expect(dropAll)
}
