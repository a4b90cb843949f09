package outbox

import (
	"bytes"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/flotilla-kv/flotilla/cluster/socket"
)

// floodBytes is more than the kernel buffers for a reader that does not read.
const floodBytes = 16 << 20

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func connect(t *testing.T, stall time.Duration) (*Outbox, net.Conn) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	writer, err := net.Dial("tcp", listener.Addr().String())
	require.NoError(t, err)
	reader, err := listener.Accept()
	require.NoError(t, err)
	t.Cleanup(func() { _, _ = writer.Close(), reader.Close() })
	return New(socket.New(writer.(*net.TCPConn)), stall, new(atomic.Int64)), reader
}

func flood(t *testing.T, o *Outbox) {
	queued, err := o.Send(make([]byte, floodBytes))
	require.NoError(t, err)
	require.Positive(t, queued)
}

func TestBytesArriveInOrderAndSendNeverWaits(t *testing.T) {
	o, reader := connect(t, 0)
	source := rand.NewChaCha8([32]byte{})
	rng, buffer := rand.New(source), make([]byte, 2*chunkBytes)
	var sent []byte
	sendUpTo := func(total int) {
		for len(sent) < total {
			b := buffer[:min(rng.IntN(2<<rng.IntN(19)), total-len(sent))]
			_, _ = source.Read(b)
			sent = append(sent, b...)
			_, err := o.Send(b)
			require.NoError(t, err)
		}
	}
	sendUpTo(floodBytes)
	require.Positive(t, o.Queued())

	received := make(chan []byte, 1)
	go func() {
		b, _ := io.ReadAll(io.LimitReader(reader, 2*floodBytes))
		received <- b
	}()
	sendUpTo(floodBytes * 3 / 2)
	require.NoError(t, o.Wait(0))
	sendUpTo(2 * floodBytes)
	require.True(t, bytes.Equal(sent, <-received))
	require.NoError(t, o.Wait(0))
	require.Zero(t, o.total.Load())
}

func TestStalledReaderLosesItsConnection(t *testing.T) {
	o, reader := connect(t, 50*time.Millisecond)
	flood(t, o)
	require.ErrorIs(t, o.Wait(0), os.ErrDeadlineExceeded)
	require.Zero(t, o.total.Load())
	_, err := o.Send([]byte("more"))
	require.Error(t, err)
	n, _ := io.Copy(io.Discard, reader)
	require.Less(t, n, int64(floodBytes))
}

func TestClosingTheConnectionEmptiesTheQueue(t *testing.T) {
	o, _ := connect(t, 0)
	flood(t, o)
	require.NoError(t, o.conn.Close())
	require.ErrorIs(t, o.Wait(0), net.ErrClosed)
	require.Zero(t, o.total.Load())
}
