package peer

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/flotilla-kv/flotilla/cluster/outbox"
	"github.com/flotilla-kv/flotilla/cluster/socket"
	"github.com/flotilla-kv/flotilla/fsm/codec"
)

// A Handler serves a call. It owns payload. It runs on the link's only reader, so it must
// not block: if the answer takes time, it replies from another goroutine.
type Handler func(payload []byte, reply Replier)

// A Replier answers one call.
type Replier struct {
	conn *socket.Conn
	out  *outbox.Outbox
	id   uint32
}

// Send answers with frame, or with err if that is not nil.
func (r Replier) Send(frame codec.Writer, err error) {
	kind := kindReply
	if err != nil {
		kind, frame = kindError, NewFrame(0)
		frame.Buf = append(frame.Buf, err.Error()...)
	}
	if r.id != 0 {
		send(r.conn, r.out, finish(frame, kind, r.id))
	}
}

// Fail answers with an error.
func (r Replier) Fail(err error) { r.Send(codec.Writer{}, err) }

// Handle sets the handler for a kind of call.
func (n *Network) Handle(kind Kind, handler Handler) { n.handlers[kind].Store(&handler) }

// HandleJSON sets a handler that runs in a goroutine of its own, and so may block until its
// context ends.
func HandleJSON[Request, Reply any](n *Network, kind Kind, handler func(context.Context, Request) (Reply, error)) {
	n.Handle(kind, func(payload []byte, replier Replier) {
		n.tasks.Go(func() {
			var request Request
			if err := json.Unmarshal(payload, &request); err != nil {
				replier.Fail(err)
			} else if reply, err := handler(n.ctx, request); err != nil {
				replier.Fail(err)
			} else {
				replier.Send(JSONFrame(reply))
			}
		})
	})
}

// serveLink serves one lane of a peer's link.
func (n *Network) serveLink(conn *socket.Conn) {
	out := outbox.New(conn, 0, &n.queued)
	frames := frameReader{r: bufio.NewReaderSize(conn, readBufferBytes), limit: maxFrameBytes}
	for kind := kindPing; ; {
		if kind == kindPing {
			_ = conn.SetReadDeadline(time.Now().Add(bulkSilence))
		}
		var payload []byte
		var err error
		reply := Replier{conn: conn, out: out}
		if kind, reply.id, payload, err = frames.read(); err != nil {
			return
		}
		if handler := n.handlers[kind].Load(); handler != nil {
			(*handler)(payload, reply)
		} else {
			reply.Fail(errors.New("the node does not serve this call"))
		}
	}
}
