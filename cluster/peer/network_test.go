package peer

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
)

const patience = 10 * time.Second

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func eventually(t *testing.T, what string, condition func() bool) {
	t.Helper()
	require.Eventually(t, condition, patience, 2*time.Millisecond, what)
}

// listen starts a node on a free port. It echoes KindPoll, and never answers KindLead.
func listen(t *testing.T, id NodeID, cluster string) *Network {
	return listenWith(t, id, cluster, nil, slog.New(slog.DiscardHandler))
}

func listenWith(t *testing.T, id NodeID, cluster string, keys *Keys, log *slog.Logger) (n *Network) {
	eventually(t, "a free port", func() bool {
		probe, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil || probe.Close() != nil {
			return false
		}
		addr := fmt.Sprint("127.0.0.1:", probe.Addr().(*net.TCPAddr).Port-PortOffset)
		n, err = Listen(id, addr, addr, keys, log)
		return err == nil
	})
	t.Cleanup(n.Close)
	HandleJSON(n, KindPoll, func(_ context.Context, text string) (string, error) {
		if text == "" {
			return "", errors.New("nothing to echo")
		}
		return text, nil
	})
	n.Handle(KindLead, func([]byte, Replier) {})
	n.Open(cluster)
	return n
}

func link(t *testing.T, from *Network, to ...*Network) {
	addrs := map[NodeID]string{}
	for _, n := range to {
		addrs[n.self] = n.addr
	}
	from.SetPeers(addrs)
	for _, n := range to {
		eventually(t, "a link", func() bool { return from.Reachable(n.self) })
	}
}

func linkedPair(t *testing.T) (a, b *Network) {
	t.Parallel()
	a, b = listen(t, "a", "c"), listen(t, "b", "c")
	link(t, a, b)
	return a, b
}

func requireEcho(t *testing.T, l *Link) {
	t.Helper()
	reply, err := CallJSON[string](t.Context(), l, KindPoll, "hello")
	require.NoError(t, err)
	require.Equal(t, "hello", reply)
}

func TestHandshakeRefusesWhatIsMeantForAnother(t *testing.T) {
	n, starting := listen(t, "b", "c"), listen(t, "b", "")
	for _, c := range []struct {
		to    *Network
		hello handshake
		want  string
	}{
		{n, handshake{Versions: OwnVersions(), Kind: streamLink, Cluster: "other", To: "b"}, "it belongs to another cluster"},
		{n, handshake{Versions: OwnVersions(), Kind: streamLink, Cluster: "c", To: "former"}, "it is another node now"},
		{n, handshake{Versions: Versions{Protocol: OwnVersions().Protocol}, Kind: streamLink, Cluster: "c", To: "b"}, "incompatible release"},
		{starting, handshake{Versions: OwnVersions(), Kind: streamLink, Cluster: "c", To: "b"}, refusalStarting},
	} {
		conn, err := net.Dial("tcp", c.to.listener.Addr().String())
		require.NoError(t, err)
		c.hello.From, c.hello.Addr = "a", "127.0.0.1:1"
		require.NoError(t, WriteMessage(conn, c.hello))
		refusal, err := ReadMessage[string](conn)
		require.NoError(t, err)
		require.Contains(t, refusal, c.want)
		_, err = conn.Read(make([]byte, 1))
		require.ErrorIs(t, err, io.EOF)
		require.NoError(t, conn.Close())
		require.Empty(t, c.to.AddrOf("a"))
	}
	require.Equal(t, "127.0.0.1:1", starting.Caller())
}

func TestOversizeFrameEndsOnlyItsConnection(t *testing.T) {
	a, _ := linkedPair(t)
	conn, err := a.Link("b").Dial(t.Context(), streamLink)
	require.NoError(t, err)
	defer conn.Close()
	header := make([]byte, headerBytes)
	binary.LittleEndian.PutUint32(header, maxFrameBytes+1)
	_, err = conn.Write(header)
	require.NoError(t, err)
	require.NoError(t, conn.SetReadDeadline(time.Now().Add(patience)))
	_, err = conn.Read(header)
	require.ErrorIs(t, err, io.EOF)
	requireEcho(t, a.Link("b"))
}

func TestFailedCallsLeaveTheLinkUp(t *testing.T) {
	a, _ := linkedPair(t)
	l := a.Link("b")
	frame := NewFrame(maxFrameBytes + 1)
	frame.Buf = frame.Buf[:cap(frame.Buf)]
	_, err := l.Call(t.Context(), KindPoll, frame)
	require.ErrorContains(t, err, "over the limit")
	_, err = CallJSON[string](t.Context(), l, KindPoll, "")
	require.EqualError(t, err, "nothing to echo")
	_, err = l.Call(t.Context(), KindAppend, NewFrame(0))
	require.ErrorContains(t, err, "does not serve")
	requireEcho(t, l)

	_, err = a.Link("stranger").Call(t.Context(), KindPoll, NewFrame(0))
	require.ErrorIs(t, err, ErrLinkDown)
}

func TestCallsFailWhenTheLinkDropsAndItComesBackAtANewAddress(t *testing.T) {
	a, b := linkedPair(t)
	l, failed := a.Link("b"), make(chan error, 1)
	l.Go(KindLead, NewFrame(0), func(_ []byte, err error) { failed <- err })
	b.Close()
	require.ErrorIs(t, <-failed, ErrLinkDown)
	require.False(t, l.Up())

	link(t, listen(t, "b", "c"), a)
	eventually(t, "the link to return", l.Up)
	requireEcho(t, l)
}

func TestSilentPeerIsFoundToBeDown(t *testing.T) {
	a, b := linkedPair(t)
	b.Handle(kindPing, func([]byte, Replier) {})
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	_, err := a.Link("b").Call(ctx, KindLead, NewFrame(0))
	require.ErrorIs(t, err, ErrLinkDown)
}

func TestSmallCallsDoNotQueueBehindLargeOnes(t *testing.T) {
	a, b := linkedPair(t)
	entered, release := make(chan struct{}), make(chan struct{})
	defer close(release)
	b.Handle(KindAppend, func([]byte, Replier) { close(entered); <-release })
	frame := NewFrame(maxUrgentBytes)
	frame.Buf = frame.Buf[:cap(frame.Buf)]
	a.Link("b").Go(KindAppend, frame, func([]byte, error) {})
	<-entered
	requireEcho(t, a.Link("b"))
}

func TestNodeTakesNoLinkUntilItCanServe(t *testing.T) {
	t.Parallel()
	a, b := listen(t, "a", "c"), listen(t, "b", "c")
	release := b.HoldLinks()
	_, err := a.Dial(t.Context(), b.addr, streamLink)
	require.ErrorContains(t, err, refusalStarting)
	release()
	link(t, a, b)
}

func TestNotifyDropsFramesRatherThanWaitForAPeerThatIsBehind(t *testing.T) {
	a, b := linkedPair(t)
	thaw := make(chan struct{})
	defer close(thaw)
	b.Handle(KindPublish, func([]byte, Replier) { <-thaw })
	frame := NewFrame(0)
	frame.Bytes(make([]byte, 1<<20))
	for range 2 * maxNotifyBytes >> 20 {
		a.Link("b").Notify(KindPublish, frame)
	}
	stats := a.LinkStats()
	require.Len(t, stats, 1, "waiting would have lasted until the link was closed")
	require.LessOrEqual(t, stats[0].Queued, maxNotifyBytes+2*len(frame.Buf))
}
