package prompt

import (
	"bytes"
	"net"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/redcon"

	"github.com/flotilla-kv/flotilla/client"
)

// A fakeNode answers OK, but hangs up at a command that holds "drop", and redirects one that
// holds "away" to the address that follows it.
type fakeNode struct {
	addr string
	mu   sync.Mutex
	got  []string
}

func newFakeNode(t *testing.T) *fakeNode {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	n := &fakeNode{addr: listener.Addr().String()}
	go func() { _ = redcon.Serve(listener, n.answer, nil, nil) }()
	return n
}

func (n *fakeNode) answer(conn redcon.Conn, command redcon.Command) {
	line := string(bytes.Join(command.Args, []byte(" ")))
	n.mu.Lock()
	defer n.mu.Unlock()
	n.got = append(n.got, line)
	switch _, to, away := strings.Cut(line, " away "); {
	case strings.Contains(line, "drop"):
		_ = conn.Close()
	case away && to != n.addr:
		conn.WriteError("MOVED 1 " + to)
	default:
		conn.WriteString("OK")
	}
}

func (n *fakeNode) commands() []string {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.got
}

// sessionWith returns a function that runs lines, and gives the first error.
func sessionWith(t *testing.T, n *fakeNode) (run func(lines ...string) error, out *strings.Builder) {
	out = &strings.Builder{}
	s := newSession(client.Endpoint{Addr: n.addr}, 0, &printer{out: out})
	t.Cleanup(s.hangUp)
	return func(lines ...string) error {
		for _, line := range lines {
			if err := s.runLine(t.Context(), []byte(line)); err != nil {
				return err
			}
		}
		return nil
	}, out
}

func TestWriteIsNotSentAgainAfterALostReply(t *testing.T) {
	n := newFakeNode(t)
	run, _ := sessionWith(t, n)
	require.ErrorContains(t, run("select 2", "incr drop"), "may or may not have been applied")
	require.NoError(t, run("get a"))
	assert.Equal(t, []string{"select 2", "incr drop", "SELECT 2", "get a"}, n.commands())
}

func TestRedirectTakesTheLoginDatabaseAndTransactionAlong(t *testing.T) {
	first, second := newFakeNode(t), newFakeNode(t)
	run, _ := sessionWith(t, first)
	write := "set away " + second.addr
	require.NoError(t, run("select 2", "hello 3 setname me auth user pass", "multi", "ping", write, "exec"))
	assert.Equal(t, []string{"AUTH user pass", "HELLO 3", "CLIENT SETNAME me", "SELECT 2", "multi", "ping", write, "exec"}, second.commands())
}

func TestWatchIsNotLeftBehindByARedirect(t *testing.T) {
	first, second := newFakeNode(t), newFakeNode(t)
	run, out := sessionWith(t, first)
	require.NoError(t, run("watch a", "set away "+second.addr))
	assert.Contains(t, out.String(), "(error) MOVED")
	assert.Empty(t, second.commands())
	require.NoError(t, run("unwatch", "set away "+second.addr))
	assert.Len(t, second.commands(), 1)
}

func TestNothingOfALostTransactionRunsByItself(t *testing.T) {
	for _, start := range [][]string{{"multi", "incr drop"}, {"watch a", "get drop"}} {
		n := newFakeNode(t)
		run, _ := sessionWith(t, n)
		require.ErrorContains(t, run(start...), "lost the connection")
		if start[0] != "multi" {
			require.NoError(t, run("multi"))
		}
		require.ErrorContains(t, run("incr a"), "none of it is applied")
		require.ErrorContains(t, run("exec"), "none of it is applied")
		require.NoError(t, run("incr b"))
		assert.Equal(t, append(start, "incr b"), n.commands())
	}
}

func TestPipeStopsAtALineThatItCannotRead(t *testing.T) {
	for input, want := range map[string]string{
		"ping\r\n\nset a \"b\nexec\n":           "line 3: a quote",
		"ping\nset a b\x00c\nexec\n":            "line 2: a zero byte",
		"ping\nget " + strings.Repeat("a", 100): "line 2: bufio.Scanner: token too long",
	} {
		n := newFakeNode(t)
		s := newSession(client.Endpoint{Addr: n.addr}, 0, &printer{out: &strings.Builder{}})
		assert.ErrorContains(t, runLines(t.Context(), s, strings.NewReader(input), 64), want)
		s.hangUp()
		assert.Equal(t, []string{"ping"}, n.commands())
	}
}
