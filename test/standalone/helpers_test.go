// Package standalone tests the port that looks like a standalone Redis, through real processes.
package standalone

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/client"
	"github.com/flotilla-kv/flotilla/client/api"
	"github.com/flotilla-kv/flotilla/fsm/resp"
	"github.com/flotilla-kv/flotilla/test/harness"
	"github.com/flotilla-kv/flotilla/test/wire"
)

func start(t *testing.T, shards int, args ...string) *harness.Cluster {
	return harness.Start(t, harness.Config{Shards: shards, Standalone: true, Args: args})
}

// A conn is a connection to one of a node's ports.
type conn struct {
	*wire.Conn
	t *testing.T
}

func dial(t *testing.T, n *harness.Node) conn { return dialAddr(t, n.StandaloneAddr) }

func dialAddr(t *testing.T, addr string) conn {
	c, err := wire.Dial(addr)
	require.NoError(t, err)
	t.Cleanup(func() { c.Close() })
	return conn{c, t}
}

// ask sends a line of words, and returns the reply as show has it.
func (c conn) ask(line string) string {
	c.t.Helper()
	c.send(line)
	return c.next()
}

func (c conn) send(line string) { require.NoError(c.t, c.Send(strings.Fields(line)...)) }

func (c conn) next() string {
	c.t.Helper()
	reply, err := c.Receive()
	require.NoError(c.t, err)
	return show(reply)
}

// expect takes lines and their replies in turn.
func (c conn) expect(linesAndReplies ...string) {
	c.t.Helper()
	for i := 0; i < len(linesAndReplies); i += 2 {
		require.Equal(c.t, linesAndReplies[i+1], c.ask(linesAndReplies[i]), linesAndReplies[i])
	}
}

func show(v resp.Value) string {
	switch {
	case string(v.Raw) == "$-1\r\n" || string(v.Raw) == "*-1\r\n":
		return "nil"
	case v.Type == '*':
		items := make([]string, len(v.Items))
		for i, item := range v.Items {
			items[i] = show(item)
		}
		return fmt.Sprint(items)
	}
	return string(v.Text)
}

// roles returns the leader of a key's shard, and the other nodes.
func roles(t *testing.T, c *harness.Cluster, key string) (leader *harness.Node, others []*harness.Node) {
	leader, err := c.LeaderOf(key)
	require.NoError(t, err)
	return leader, c.Others(leader)
}

func awaitBlocked(t *testing.T, c *harness.Cluster, n *harness.Node, clients int64) {
	require.NoError(t, c.Await(func() error {
		if blocked, err := n.InfoInt("clients", "blocked_clients"); err != nil || blocked != clients {
			return fmt.Errorf("%d clients are blocked: %w", blocked, err)
		}
		return nil
	}))
}

func reshard(t *testing.T, c *harness.Cluster, shards int) {
	admin := client.NewAdmin(c.Nodes[0].Addr)
	defer admin.Close()
	plan, err := admin.Rebalance(t.Context(), api.Rebalance{Shards: shards}, client.Apply)
	if err == nil {
		_, err = admin.WaitJob(t.Context(), plan.Job, func(api.Job) {})
	}
	assert.NoError(t, err)
}
