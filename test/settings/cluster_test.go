// Package settings tests files, flags and CONFIG on real processes.
package settings

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/test/harness"
)

func set(n *harness.Node, pairs ...string) error {
	_, err := n.Do(append([]string{"CONFIG", "SET"}, pairs...)...)
	return err
}

// have returns nil if all the nodes have a value.
func have(name, want string, nodes ...*harness.Node) error {
	for _, n := range nodes {
		reply, err := n.Do("CONFIG", "GET", name)
		if err != nil {
			return err
		}
		if len(reply.Items) != 2 || string(reply.Items[1].Text) != want {
			return fmt.Errorf("%s has %q, not %s %s", n.Addr, reply.Raw, name, want)
		}
	}
	return nil
}

func await(t *testing.T, name, want string, nodes ...*harness.Node) {
	t.Helper()
	require.NoError(t, harness.Await(func() error { return have(name, want, nodes...) }))
}

// giveFile writes a file, and names it on the node's command line. It returns a way to edit it.
func giveFile(t *testing.T, text string, nodes ...*harness.Node) (edit func(text string)) {
	path := filepath.Join(t.TempDir(), "node.conf")
	for _, n := range nodes {
		n.Args = append(n.Args, path)
	}
	edit = func(text string) { require.NoError(t, os.WriteFile(path, []byte(text), 0o600)) }
	edit(text)
	return edit
}

func TestConfigSetReachesEveryLiveNodeAndOutlastsThemAll(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Config{Shards: 1})
	for i := range 12 {
		value := fmt.Sprint(1000 + i)
		require.NoError(t, set(c.Nodes[i%3], "tcp-keepalive", value, "maxclients", value))
		require.NoError(t, have("tcp-keepalive", value, c.Nodes...))
		require.NoError(t, have("maxclients", value, c.Nodes...))
	}

	down := c.Nodes[0]
	require.NoError(t, down.Stop())
	require.NoError(t, set(c.Nodes[1], "maxmemory", "1gb"))
	require.NoError(t, have("maxmemory", "1073741824", c.Others(down)...))
	require.NoError(t, down.Start())
	await(t, "maxmemory", "1073741824", down)

	for _, n := range c.Nodes {
		n.Kill()
	}
	require.NoError(t, down.Start())
	await(t, "maxclients", "1011", down)
	assert.ErrorContains(t, set(down, "maxclients", "5"), "CLUSTERDOWN")
	assert.NoError(t, have("maxclients", "1011", down))
}

func TestAnEditedFileCountsAndAnUneditedOneDoesNot(t *testing.T) {
	t.Parallel()
	c := harness.Prepare(t, harness.Config{Shards: 1})
	a, b := c.Nodes[0], c.Nodes[1]
	edit := giveFile(t, "tcp-keepalive 100\nmaxclients 100", a)
	giveFile(t, "tcp-keepalive 100\nmaxclients 200", b)
	require.NoError(t, c.StartAll())
	assert.NoError(t, have("tcp-keepalive", "100", c.Nodes...))
	assert.NoError(t, have("maxclients", "200", b))

	require.NoError(t, set(b, "tcp-keepalive", "101", "maxclients", "101"))
	require.NoError(t, b.Wipe())
	require.NoError(t, c.StartAll())
	assert.NoError(t, have("tcp-keepalive", "101", c.Nodes...))
	assert.NoError(t, have("maxclients", "101", c.Nodes...))
	assert.Contains(t, b.Log(), "other values than this node's file")

	// The edit is made while the control group is down. The others restart with their old files.
	for _, n := range c.Nodes {
		n.Kill()
	}
	edit("tcp-keepalive 102\nmaxclients 102")
	require.NoError(t, a.Start())
	await(t, "maxclients", "102", a)
	require.NoError(t, c.StartAll())
	await(t, "tcp-keepalive", "102", c.Nodes...)
	assert.NoError(t, have("maxclients", "101", c.Others(a)...))

	require.NoError(t, set(b, "tcp-keepalive", "103"))
	require.NoError(t, a.Restart())
	require.NoError(t, c.WaitHealthy())
	assert.NoError(t, have("tcp-keepalive", "103", c.Nodes...))
}

func TestThresholdsReachEveryReplicaOfEveryShard(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Config{})
	client := c.Client()
	defer client.Close()
	do := func(args ...string) {
		_, err := client.Do(args...)
		require.NoError(t, err)
	}
	status, err := c.Status()
	require.NoError(t, err)
	require.NoError(t, set(c.Nodes[0], "hash-max-ziplist-entries", "1", "list-max-ziplist-size", "2"))
	for _, shard := range status.Shards {
		tag := harness.TagIn(shard)
		do("HSET", tag+"h", "a", "1", "b", "2")
		do("RPUSH", tag+"l", "a", "b", "c")
	}
	require.NoError(t, set(c.Nodes[1], "hash-max-listpack-entries", "512", "list-max-listpack-size", "-2"))

	// A replay meets the thresholds of the time, not today's.
	for _, n := range c.Nodes {
		n.Kill()
	}
	require.NoError(t, c.StartAll())
	client.Close()
	client = c.Client()
	defer client.Close()
	for _, shard := range status.Shards {
		leader, err := c.LeaderOf(harness.TagIn(shard))
		require.NoError(t, err)
		do("HSET", harness.TagIn(shard)+"new", "a", "1", "b", "2")
		for key, want := range map[string]string{"h": "hashtable", "l": "quicklist", "new": "listpack"} {
			reply, err := leader.Do("OBJECT", "ENCODING", harness.TagIn(shard)+key)
			require.NoError(t, err)
			assert.Equal(t, want, string(reply.Text), key)
		}
	}
	_, stderr, err := harness.Run("cluster", "check", "--addr", c.Nodes[0].Addr)
	assert.NoError(t, err, stderr)
}
