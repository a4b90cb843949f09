package scripts

import (
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/fsm"
	"github.com/flotilla-kv/flotilla/test/harness"
)

func shaOf(script string) string {
	sha := fsm.SHAOf([]byte(script))
	return string(sha[:])
}

func TestWhatIsLoadedOnceWorksEverywhereEverAfter(t *testing.T) {
	t.Parallel()
	f := start(t, harness.Config{Args: []string{"--snapshot-bytes", "65536"}})
	const loaded, evaluated = "return redis.call('incr', KEYS[1])", "return redis.call('incrby', KEYS[1], 1)"
	f.ask(f.Nodes[0], "SCRIPT", "LOAD", loaded)
	f.ask(f.Nodes[1], "FUNCTION", "LOAD", library(1))
	for _, n := range f.Nodes {
		assert.Equal(t, "1", f.ask(n, "FCALL", "version", "0"))
	}
	f.run("k", "EVAL", evaluated, "1", "k")
	for _, n := range f.Nodes {
		f.awaitReply(n, "ERR Lua redis lib command arguments", "EVALSHA", shaOf(evaluated), "0")
	}
	// So that restarts and new nodes begin with a snapshot of the catalog.
	f.ask(f.Nodes[2], "SCRIPT", "LOAD", "return 1 --"+strings.Repeat("x", 200_000))

	use := func(stage string) {
		f.connect()
		for _, tag := range f.tags() {
			key := tag + stage
			for i, call := range [][]string{{"EVALSHA", shaOf(loaded)}, {"EVALSHA", shaOf(evaluated)}, {"FCALL", "bump"}} {
				require.Equal(t, strconv.Itoa(i+1), string(f.run(key, append(call, "1", key)...).Text), "%s: %s", stage, call)
			}
		}
	}
	use("at first")
	f.Nodes[0].Kill()
	f.awaitReply(f.Nodes[1], "lib", "FUNCTION", "LOAD", "REPLACE", library(2))
	for _, tag := range f.tags() {
		_, err := f.LeaderOf(tag)
		require.NoError(t, err)
	}
	use("after a failover")

	f.killAll()
	require.NoError(t, f.StartAll())
	assert.Equal(t, "2", f.ask(f.Nodes[0], "FCALL", "version", "0"))
	use("after a restart")

	added, err := f.AddNode()
	require.NoError(t, err)
	f.awaitReply(added, "2", "FCALL", "version", "0")
	require.NoError(t, f.WaitSettled())
	f.reshard(4)
	use("on a new shard")
	f.requireReplicasAgree()

	f.ask(added, "SCRIPT", "FLUSH")
	f.ask(added, "FUNCTION", "FLUSH", "ASYNC")
	for _, n := range f.Nodes {
		_, err := n.Do("EVALSHA", shaOf(evaluated), "0")
		assert.ErrorContains(t, err, "NOSCRIPT")
		_, err = n.Do("FCALL", "version", "0")
		assert.ErrorContains(t, err, "Function not found")
	}
}

func TestARestartedNodeNeverRunsAnOldFunction(t *testing.T) {
	t.Parallel()
	f := start(t, harness.Config{Shards: 1})
	late := f.Nodes[2]
	f.ask(late, "FUNCTION", "LOAD", library(1))
	require.NoError(t, late.Stop())
	f.awaitReply(f.Nodes[0], "lib", "FUNCTION", "LOAD", "REPLACE", library(2))
	f.killAll()

	require.NoError(t, late.Start())
	f.awaitReply(late, "PONG", "PING")
	_, err := late.Do("FCALL", "version", "0")
	require.ErrorContains(t, err, "LOADING")
	assert.Equal(t, "7", f.ask(late, "EVAL", "return 7", "0"), "EVAL needs no control group")
	assert.Equal(t, "7", f.ask(late, "EVALSHA", shaOf("return 7"), "0"))

	require.NoError(t, f.Nodes[0].Start())
	require.NoError(t, f.Await(func() error {
		reply, err := late.Do("FCALL", "version", "0")
		if err == nil {
			assert.Equal(t, "2", string(reply.Text))
		} else {
			assert.ErrorContains(t, err, "LOADING")
		}
		return err
	}))

	// Cluster clients send these to every node.
	for _, command := range [][]string{{"FUNCTION", "DELETE", "lib"}, {"FUNCTION", "LOAD", library(3)}} {
		f.ask(late, command...)
		f.ask(f.Nodes[0], command...)
	}
}
