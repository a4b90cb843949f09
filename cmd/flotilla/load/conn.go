package load

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"time"

	"github.com/flotilla-kv/flotilla/client"
	"github.com/flotilla-kv/flotilla/fsm/resp"
)

const (
	// patience is how long a server may keep a reply waiting. It is there to end a hang.
	patience        = 60 * time.Second
	readBufferBytes = 32 << 10
	maxReplyBytes   = 64 << 20
)

// ErrNull means that a reply was, or held, a null: the load asked for something that is not there.
var ErrNull = errors.New("unexpected null reply")

var ping = compile(Parse("PING")).tail

// A conn is a RESP2 connection that reads replies in place.
type conn struct {
	net.Conn
	buffer []byte
	unread []byte // The part of buffer that has been received and not yet returned.
}

// dial connects and logs in.
func dial(ctx context.Context, e client.Endpoint) (*conn, error) {
	socket, err := e.Dial(ctx, e.Addr)
	if err != nil {
		return nil, err
	}
	c := &conn{Conn: socket, buffer: make([]byte, readBufferBytes)}
	if err = c.allow(0); err == nil && e.Password != "" {
		words := slices.DeleteFunc([]string{"AUTH", e.User, e.Password}, func(word string) bool { return word == "" })
		_, err = c.roundTrip(resp.AppendCommand(nil, resp.Args(words...)), 1) // Its errors do not quote the request.
	}
	if err != nil {
		_ = c.Close()
		return nil, fmt.Errorf("logging in to %s: %w", e.Addr, err)
	}
	return c, nil
}

// connect is dial for work that should last d. It returns once the server has answered, and so
// has done the work of accepting the connection.
func connect(ctx context.Context, e client.Endpoint, d time.Duration) (*conn, error) {
	c, err := dial(ctx, e)
	if err != nil {
		return nil, err
	}
	if _, err = c.exchange(ping, 1); err == nil {
		err = c.allow(d)
	}
	if err != nil {
		_ = c.Close()
		return nil, err
	}
	return c, nil
}

// ask sends an op on a new connection, and returns its last reply.
func ask(ctx context.Context, e client.Endpoint, op Op, d draw) (resp.Value, error) {
	c, err := dial(ctx, e)
	if err != nil {
		return resp.Value{}, err
	}
	defer c.Close()
	defer context.AfterFunc(ctx, func() { _ = c.Close() })()
	t := compile(op)
	raw, err := c.exchange(t.append(nil, &d), t.commands)
	if err != nil {
		return resp.Value{}, err
	}
	return resp.Decode(raw)
}

// allow gives the connection time for work that should last d.
func (c *conn) allow(d time.Duration) error { return c.SetDeadline(time.Now().Add(d + patience)) }

// exchange sends a request and reads so many replies. It fails if any is an error or a null, and
// otherwise returns the last, which is valid until the next call.
func (c *conn) exchange(request []byte, replies int) ([]byte, error) {
	last, err := c.roundTrip(request, replies)
	if err != nil {
		return nil, fmt.Errorf("%s, asked %s: %w", c.RemoteAddr(), firstWords(request), err)
	}
	return last, nil
}

func (c *conn) roundTrip(request []byte, replies int) (last []byte, err error) {
	var refusal error
	_, err = c.Write(request)
	for ; replies > 0 && err == nil; replies-- {
		if last, err = c.next(); err == nil && refusal == nil {
			refusal = check(last)
		}
	}
	return last, cmp.Or(refusal, err)
}

func firstWords(request []byte) string {
	return fmt.Sprintf("%.80s", bytes.TrimSpace(fmt.Appendf(nil, "%s %s", nthString(request, 0), nthString(request, 1))))
}

// nthString returns a bulk string of a whole reply or request, at any depth, or nil if it has too few.
func nthString(message []byte, n int) []byte {
	for len(message) > 0 {
		size := bytes.IndexByte(message, '\n') + 1
		if length, _ := resp.ParseInt(message[1 : size-2]); message[0] == '$' && length >= 0 {
			if n--; n < 0 {
				return message[size : size+int(length)]
			}
			size += int(length) + 2
		}
		message = message[size:]
	}
	return nil
}

func (c *conn) next() ([]byte, error) {
	for {
		size, err := resp.Length(c.unread)
		if err == nil {
			reply := c.unread[:size]
			c.unread = c.unread[size:]
			return reply, nil
		}
		if !errors.Is(err, io.ErrUnexpectedEOF) {
			return nil, err
		}
		if err := c.receive(); err != nil {
			return nil, err
		}
	}
}

func (c *conn) receive() error {
	kept := copy(c.buffer, c.unread)
	if kept >= maxReplyBytes {
		return fmt.Errorf("a reply is longer than %d bytes", maxReplyBytes)
	} else if kept == len(c.buffer) {
		c.buffer = slices.Grow(c.buffer, kept)[:2*kept]
	}
	n, err := c.Read(c.buffer[kept:])
	c.unread = c.buffer[:kept+n]
	return err
}

// check looks for an error or a null in a whole reply, at any depth, as EXEC nests them.
func check(reply []byte) error {
	for len(reply) > 0 {
		size := bytes.IndexByte(reply, '\n') + 1
		switch kind := reply[0]; {
		case kind == '-':
			return resp.Error(reply[1 : size-2])
		case (kind == '$' || kind == '*') && reply[1] == '-':
			return ErrNull
		case kind == '$':
			length, _ := resp.ParseInt(reply[1 : size-2]) // resp.Length has checked it.
			size += int(length) + 2
		}
		reply = reply[size:]
	}
	return nil
}
