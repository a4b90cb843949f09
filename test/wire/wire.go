// Package wire is a raw RESP client for tests. It never retries or follows a redirect, and
// it keeps the exact bytes of every reply.
package wire

import (
	"bufio"
	"net"
	"time"

	"github.com/tidwall/redcon"

	"github.com/flotilla-kv/flotilla/fsm/resp"
)

const defaultTimeout = 10 * time.Second

// A Conn is one connection. One goroutine may send while another receives.
type Conn struct {
	// Timeout bounds each send and each Receive. Dial sets it to ten seconds.
	Timeout time.Duration

	socket net.Conn
	in     *bufio.Reader
}

func newConn(socket net.Conn) *Conn {
	return &Conn{Timeout: defaultTimeout, socket: socket, in: bufio.NewReaderSize(socket, 64<<10)}
}

// Close closes the connection.
func (c *Conn) Close() error { return c.socket.Close() }

// AppendCommand appends the encoding of a command, to build a pipeline for SendRaw.
func AppendCommand(dst []byte, args ...string) []byte {
	dst = redcon.AppendArray(dst, len(args))
	for _, arg := range args {
		dst = redcon.AppendBulkString(dst, arg)
	}
	return dst
}

// Send writes one command without waiting for its reply.
func (c *Conn) Send(args ...string) error { return c.SendRaw(AppendCommand(nil, args...)) }

// SendRaw writes b as it is.
func (c *Conn) SendRaw(b []byte) error {
	if err := c.socket.SetWriteDeadline(time.Now().Add(c.Timeout)); err != nil {
		return err
	}
	_, err := c.socket.Write(b)
	return err
}

// Do sends a command and returns the next reply.
func (c *Conn) Do(args ...string) (resp.Value, error) {
	if err := c.Send(args...); err != nil {
		return resp.Value{}, err
	}
	return c.Receive()
}

// Receive returns the next reply or push, which the caller may keep. An error reply is a
// value of type '-', not an error. A timeout before the reply's first byte leaves the
// connection usable.
func (c *Conn) Receive() (resp.Value, error) {
	if err := c.socket.SetReadDeadline(time.Now().Add(c.Timeout)); err != nil {
		return resp.Value{}, err
	}
	raw, err := resp.AppendReply(nil, c.in)
	if err != nil {
		return resp.Value{}, err
	}
	return resp.Decode(raw)
}

// Pipeline sends all the commands, and returns one reply for each.
func (c *Conn) Pipeline(commands ...[]string) ([]resp.Value, error) {
	var request []byte
	for _, args := range commands {
		request = AppendCommand(request, args...)
	}
	// A server may stop reading until its replies are read, so both must go on at once.
	sent := make(chan error, 1)
	go func() { sent <- c.SendRaw(request) }()
	replies := make([]resp.Value, 0, len(commands))
	for range commands {
		reply, err := c.Receive()
		if err != nil {
			<-sent
			return replies, err
		}
		replies = append(replies, reply)
	}
	return replies, <-sent
}
