package standalone

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/test/wire"
)

func TestOneShardMixesAnyKeysThroughAFollower(t *testing.T) {
	c := start(t, 1)
	leader, followers := roles(t, c, "")
	a, b := dial(t, followers[0]), dial(t, followers[1])

	t.Run("the port says that it is standalone", func(t *testing.T) {
		assert.Contains(t, a.Ask("INFO"), "redis_mode:standalone\r\n")
		assert.Contains(t, a.Ask("INFO cluster"), "cluster_enabled:0\r\n")
		assert.Contains(t, a.Ask("INFO server"), "tcp_port:"+strings.Split(followers[0].StandaloneAddr, ":")[1])
		assert.Contains(t, a.Ask("HELLO"), "mode standalone role master")
		a.Expect("CLUSTER SLOTS", "ERR This instance has cluster support disabled")
	})
	t.Run("commands and transactions span slots", func(*testing.T) {
		a.Expect("MSETNX a 1 b 2", "1", "RENAME a c", "OK", "RPUSH l c b", "2", "SORT l BY nosort GET *", "[1 2]",
			"MULTI", "OK", "INCR b", "QUEUED", "SELECT 1", "QUEUED", "SET d 4", "QUEUED", "DBSIZE", "QUEUED", "EXEC", "[3 OK OK 1]",
			"SELECT 0", "OK")
	})
	t.Run("a write through another node aborts a watcher", func(*testing.T) {
		a.Expect("WATCH b c", "OK")
		b.Expect("INCR c", "2")
		a.Expect("MULTI", "OK", "SET b 0", "QUEUED", "EXEC", "nil", "WATCH b c", "OK", "MULTI", "OK", "SET b 0", "QUEUED", "EXEC", "[OK]")
	})
	t.Run("waiters on different nodes are served in order", func(t *testing.T) {
		a.Say("BRPOP q1 q2 0")
		awaitBlocked(t, c, followers[0])
		b.Say("BRPOP q2 q3 0")
		awaitBlocked(t, c, followers[1])
		dial(t, leader).Expect("LPUSH q2 first second", "2", "LLEN q2", "0")
		assert.Equal(t, "[q2 first]", a.Next())
		assert.Equal(t, "[q2 second]", b.Next())
	})
	t.Run("a waiter that timed out or left takes nothing", func(t *testing.T) {
		a.Expect("BRPOP q1 0.01", "nil")
		gone := dial(t, followers[0])
		gone.Say("BRPOP q1 0")
		awaitBlocked(t, c, followers[0])
		id := strings.TrimPrefix(strings.Fields(lineWith(a.Ask("CLIENT LIST"), "cmd=brpop"))[0], "id=")
		a.Expect("CLIENT KILL ID "+id, "1")
		b.Expect("LPUSH q1 kept", "1", "LRANGE q1 0 -1", "[kept]")
	})
	t.Run("SWAPDB wakes waiters and aborts watchers", func(t *testing.T) {
		watcher := dial(t, leader)
		watcher.Expect("WATCH d", "OK")
		b.Expect("SELECT 1", "OK")
		b.Say("BLPOP l 0")
		awaitBlocked(t, c, followers[1])
		a.Expect("SWAPDB 0 1", "OK", "MGET b d", "[nil 4]", "SWAPDB 0 16", "ERR DB index is out of range")
		assert.Equal(t, "[l c]", b.Next())
		watcher.Expect("MULTI", "OK", "DEL d", "QUEUED", "EXEC", "nil")
		_, err := leader.Do("SWAPDB", "0", "1")
		require.EqualError(t, err, "ERR SWAPDB is not allowed in cluster mode")
	})
	t.Run("WAIT counts the leader's copies", func(*testing.T) { a.Expect("SET w 1", "OK", "WAIT 2 0", "2") })
}

func lineWith(text, part string) string {
	for line := range strings.Lines(text) {
		if strings.Contains(line, part) {
			return line
		}
	}
	return ""
}

