package web

import (
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/fsm/acl"
)

func TestNodeIsAliveButNotReadyWhileItStops(t *testing.T) {
	s := New(t.Context(), nil, nil, slog.Default())
	s.node.Store(&node{ready: func() bool { return true }})
	status := func(path string) int {
		w := httptest.NewRecorder()
		s.answer(w, httptest.NewRequest(http.MethodGet, path, nil))
		return w.Code
	}
	assert.Equal(t, http.StatusOK, status("/readyz"))
	s.Retire()
	assert.Equal(t, http.StatusServiceUnavailable, status("/readyz"))
	assert.Equal(t, http.StatusOK, status("/healthz"))
}

// startPort returns a server, and a function that asks it for /healthz on a connection that stays open.
func startPort(t *testing.T) (s *Server, ask func(padding int) (conn net.Conn, status string)) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	s = New(t.Context(), listener, nil, slog.Default())
	t.Cleanup(s.Close)
	return s, func(padding int) (net.Conn, string) {
		conn, err := net.Dial("tcp", listener.Addr().String())
		require.NoError(t, err)
		t.Cleanup(func() { _ = conn.Close() })
		_, _ = io.WriteString(conn, "GET /healthz HTTP/1.1\r\nHost: localhost\r\nPadding: "+strings.Repeat("x", padding)+"\r\n\r\n")
		start := make([]byte, len("HTTP/1.1 200"))
		n, _ := io.ReadFull(conn, start)
		return conn, string(start[:n])
	}
}

func TestHeadersAreLimited(t *testing.T) {
	s, ask := startPort(t)
	_, status := ask(2 * maxHeaderBytes)
	assert.Equal(t, "HTTP/1.1 431", status)
	require.Eventually(t, func() bool { return s.connections.Len() == 0 }, time.Minute, time.Millisecond)
}

func TestIdleConnectionsCannotKeepProbesOut(t *testing.T) {
	s, ask := startPort(t)
	oldest, _ := ask(1)
	for range maxConnections {
		_, status := ask(1)
		require.Equal(t, "HTTP/1.1 200", status)
	}
	assert.LessOrEqual(t, s.connections.Len(), maxConnections)
	require.NoError(t, oldest.SetReadDeadline(time.Now().Add(idleTimeout/2)))
	_, err := io.ReadAll(oldest)
	require.NoError(t, err, "the oldest connection must be closed")
}

func TestManyCallersCostOneCall(t *testing.T) {
	calls := 0
	get := cached(time.Hour, func() int { calls++; return calls })
	var callers sync.WaitGroup
	for range 20 {
		callers.Go(func() { assert.Equal(t, 1, get()) })
	}
	callers.Wait()
}

func TestProfilesNeedEveryAdminCommand(t *testing.T) {
	for rules, allowed := range map[string]bool{"+@admin": true, "+@all": true, "+@all -@admin": false, "+@admin -config|set": false, "+info": false} {
		user, err := acl.Parse("someone on nopass " + rules)
		require.NoError(t, err)
		assert.Equal(t, allowed, toProfile.denial(user) == nil, rules)
	}
}

func TestQuantilesAreOfAllNodesTogether(t *testing.T) {
	var fast, slow, total activity
	assert.Zero(t, total.quantile(0.5))
	fast.Latencies[2], slow.Latencies[8] = 98, 2
	total.add(fast)
	total.add(slow)
	assert.InDelta(t, latencyBounds[1]+(latencyBounds[2]-latencyBounds[1])*50/98, total.quantile(0.5), 1e-9)
	assert.InDelta(t, (latencyBounds[7]+latencyBounds[8])/2, total.quantile(0.99), 1e-9)
}

func TestClientsAreMergedByNameAndRanked(t *testing.T) {
	assert.Equal(t,
		[]client{{"shop", true, load{7, 2}}, {"10.0.0.2", false, load{5, 1}}, {"idle", true, load{0, 1}}, {"10.0.0.1", false, load{0, 1}}},
		busiest([]client{
			{"10.0.0.1", false, load{0, 1}}, {"shop", true, load{3, 1}}, {"idle", true, load{0, 1}}, {"10.0.0.2", false, load{5, 1}}, {"shop", true, load{4, 1}},
		}))
}

func TestOnlyTheLatestEventsAreKept(t *testing.T) {
	var log eventLog
	for i := range maxEvents + 1 {
		log.add("job", "%d", i)
	}
	require.Len(t, log.all(), maxEvents)
	assert.Equal(t, "1", log.all()[0].Text)
}
