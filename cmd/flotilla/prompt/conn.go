package prompt

import (
	"bufio"
	"context"
	"net"

	"github.com/flotilla-kv/flotilla/fsm/resp"
)

// A conn reads all the time, so that it notices a node that goes away between two commands.
type conn struct {
	socket  net.Conn
	arrived chan resp.Value // Closed when the connection ends.
	err     error           // Why it did.
}

func newConn(socket net.Conn) *conn {
	c := &conn{socket: socket, arrived: make(chan resp.Value)}
	go func() {
		defer close(c.arrived)
		for in := bufio.NewReader(socket); ; {
			var raw []byte
			var reply resp.Value
			if raw, c.err = resp.AppendReply(nil, in); c.err == nil {
				reply, c.err = resp.Decode(raw)
			}
			if c.err != nil {
				return
			}
			c.arrived <- reply
		}
	}()
	return c
}

func (c *conn) close() {
	_ = c.socket.Close()
	for range c.arrived { // The reader must not be left waiting.
	}
}

func (c *conn) send(ctx context.Context, args [][]byte) error {
	defer context.AfterFunc(ctx, func() { _ = c.socket.Close() })()
	_, err := c.socket.Write(resp.AppendCommand(nil, args))
	return err
}

// receive returns the next reply or push.
func (c *conn) receive(ctx context.Context) (resp.Value, error) {
	select {
	case reply, open := <-c.arrived:
		if !open {
			return reply, c.err
		}
		return reply, nil
	case <-ctx.Done():
		return resp.Value{}, ctx.Err()
	}
}

// drain hands over the pushes that have come since the last reply, and reports whether the
// connection is still open.
func (c *conn) drain(push func(resp.Value)) (open bool) {
	for {
		select {
		case message, open := <-c.arrived:
			if !open {
				return false
			}
			push(message)
		default:
			return true
		}
	}
}
