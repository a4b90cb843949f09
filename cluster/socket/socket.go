// Package socket accepts connections, and reads and writes them, in the clear or through TLS,
// without telling the scheduler.
//
// Go treats every system call as one that may block: it wakes its monitor thread, which may
// hand the processor to another. A node goes idle and wakes thousands of times a second, and
// for calls that never block, that costs about a tenth of its throughput.
package socket

import (
	"crypto/tls"
	"io"
	"net"
	"os"
	"syscall"
)

// A Conn is a TCP connection that may speak TLS. One goroutine at a time may read it, and one
// write it. A read that has met its deadline can be tried again, and Close never waits for the
// other side.
type Conn struct {
	net.Conn // Not the TCPConn, whose ReadFrom and WriteTo would go round TLS.
	raw      syscall.RawConn
	in       reader

	tls     *tls.Conn // Nil in the clear.
	records *records
}

// New returns a connection that is in the clear until AcceptTLS or OfferTLS.
func New(tcp *net.TCPConn) *Conn {
	c := &Conn{Conn: tcp}
	c.raw, _ = tcp.SyscallConn() // It fails only for a nil connection.
	c.in.init(c.raw)
	return c
}

// Raw returns the socket. Only what Seal gives may be written to it.
func (c *Conn) Raw() syscall.RawConn { return c.raw }

func (c *Conn) Read(b []byte) (int, error) {
	if c.tls == nil {
		return c.in.read(b, true)
	}
	return c.decrypt(b, waitForMore)
}

// ReadArrived is Read, but fails with os.ErrDeadlineExceeded rather than wait.
func (c *Conn) ReadArrived(b []byte) (int, error) {
	if c.tls == nil {
		return c.in.read(b, false)
	}
	return c.decrypt(b, askOnce)
}

func (c *Conn) Write(b []byte) (int, error) {
	if err := c.Seal(b, c.WriteSealed); err != nil {
		return 0, err
	}
	return len(b), nil
}

// Seal passes to send, in one or more pieces that it must not keep, the bytes that carry b. They
// must reach the socket in that order. Seal itself never waits.
func (c *Conn) Seal(b []byte, send func(sealed []byte) error) error {
	if c.tls == nil {
		return send(b)
	}
	return c.encrypt(b, send)
}

// WriteSealed writes what Seal gave, and waits for room.
func (c *Conn) WriteSealed(sealed []byte) error {
	_, err := c.Conn.Write(sealed)
	return err
}

// A reader reads a socket. It keeps the argument and results of an attempt, so that reading
// allocates nothing.
type reader struct {
	raw     syscall.RawConn
	buf     []byte
	n       int
	err     error
	attempt func(fd uintptr) bool
}

func (r *reader) init(raw syscall.RawConn) {
	r.raw = raw
	r.attempt = func(fd uintptr) bool {
		r.n, r.err = tryRead(fd, r.buf)
		return !r.empty()
	}
}

func (r *reader) empty() bool { return r.err == syscall.EAGAIN } //nolint:errorlint // Straight from the system.

func (r *reader) read(b []byte, wait bool) (n int, err error) {
	if len(b) == 0 {
		return 0, nil
	}
	if r.buf = b; wait {
		err = r.raw.Read(r.attempt)
	} else {
		err = r.raw.Control(func(fd uintptr) { r.attempt(fd) })
	}
	r.buf = nil
	switch {
	case err != nil:
		return 0, err
	case r.empty():
		return 0, os.ErrDeadlineExceeded
	case r.err != nil:
		return 0, os.NewSyscallError("read", r.err)
	case r.n == 0:
		return 0, io.EOF
	}
	return r.n, nil
}
