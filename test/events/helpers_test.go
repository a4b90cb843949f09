// Package events tests keyspace notifications and client-side caching on clusters of real processes.
package events

import (
	"flag"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/client"
	"github.com/flotilla-kv/flotilla/client/api"
	"github.com/flotilla-kv/flotilla/fsm/resp"
	"github.com/flotilla-kv/flotilla/test/harness"
	"github.com/flotilla-kv/flotilla/test/wire"
)

var seed = flag.Uint64("seed", 1, "the seed of the traffic")

// A conn is a RESP3 connection whose every failure fails the test.
type conn struct {
	*wire.Conn
	t *testing.T
}

// dial connects, and runs commands that must succeed.
func dial(t *testing.T, addr string, lines ...string) conn {
	t.Helper()
	raw, err := wire.Dial(addr)
	require.NoError(t, err)
	t.Cleanup(func() { raw.Close() })
	raw.Timeout = harness.Patience
	c := conn{raw, t}
	for _, line := range append([]string{"HELLO 3"}, lines...) {
		c.send(line)
		reply := c.receive()
		require.NotEqual(t, byte('-'), reply.Type, "%s: %s", line, reply.Text)
	}
	return c
}

// send sends commands in one write.
func (c conn) send(lines ...string) {
	c.t.Helper()
	var request []byte
	for _, line := range lines {
		request = wire.AppendCommand(request, strings.Fields(line)...)
	}
	require.NoError(c.t, c.SendRaw(request))
}

func (c conn) receive() resp.Value {
	c.t.Helper()
	reply, err := c.Receive()
	require.NoError(c.t, err)
	return reply
}

// expect reads replies and pushes, which must be these as show has them.
func (c conn) expect(replies ...string) {
	c.t.Helper()
	for _, want := range replies {
		require.Equal(c.t, want, show(c.receive()))
	}
}

func (c conn) check(line string, replies ...string) {
	c.t.Helper()
	c.send(line)
	c.expect(replies...)
}

func show(v resp.Value) string {
	if v.Null {
		return "nil"
	} else if v.Type != '*' && v.Type != '>' {
		return string(v.Text)
	}
	items := make([]string, len(v.Items))
	for i, item := range v.Items {
		items[i] = show(item)
	}
	return fmt.Sprint(items)
}

func leaderOf(t *testing.T, c *harness.Cluster, key string) *harness.Node {
	t.Helper()
	leader, err := c.LeaderOf(key)
	require.NoError(t, err)
	return leader
}

func reshard(t *testing.T, via *harness.Node, shards int) {
	t.Helper()
	admin := client.NewAdmin(via.Addr)
	defer admin.Close()
	plan, err := admin.Rebalance(t.Context(), api.Rebalance{Shards: shards}, client.Apply)
	require.NoError(t, err)
	_, err = admin.WaitJob(t.Context(), plan.Job, func(api.Job) {})
	require.NoError(t, err)
}
