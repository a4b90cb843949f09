package network

import (
	"io"
	"net"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	patience = 30 * time.Second
	// silence is how long a test listens for what must not arrive.
	silence = 50 * time.Millisecond
)

// A pair is the nodes a and b. Only b listens.
type pair struct {
	*Network
	t        *testing.T
	relay    string
	listener *net.TCPListener
	udp      *net.UDPConn
}

func newPair(t *testing.T) *pair {
	p := &pair{Network: New(), t: t}
	t.Cleanup(p.Close)
	var err error
	p.listener, p.udp, err = p.listenTwice()
	require.NoError(t, err)
	t.Cleanup(func() { p.listener.Close(); p.udp.Close() })
	_, err = p.Relay("b", p.listener.Addr().String())
	require.NoError(t, err)
	p.relay, err = p.Relay("a", "unused")
	require.NoError(t, err)
	return p
}

func (p *pair) dial(protocol, first string) net.Conn {
	conn, err := net.Dial(protocol, p.relay)
	require.NoError(p.t, err)
	p.t.Cleanup(func() { conn.Close() })
	p.send(conn, p.listener.Addr().String()+"\n"+first)
	return conn
}

func (p *pair) connect() (a, b net.Conn) {
	a = p.dial("tcp", "hello")
	b, err := p.listener.Accept()
	require.NoError(p.t, err)
	p.t.Cleanup(func() { b.Close() })
	p.expect(b, "hello")
	return a, b
}

func (p *pair) send(conn net.Conn, text string) {
	_, err := io.WriteString(conn, text)
	require.NoError(p.t, err)
}

func read(conn net.Conn, size int, wait time.Duration) (string, error) {
	buf := make([]byte, size)
	_ = conn.SetReadDeadline(time.Now().Add(wait))
	_, err := io.ReadFull(conn, buf)
	return string(buf), err
}

func (p *pair) expect(conn net.Conn, want string) {
	got, err := read(conn, len(want), patience)
	require.NoError(p.t, err)
	assert.Equal(p.t, want, got)
}

func (p *pair) expectSilence(conn net.Conn) {
	_, err := read(conn, 1, silence)
	assert.ErrorIs(p.t, err, os.ErrDeadlineExceeded)
}

func TestCutHoldsBytesAndTheCloseOneWayUntilItHeals(t *testing.T) {
	p := newPair(t)
	a, b := p.connect()
	p.Impair(Path{"a", "b"}, Rule{Cut: true})
	p.send(b, "back")
	p.expect(a, "back")
	p.send(a, "held")
	require.NoError(t, a.Close())
	p.expectSilence(b)

	p.Heal()
	p.expect(b, "held")
	_, err := read(b, 1, patience)
	assert.ErrorIs(t, err, io.EOF)
}

func TestFirewallStopsOnlyTheConnectionsThatOneSideOpens(t *testing.T) {
	p := newPair(t)
	a, b := p.connect()
	p.Impair(Path{"b", "a"}, Rule{Firewalled: true})
	p.send(b, "reply")
	p.expect(a, "reply")
	p.Impair(Path{"a", "b"}, Rule{Firewalled: true})
	p.send(b, "reply")
	p.expectSilence(a)
}

func TestDelayHoldsBytesBack(t *testing.T) {
	p := newPair(t)
	a, b := p.connect()
	p.Impair(Path{"a", "b"}, Rule{Delay: silence})
	sent := time.Now()
	p.send(a, "late")
	p.expect(b, "late")
	assert.GreaterOrEqual(t, time.Since(sent), silence)
}

func TestResetBreaksBothEnds(t *testing.T) {
	p := newPair(t)
	a, b := p.connect()
	p.Reset("b")
	for _, conn := range []net.Conn{a, b} {
		_, err := read(conn, 1, patience)
		require.Error(t, err)
		assert.NotErrorIs(t, err, os.ErrDeadlineExceeded)
	}
}

func TestPacketsArriveUnlessThePathIsCut(t *testing.T) {
	p := newPair(t)
	p.dial("udp", "ping")
	p.expect(p.udp, "ping")
	p.Split([]string{"a"}, []string{"b"})
	p.dial("udp", "ping")
	p.expectSilence(p.udp)
}
