// Package protocol tests what a client sees of real nodes: requests, connection state,
// transactions, routing, blocking commands and pub/sub.
//
// Tests that use a shared cluster run one at a time. Those with their own run in parallel.
package protocol

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/fsm/resp"
	"github.com/flotilla-kv/flotilla/test/harness"
	"github.com/flotilla-kv/flotilla/test/wire"
	"github.com/flotilla-kv/flotilla/test/workload"
)

// A sharedCluster is started by the first test that needs it.
type sharedCluster struct {
	config  harness.Config
	dir     string
	cluster *harness.Cluster
}

var (
	lone = &sharedCluster{config: harness.Config{Nodes: 1, Shards: 1}}
	trio = &sharedCluster{config: harness.Config{Nodes: 3, Shards: 3}}
)

func TestMain(m *testing.M) {
	code := m.Run()
	for _, s := range []*sharedCluster{lone, trio} {
		if s.cluster == nil {
			continue
		}
		if err := errors.Join(s.cluster.Close(), os.RemoveAll(s.dir)); err != nil {
			fmt.Fprintln(os.Stderr, err)
			code = 1
		}
	}
	os.Exit(code)
}

// use returns the cluster, settled and empty. The test fails if a node reports a bug.
func (s *sharedCluster) use(t *testing.T) *harness.Cluster {
	t.Helper()
	if s.cluster == nil {
		var err error
		s.dir, err = os.MkdirTemp("", "flotilla-protocol-")
		require.NoError(t, err)
		s.cluster, err = harness.Launch(s.dir, s.config)
		require.NoError(t, err)
	}
	require.NoError(t, s.cluster.WaitSettled())
	for _, n := range s.cluster.Nodes {
		_, err := n.Do("FLUSHALL")
		require.NoError(t, err)
		before := len(n.Log())
		t.Cleanup(func() {
			log := n.Log()[before:]
			assert.NotContains(t, log, "this is a bug")
			assert.NotContains(t, log, "DATA RACE")
			if t.Failed() && log != "" {
				t.Logf("%s logged:\n%.3000s", n.Addr, log)
			}
		})
	}
	return s.cluster
}

func loneNode(t *testing.T) *harness.Node { return lone.use(t).Nodes[0] }

func leaderOf(t *testing.T, c *harness.Cluster, key string) *harness.Node {
	t.Helper()
	leader, err := c.LeaderOf(key)
	require.NoError(t, err)
	return leader
}

// A client is a connection whose every failure fails the test. Its commands are lines, as
// workload.ParseCommand reads them, and its replies are as render shows them.
type client struct {
	*wire.Conn
	t    *testing.T
	addr string
	id   string
}

func dial(t *testing.T, addr string) *client {
	t.Helper()
	conn, err := wire.Dial(addr)
	require.NoError(t, err)
	t.Cleanup(func() { conn.Close() })
	conn.Timeout = harness.Patience
	c := &client{Conn: conn, t: t, addr: addr}
	c.id = string(c.call("CLIENT", "ID").Text)
	return c
}

// send sends commands in one write.
func (c *client) send(lines ...string) {
	c.t.Helper()
	var request []byte
	for _, line := range lines {
		args, err := workload.ParseCommand(line)
		require.NoError(c.t, err)
		request = wire.AppendCommand(request, args...)
	}
	require.NoError(c.t, c.SendRaw(request))
}

func (c *client) call(args ...string) resp.Value {
	c.t.Helper()
	reply, err := c.Do(args...)
	require.NoError(c.t, err, "%.60q", args)
	return reply
}

const hungUp = "(closed)"

// read returns the next reply, or hungUp.
func (c *client) read() string {
	c.t.Helper()
	reply, err := c.Receive()
	if errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) {
		return hungUp
	}
	require.NoError(c.t, err)
	return render(reply)
}

func (c *client) do(line string) string {
	c.t.Helper()
	c.send(line)
	return c.read()
}

func (c *client) expect(replies ...string) {
	c.t.Helper()
	for _, want := range replies {
		require.Equal(c.t, want, c.read())
	}
}

func (c *client) check(line, want string) {
	c.t.Helper()
	require.Equal(c.t, want, c.do(line), line)
}

// block sends commands, and returns once the server says that one of them is waiting.
func (c *client) block(lines ...string) *client {
	c.t.Helper()
	c.send(lines...)
	c.awaitListing(func(line string) bool { return strings.Contains(line, "flags=b") })
	return c
}

// leave hangs up, and returns once the server has noticed.
func (c *client) leave() {
	c.t.Helper()
	c.Close()
	c.awaitGone()
}

func (c *client) awaitGone() {
	c.t.Helper()
	c.awaitListing(func(line string) bool { return line == "" })
}

func (c *client) awaitListing(ok func(line string) bool) {
	c.t.Helper()
	observer := dial(c.t, c.addr)
	defer observer.Close()
	await(c.t, func() (bool, string) {
		line := string(observer.call("CLIENT", "LIST", "ID", c.id).Text)
		return ok(line), line
	})
}

// await polls a condition, which also returns what it saw.
func await(t *testing.T, condition func() (ok bool, seen string)) {
	t.Helper()
	require.NoError(t, harness.Await(func() error {
		if ok, seen := condition(); !ok {
			return fmt.Errorf("still %q", seen)
		}
		return nil
	}))
}

// render shows a reply on one line, with each value's type byte.
func render(v resp.Value) string {
	switch {
	case v.Null:
		return strings.TrimSpace(string(v.Raw))
	case strings.ContainsRune("*%~>", rune(v.Type)):
		items := make([]string, len(v.Items))
		for i, item := range v.Items {
			items[i] = render(item)
		}
		return string(v.Type) + "[" + strings.Join(items, " ") + "]"
	case v.Type == '$' || v.Type == '=':
		return string(v.Type) + workload.Command{string(v.Text)}.String()
	}
	return string(v.Type) + string(v.Text)
}

func integer(n int) string { return ":" + strconv.Itoa(n) }
