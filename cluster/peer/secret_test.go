package peer

import (
	"bytes"
	"crypto/tls"
	"io"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/memberlist"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var quiet = slog.New(slog.DiscardHandler)

// keysOf skips the slow part of DeriveKeys.
func keysOf(t *testing.T, secret string) *Keys {
	if secret == "" {
		return nil
	}
	keys, err := expandKeys(bytes.Repeat([]byte(secret), 32))
	require.NoError(t, err)
	return keys
}

func keptLog(t *testing.T) (log *slog.Logger, count func(text string) int) {
	file, err := os.Create(filepath.Join(t.TempDir(), "log"))
	require.NoError(t, err)
	t.Cleanup(func() { _ = file.Close() })
	return slog.New(slog.NewTextHandler(file, nil)), func(text string) int {
		all, _ := os.ReadFile(file.Name())
		return strings.Count(string(all), text)
	}
}

func TestNodesWithOneSecretCarryLargeCalls(t *testing.T) {
	a, b := listenWith(t, "a", "c", keysOf(t, "s"), quiet), listenWith(t, "b", "c", keysOf(t, "s"), quiet)
	link(t, a, b)
	requireEcho(t, a.Link("b"))
	large := strings.Repeat("0123456789", 1<<20)
	reply, err := CallJSON[string](t.Context(), a.Link("b"), KindPoll, large)
	require.NoError(t, err)
	require.True(t, large == reply) //nolint:testifylint // A failure would print both.
}

func TestBothSidesLogAMismatchOfSecretsOnce(t *testing.T) {
	for _, c := range []struct {
		caller, callee         string
		callerSees, calleeSees mismatch
	}{
		{"s", "t", otherSecret, otherSecret},
		{"s", "", noSecret, unwantedSecret},
		{"", "s", unwantedSecret, noSecret},
	} {
		logA, inA := keptLog(t)
		logB, inB := keptLog(t)
		a, b := listenWith(t, "a", "c", keysOf(t, c.caller), logA), listenWith(t, "b", "c", keysOf(t, c.callee), logB)
		for _, kind := range []Kind{streamLink, StreamFounding, streamGossip} {
			_, err := a.Dial(t.Context(), b.addr, kind)
			require.ErrorIs(t, err, c.callerSees)
		}
		eventually(t, "the callee's line", func() bool { return inB(string(c.calleeSees)) > 0 })
		b.Close()
		assert.Equal(t, 1, inA(string(c.callerSees)))
		assert.Equal(t, 1, inB(string(c.calleeSees)))
		assert.Empty(t, b.AddrOf("a"))
	}
}

func TestACallerMustProveThatItHasTheKey(t *testing.T) {
	ours, theirs := keysOf(t, "s").tls.Certificates[0], keysOf(t, "t").tls.Certificates[0]
	n := listenWith(t, "b", "c", keysOf(t, "s"), quiet)
	greet := func(shown ...tls.Certificate) error {
		conn, err := tls.Dial("tcp", n.listener.Addr().String(), &tls.Config{InsecureSkipVerify: true, Certificates: shown})
		require.NoError(t, err)
		defer conn.Close()
		_ = WriteMessage(conn, handshake{Versions: OwnVersions(), Kind: streamLink, Cluster: "c"})
		_, err = ReadMessage[string](conn)
		return err
	}
	require.Error(t, greet())
	require.Error(t, greet(theirs))
	require.Error(t, greet(tls.Certificate{Certificate: ours.Certificate, PrivateKey: theirs.PrivateKey}))
	require.NoError(t, greet(ours))
}

func TestSilentCallersCannotKeepPeersOut(t *testing.T) {
	a, b := listenWith(t, "a", "c", keysOf(t, "s"), quiet), listenWith(t, "b", "c", keysOf(t, "s"), quiet)
	var silent []net.Conn
	for range maxHandshakes + 10 {
		conn, err := net.Dial("tcp", b.listener.Addr().String())
		require.NoError(t, err)
		t.Cleanup(func() { _ = conn.Close() })
		silent = append(silent, conn)
	}
	link(t, a, b)
	requireEcho(t, a.Link("b"))
	assert.LessOrEqual(t, b.lobby.Len(), maxHandshakes)
	require.NoError(t, silent[0].SetReadDeadline(time.Now().Add(patience)))
	_, err := silent[0].Read(make([]byte, 1))
	require.ErrorIs(t, err, io.EOF)
}

func TestGossipPacketsAreEncryptedWithASecret(t *testing.T) {
	for secret, readable := range map[string]bool{"": true, "s": false} {
		g, err := listenWith(t, "a", "c", keysOf(t, secret), quiet).StartGossip()
		require.NoError(t, err)
		t.Cleanup(g.Close)
		udp, err := net.ListenPacket("udp", "127.0.0.1:0")
		require.NoError(t, err)
		t.Cleanup(func() { _ = udp.Close() })
		_, _ = g.list.Ping("a-telling-name", udp.LocalAddr()) // Nobody answers.
		require.NoError(t, udp.SetReadDeadline(time.Now().Add(patience)))
		packet := make([]byte, 2048)
		_, _, err = udp.ReadFrom(packet)
		require.NoError(t, err)
		assert.Equal(t, readable, bytes.Contains(packet, []byte("a-telling-name")))
	}
}

func TestGossipDropsAPacketWhoseVersionWasAltered(t *testing.T) {
	n := listenWith(t, "a", "c", keysOf(t, "s"), quiet)
	g, err := n.StartGossip()
	require.NoError(t, err)
	t.Cleanup(g.Close)
	udp, err := net.ListenPacket("udp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = udp.Close() })
	sendBack := func(message string, version byte) {
		require.NoError(t, g.list.SendToAddress(memberlist.Address{Addr: udp.LocalAddr().String(), Name: "b"}, []byte(message)))
		require.NoError(t, udp.SetReadDeadline(time.Now().Add(patience)))
		packet := make([]byte, 2048)
		size, from, err := udp.ReadFrom(packet)
		require.NoError(t, err)
		sealed, _, err := memberlist.RemoveLabelHeaderFromPacket(packet[:size])
		require.NoError(t, err)
		sealed[0] = version
		_, err = udp.WriteTo(packet[:size], from)
		require.NoError(t, err)
	}
	sendBack(`{"6":{"node":"b","term":5}}`, 0)
	sendBack(`{"7":{"node":"b","term":5}}`, 1)
	eventually(t, "the packet that is whole", func() bool { return g.Leader(7).Term == 5 })
	assert.Zero(t, g.Leader(6))
}