func TestSeveralShardsSplitWhatNeedNotBeAtomic(t *testing.T) {
	for name, copies := range map[string]string{"with a copy of each shard": "3", "with no copy of most": "1"} {
		t.Run(name, func(t *testing.T) {
			c := start(t, 3, "--replicas", copies)
			a, b := dial(t, c.Nodes[0]), dial(t, c.Nodes[1])
			a.Expect("MSET a 1 b 2 c 3 a 4", "OK", "MSET a 1 b", "ERR wrong number of arguments for 'mset' command")
			b.Expect("MGET c x a b a", "[3 nil 4 2 4]", "EXISTS a a b x", "3", "TOUCH a b c", "3", "DBSIZE", "3", "SET e 5 PX 100000", "OK")
			assert.Contains(t, a.Ask("INFO keyspace"), "db0:keys=4,expires=1")
			assert.ElementsMatch(t, strings.Fields("a b c e"), strings.Fields(strings.Trim(a.Ask("KEYS *"), "[]")))
			assert.Contains(t, "abce", a.Ask("RANDOMKEY"))
			for _, n := range c.Nodes {
				assert.Regexp(t, `^\d{5,6}$`, dial(t, n).Ask("PTTL e"))
			}

			for _, line := range []string{"MSETNX a 1 b 2", "RENAME a b", "BRPOP a b 0", "WATCH a b", "SWAPDB 0 1"} {
				assert.Regexp(t, "^CROSSSLOT .*hash tag.*--shards 1", a.Ask(line), line)
			}
			a.Expect("MULTI", "OK", "DEL a", "QUEUED", "DEL b", "QUEUED")
			assert.Regexp(t, "^CROSSSLOT .*--shards 1", a.Ask("EXEC"))

			for _, queue := range []string{"a", "b", "c"} {
				a.Say("BLMOVE {" + queue + "}in {" + queue + "}out LEFT LEFT 0")
				awaitBlocked(t, c, c.Nodes[0])
				b.Expect("RPUSH {"+queue+"}in job", "1")
				assert.Equal(t, "job", a.Next())
			}
			subscriber := dial(t, c.Nodes[2])
			for i, channel := range []string{"a", "b", "c"} {
				subscriber.Expect("SSUBSCRIBE "+channel, fmt.Sprintf("[ssubscribe %s %d]", channel, i+1))
				a.Expect("SPUBLISH "+channel+" hello", "0")
				assert.Equal(t, "[smessage "+channel+" hello]", subscriber.Next())
			}
			a.Expect("DEL a b x", "2", "UNLINK c e", "2", "FLUSHALL", "OK", "DBSIZE", "0", "RANDOMKEY", "nil")
		})
	}
}

func TestScriptsCachesAndMessagesWorkOnANodeWithNoCopy(t *testing.T) {
	c := start(t, 1, "--replicas", "1")
	leader, others := roles(t, c, "")
	a, listener := dial(t, others[0]), dial(t, others[0])
	id := listener.Ask("CLIENT ID")
	listener.Expect("SUBSCRIBE __redis__:invalidate", "[subscribe __redis__:invalidate 1]", "SUBSCRIBE news", "[subscribe news 2]")
	sha := a.Ask(`SCRIPT LOAD "redis.call('set','b',ARGV[1]) return redis.call('incr','a')"`)
	a.Expect("EVALSHA "+sha+" 0 x", "1", "EVALSHA "+sha+" 1 a y", "2", `EVAL_RO "return redis.call('mget','a','b')" 0`, "[2 y]")
	a.Ask(`EVAL "redis.call('del','b') redis.call('publish','news','hello')" 0`)
	assert.Equal(t, "[message news hello]", listener.Next())

	a.Expect("CLIENT TRACKING on REDIRECT "+id, "OK", "GET a", "2")
	dial(t, leader).Expect("INCR a", "3")
	assert.Regexp(t, `^\[message __redis__:invalidate (\[a\]|nil)\]$`, listener.Next())
}

func TestASplitWriteThatWasPartlyAppliedIsUncertain(t *testing.T) {
	c := start(t, 3, "--replicas", "1")
	here, _ := roles(t, c, "a")
	there, _ := roles(t, c, "b")
	a := dial(t, here)
	there.Kill()
	assert.Regexp(t, "^UNCERTAIN ", a.Ask("MSET a 1 b 2"))
	a.Expect("GET a", "1")
	assert.Regexp(t, "^CLUSTERDOWN ", a.Ask("MGET a b"))
}

func TestWholeClusterCommandsMissNoKeyDuringReshards(t *testing.T) {
	const keys = 2000
	c := start(t, 1)
	a := dial(t, c.Nodes[1])
	fill := "MSET"
	for i := range keys {
		fill += fmt.Sprintf(" key%d %d", i, i)
	}
	a.Expect(fill, "OK")
	done := make(chan struct{})
	go func() {
		defer close(done)
		for _, shards := range []int{4, 2, 1} {
			reshard(t, c, shards)
		}
	}()
	defer func() { <-done }()
	for round, running := 0, true; running; round++ {
		select {
		case <-done:
			running = false
		default:
		}
		seen := map[string]bool{}
		for cursor := ""; cursor != "0"; {
			reply, err := a.Do("SCAN", "0"+cursor, "COUNT", "50")
			require.NoError(t, err)
			require.Len(t, reply.Items, 2, wire.Show(reply))
			cursor = string(reply.Items[0].Text)
			for _, key := range reply.Items[1].Items {
				seen[string(key.Text)] = true
			}
			a.Expect("DBSIZE", fmt.Sprint(keys), fmt.Sprintf("MSET key1 %d key2 %[1]d", round), "OK",
				"MGET key1 key2", fmt.Sprintf("[%d %[1]d]", round))
		}
		require.Len(t, seen, keys)
	}
	a.Expect("RENAME key1 key2", "OK")
}
