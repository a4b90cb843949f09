package peer

import (
	"bufio"

	"github.com/flotilla-kv/flotilla/cluster/outbox"
	"github.com/flotilla-kv/flotilla/cluster/socket"
	"github.com/flotilla-kv/flotilla/fsm/codec"
)

// A Line carries frames both ways on a stream, in order. They may be as large as any reply,
// and hold up no heartbeat.
type Line struct {
	conn   *socket.Conn
	out    *outbox.Outbox
	frames frameReader
}

// NewLine makes a line of a stream.
func (n *Network) NewLine(conn *socket.Conn) *Line {
	frames := frameReader{r: bufio.NewReaderSize(conn, readBufferBytes), limit: maxQueuedBytes}
	return &Line{conn: conn, out: outbox.New(conn, 0, &n.queued), frames: frames}
}

// Send never waits. If the frame cannot be sent, Receive fails.
func (l *Line) Send(frame codec.Writer) { send(l.conn, l.out, finish(frame, kindReply, 0)) }

// Receive returns the next frame's payload, which the caller owns. It is for one goroutine.
func (l *Line) Receive() (*codec.Reader, error) {
	_, _, payload, err := l.frames.read()
	return codec.NewReader(payload), err
}

// Close ends the line.
func (l *Line) Close() { _ = l.conn.Close() }
