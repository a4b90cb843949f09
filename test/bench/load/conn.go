package load

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"time"

	"github.com/flotilla-kv/flotilla/fsm/resp"
	"github.com/flotilla-kv/flotilla/test/wire"
)

const (
	// patience is how long a server may keep a reply waiting. It is there to end a hang.
	patience        = 60 * time.Second
	readBufferBytes = 32 << 10
	maxReplyBytes   = 64 << 20
)

// ErrNull means that a reply was, or held, a null: the load asked for something that is not there.
var ErrNull = errors.New("unexpected null reply")

// A conn is a RESP2 connection that reads replies in place.
type conn struct {
	net.Conn
	buffer []byte
	unread []byte // The part of buffer that has been received and not yet returned.
}

func dial(addr string) (*conn, error) {
	socket, err := wire.DialSocket(addr)
	if err != nil {
		return nil, err
	}
	return &conn{Conn: socket, buffer: make([]byte, readBufferBytes)}, nil
}

// allow gives the connection time for work that should last d.
func (c *conn) allow(d time.Duration) error { return c.SetDeadline(time.Now().Add(d + patience)) }

// exchange sends a request and reads so many replies. It fails at the first error or null, and
// otherwise returns the last reply, which is valid until the next call.
func (c *conn) exchange(request []byte, replies int) (last []byte, err error) {
	_, err = c.Write(request)
	for ; replies > 0 && err == nil; replies-- {
		if last, err = c.next(); err == nil {
			err = check(last)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("load: %s, sent %.80q: %w", c.RemoteAddr(), request, err)
	}
	return last, nil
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
