package protocol

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/slots"
	"github.com/flotilla-kv/flotilla/test/harness"
)

func movedTo(n *harness.Node, key string) string {
	return fmt.Sprintf("-MOVED %d %s", slots.Of([]byte(key)), n.Addr)
}

func TestOnlyTheLeaderServesAKey(t *testing.T) {
	cluster := trio.use(t)
	leader := leaderOf(t, cluster, "k")
	for _, n := range cluster.Others(leader) {
		c := dial(t, n.Addr)
		c.check("READONLY", "+OK")
		for _, command := range []string{"GET k", "SET k v", "WATCH k", "BLPOP k 0", "SSUBSCRIBE k", "SPUBLISH k v"} {
			c.check(command, movedTo(leader, "k"))
		}
		c.send("MULTI", "SET k v", "EXEC")
		c.expect("+OK", movedTo(leader, "k"), "-EXECABORT Transaction discarded because of previous errors.")
	}
	c := dial(t, leader.Addr)
	c.check("SETNX k v", ":1")
	c.check("WAIT 2 0", ":2")
	c.check("WAITAOF 1 2 0", "*[:1 :2]")
	c.check("WAIT 3 10", ":2")
}

// keysByLeader spreads n keys over the slots.
func keysByLeader(t *testing.T, c *harness.Cluster, n int) (keys []string, leaders map[string]*harness.Node) {
	leaders = map[string]*harness.Node{}
	for i := range n {
		keys = append(keys, "key:"+strconv.Itoa(i))
		leaders[keys[i]] = leaderOf(t, c, keys[i])
	}
	return keys, leaders
}

func TestANodeAnswersForTheShardsThatItLeads(t *testing.T) {
	for name, shards := range map[string]int{"one or none": 2, "several": 7} {
		t.Run(name, func(t *testing.T) {
			cluster := harness.Start(t, harness.Config{Shards: shards})
			keys, leaders := keysByLeader(t, cluster, 60)
			held := map[*harness.Node][]string{}
			for _, n := range cluster.Nodes {
				held[n] = checkMixedPipeline(t, n, keys, leaders)
			}
			for _, n := range cluster.Nodes { // Each flush must leave the later nodes' keys alone.
				checkWholeNodeCommands(t, dial(t, n.Addr), held[n])
			}
		})
	}
}

// checkMixedPipeline returns the keys that it has made.
func checkMixedPipeline(t *testing.T, n *harness.Node, keys []string, leaders map[string]*harness.Node) (made []string) {
	random, counts := rand.New(rand.NewPCG(1, 1)), map[string]int{}
	var commands, replies []string
	add := func(command, reply string) { commands, replies = append(commands, command), append(replies, reply) }
	for range 2000 {
		key, choice := keys[random.IntN(len(keys))], random.IntN(40)
		switch {
		case choice == 0:
			add("DBSIZE", integer(len(counts)))
		case choice == 1:
			add("ECHO "+key, "$"+key)
		case leaders[key] != n:
			add([]string{"INCR ", "GET "}[choice%2]+key, movedTo(leaders[key], key))
		case choice < 20 || counts[key] == 0:
			if counts[key]++; counts[key] == 1 {
				made = append(made, key)
			}
			add("INCR "+key, integer(counts[key]))
		case choice == 20:
			add("MULTI", "+OK")
			add("GET "+key, "+QUEUED")
			add("EXEC", fmt.Sprintf("*[$%d]", counts[key]))
		default:
			add("GET "+key, fmt.Sprint("$", counts[key]))
		}
	}
	c := dial(t, n.Addr)
	c.send(commands...)
	c.expect(replies...)
	return made
}

func checkWholeNodeCommands(t *testing.T, c *client, held []string) {
	var listed, scanned []string
	for _, key := range c.call("KEYS", "*").Items {
		listed = append(listed, string(key.Text))
	}
	for cursor, first := "0", true; first || cursor != "0"; first = false {
		page := c.call("SCAN", cursor, "COUNT", "3")
		require.Len(t, page.Items, 2, render(page))
		cursor = string(page.Items[0].Text)
		for _, key := range page.Items[1].Items {
			scanned = append(scanned, string(key.Text))
		}
	}
	assert.ElementsMatch(t, held, listed)
	assert.ElementsMatch(t, held, scanned)
	c.check("DBSIZE", integer(len(held)))
	if len(held) > 0 {
		assert.Contains(t, c.do("INFO keyspace"), fmt.Sprintf("db0:keys=%d,", len(held)))
		for range 20 {
			assert.Contains(t, held, strings.TrimPrefix(c.do("RANDOMKEY"), "$"))
		}
	}
	c.check("SCAN x", "-ERR invalid cursor")
	c.check("SCAN 0 COUNT 0", "-ERR syntax error")
	c.check("FLUSHALL now", "-ERR syntax error")
	c.check("FLUSHALL", "+OK")
	c.check("DBSIZE", ":0")
	c.check("RANDOMKEY", "$-1")
	c.check("KEYS *", "*[]")
}

func TestATransactionCannotFlushSeveralShards(t *testing.T) {
	t.Parallel()
	c := dial(t, harness.Start(t, harness.Config{Nodes: 1, Shards: 3}).Nodes[0].Addr)
	c.send("SET k v", "MULTI", "FLUSHDB", "EXEC", "DBSIZE")
	c.expect("+OK", "+OK", "+QUEUED")
	assert.Contains(t, c.read(), "cannot be atomic while the node leads several shards")
	c.expect(":1")
}
