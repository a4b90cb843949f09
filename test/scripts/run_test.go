package scripts

import (
	"context"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/test/harness"
	"github.com/flotilla-kv/flotilla/test/wire"
)

func TestAnEndlessScriptStopsNeitherItsShardNorARestart(t *testing.T) {
	t.Parallel()
	f := start(t, harness.Config{Nodes: 1, Shards: 1})
	n := f.Nodes[0]
	// Logging has a high price, so this uses up the budget quickly even on a busy machine.
	_, err := n.Do("EVAL", "redis.call('incr', KEYS[1]) while true do pcall(redis.log, redis.LOG_WARNING, 'still going') end", "1", "k")
	require.ErrorContains(t, err, "budget")
	assert.Contains(t, n.Log(), "still going")
	assert.Equal(t, "2", f.ask(n, "INCR", "k"))
	f.killAll()
	require.NoError(t, f.StartAll())
	assert.Equal(t, "3", f.ask(n, "INCR", "k"))
}

func TestAScriptThatNamesNoKeyIsSentToTheSlotThatItUses(t *testing.T) {
	t.Parallel()
	f := start(t, harness.Config{})
	tags := f.tags()
	for _, tag := range tags {
		assert.Equal(t, "OK", string(f.run("elsewhere", "EVAL", "return redis.call('set', ARGV[1], 'v')", "0", tag+"k").Text))
		assert.Equal(t, "v", string(f.run(tag, "GET", tag+"k").Text))
	}
	reply := f.run(tags[0], "EVAL", "redis.call('get', ARGV[1]) redis.call('get', ARGV[2])", "0", tags[0], tags[1])
	assert.Contains(t, string(reply.Text), "do not hash to the same slot")
	for _, n := range f.Nodes {
		_, err := n.Do("EVAL", "return redis.call('dbsize')", "0")
		assert.ErrorContains(t, err, "non local key")
	}
}

// deal moves a random card from a deck to a hand, in keys that it does not declare. A replay that
// drew another card, or ran a command twice or not at all, would break the sums that it returns.
const deal = `local n = redis.call('incr', KEYS[1])
redis.call('sadd', KEYS[1] .. 'deck', 'a' .. n, 'b' .. n)
local card = redis.call('spop', KEYS[1] .. 'deck')
return {n, redis.call('scard', KEYS[1] .. 'deck'), redis.call('hset', KEYS[1] .. 'hand', card, n), redis.call('hlen', KEYS[1] .. 'hand')}`

func TestScriptsStayAtomicWhileTheirSlotsMove(t *testing.T) {
	t.Parallel()
	f := start(t, harness.Config{Shards: 1})
	sha := f.ask(f.Nodes[0], "SCRIPT", "LOAD", deal)
	ctx, stop := context.WithCancel(t.Context())
	var dealers sync.WaitGroup
	defer dealers.Wait()
	defer stop()
	for _, key := range []string{"{a}", "{b}", "{c}", "{d}"} {
		client := f.Client()
		dealers.Go(func() {
			defer client.Close()
			dealt, unsure := 0, 0
			for last := false; !last; {
				last = ctx.Err() != nil
				switch result := client.Try(key, []string{"EVALSHA", sha, "1", key})[0]; result.Fate {
				case harness.Refused:
				case harness.Unknown:
					unsure++
				default:
					if !assert.Len(t, result.Reply.Items, 4, "%s", result.Reply.Raw) {
						return
					}
					n := int(result.Reply.Items[0].Int())
					count := ":" + strconv.Itoa(n) + "\r\n"
					if !assert.Equal(t, "*4\r\n"+count+count+":1\r\n"+count, string(result.Reply.Raw)) ||
						!assert.True(t, dealt < n && n <= dealt+1+unsure, "deal %d came after %d", n, dealt) {
						return
					}
					dealt, unsure = n, 0
				}
			}
			assert.Positive(t, dealt)
		})
	}
	f.reshard(3)
	f.reshard(2)
	stop()
	dealers.Wait()
	f.requireReplicasAgree()
}

func TestTheStandalonePortForwardsScripts(t *testing.T) {
	t.Parallel()
	f := start(t, harness.Config{Shards: 1, Standalone: true})
	const both = "redis.call('incr', KEYS[1]) return redis.call('incr', 'elsewhere')"
	f.ask(f.Nodes[0], "FUNCTION", "LOAD", library(1))
	ask := func(n *harness.Node, args ...string) string {
		conn, err := wire.Dial(n.StandaloneAddr)
		require.NoError(t, err)
		defer conn.Close()
		reply, err := conn.Do(args...)
		require.NoError(t, err)
		return string(reply.Text)
	}
	for i, n := range f.Nodes {
		assert.Equal(t, strconv.Itoa(i+1), ask(n, "EVAL", both, "2", "a", "b"))
		assert.Equal(t, strconv.Itoa(i+1), ask(n, "EVAL_RO", "return redis.call('get', 'a')", "0"))
		assert.Equal(t, "2", ask(n, "EVAL", "#!lua flags=no-cluster\nreturn redis.call('dbsize')", "0"))
	}
	f.reshard(2)
	for i, n := range f.Nodes {
		assert.Equal(t, strconv.Itoa(i+1), ask(n, "FCALL", "bump", "1", "c"))
		assert.Contains(t, ask(n, "EVAL", both, "1", "a"), "--shards 1")
		assert.Contains(t, ask(n, "EVAL", both, "2", "a", "b"), "CROSSSLOT")
	}
	f.requireReplicasAgree()
}

func connect(t *testing.T, addr string) *wire.Conn {
	c, err := wire.Dial(addr)
	require.NoError(t, err)
	t.Cleanup(func() { c.Close() })
	c.Timeout = harness.Patience
	return c
}

func TestATransactionsScriptsAreLimited(t *testing.T) {
	t.Parallel()
	commands := [][]string{{"MULTI"}}
	for i := range 5 {
		commands = append(commands, []string{"EVAL", "return " + strconv.Itoa(i) + strings.Repeat(" ", 1_000_000), "1", "k"})
	}
	replies, err := connect(t, start(t, harness.Config{Nodes: 1, Shards: 1}).Nodes[0].Addr).Pipeline(commands...)
	require.NoError(t, err)
	assert.Equal(t, "QUEUED", string(replies[4].Text))
	assert.Contains(t, string(replies[5].Text), "limit of 4 MiB")
}

func TestPipelinedEndlessScriptsRunOnceEachInOrderAndBringOnASnapshot(t *testing.T) {
	t.Parallel()
	const endless, count = "while true do redis.log(redis.LOG_WARNING, 'x') end", 20
	n := start(t, harness.Config{Nodes: 1, Shards: 1}).Nodes[0]
	var commands [][]string
	for range count {
		commands = append(commands, []string{"EVAL", "redis.call('incr', KEYS[1]) " + endless, "1", "k"}, []string{"INCR", "k"})
	}
	c := connect(t, n.Addr)
	replies, err := c.Pipeline(commands...)
	require.NoError(t, err)
	for i := range count {
		assert.Contains(t, string(replies[2*i].Text), "budget")
		assert.EqualValues(t, 2*i+2, replies[2*i+1].Int())
	}
	replies, err = c.Pipeline([]string{"EVAL_RO", endless, "1", "k"}, []string{"GET", "k"})
	require.NoError(t, err)
	assert.Equal(t, strconv.Itoa(2*count), string(replies[1].Text))
	assert.Eventually(t, func() bool {
		saved, _ := filepath.Glob(filepath.Join(n.Dir, "replicas", "*", "*"))
		return len(saved) > 0
	}, harness.Patience, 20*time.Millisecond)
}
