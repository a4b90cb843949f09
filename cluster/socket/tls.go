package socket

import (
	"crypto/tls"
	"errors"
	"io"
	"net"
	"os"
	"slices"
	"sync"
	"syscall"
	"time"
)

const (
	// sealBytes is how much is encrypted for one write to the socket.
	sealBytes = 256 << 10
	// maxUnaskedBytes bounds what TLS says by itself, such as answers to key updates, which
	// waits for the next Seal.
	maxUnaskedBytes = 16 << 10
)

// OpensWithTLS waits for the first bytes of a connection, and reports whether they are those of
// a TLS handshake. It leaves them to be read.
func (c *Conn) OpensWithTLS() (bool, error) {
	var first [3]byte // The record's type, and a version from 3.1 up.
	var n int
	var peekErr error
	err := c.raw.Read(func(fd uintptr) bool {
		n, _, peekErr = syscall.Recvfrom(int(fd), first[:], syscall.MSG_PEEK)
		return !errors.Is(peekErr, syscall.EAGAIN) && (n <= 0 || n == len(first))
	})
	if err = errors.Join(err, peekErr); err == nil && n == 0 {
		err = io.EOF
	}
	return first[0] == 22 && first[1] == 3 && first[2] >= 1, err
}

// AcceptTLS does the server's part of a handshake, within the connection's deadlines. Nothing
// else may read or write meanwhile.
func (c *Conn) AcceptTLS(config *tls.Config) error { return c.handshake(tls.Server, config) }

// OfferTLS is AcceptTLS for the side that dialled.
func (c *Conn) OfferTLS(config *tls.Config) error { return c.handshake(tls.Client, config) }

func (c *Conn) handshake(side func(net.Conn, *tls.Config) *tls.Conn, config *tls.Config) error {
	c.records = &records{Conn: c.Conn, in: &c.in, shaking: true}
	c.tls = side(c.records, config)
	err := c.tls.Handshake()
	c.records.shaking = false
	return err
}

// decrypt reads as many records as have arrived and fit, where TLS would stop after one. A
// pipeline then makes as large a batch as it does in the clear.
func (c *Conn) decrypt(b []byte, first eagerness) (int, error) {
	c.records.eagerness = first
	n, err := c.tls.Read(b)
	c.records.eagerness = askIfLikely
	for err == nil && n < len(b) {
		var more int
		more, err = c.tls.Read(b[n:])
		n += more
	}
	if n > 0 {
		return n, nil // TLS repeats any error but a timeout.
	}
	return 0, err
}

var sealBuffers = sync.Pool{New: func() any { return new([]byte) }}

func (c *Conn) encrypt(b []byte, send func([]byte) error) error {
	buffer := sealBuffers.Get().(*[]byte)
	defer sealBuffers.Put(buffer)
	for piece := range slices.Chunk(b, sealBytes) {
		c.records.gather(*buffer)
		_, err := c.tls.Write(piece)
		if *buffer = c.records.take(); err == nil {
			err = send(*buffer)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// SealEnd is Seal for TLS's notice that nothing more follows. In the clear there is none.
func (c *Conn) SealEnd(send func(sealed []byte) error) error {
	if c.tls == nil {
		return nil
	}
	c.records.gather(nil)
	return errors.Join(c.tls.CloseWrite(), send(c.records.take()))
}

// An eagerness says what to do when TLS wants more bytes.
type eagerness uint8

const (
	waitForMore eagerness = iota
	askOnce
	askIfLikely // Only if the last read filled its buffer.
)

// records is the connection as TLS sees it. After the handshake it keeps what TLS writes, since
// TLS cannot go on after a write that would have had to wait.
type records struct {
	net.Conn
	in        *reader
	eagerness eagerness
	filled    bool
	shaking   bool

	mu        sync.Mutex // A read too can make TLS write.
	written   []byte
	gathering bool
}

func (r *records) Read(b []byte) (int, error) {
	if r.eagerness == askIfLikely && !r.filled {
		return 0, os.ErrDeadlineExceeded
	}
	n, err := r.in.read(b, r.eagerness == waitForMore)
	r.filled = n == len(b)
	return n, err
}

func (r *records) Write(b []byte) (int, error) {
	if r.shaking {
		return r.Conn.Write(b)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.gathering && len(r.written) > maxUnaskedBytes {
		return 0, errors.New("too many TLS messages wait for an answer")
	}
	r.written = append(r.written, b...)
	return len(b), nil
}

// SetWriteDeadline keeps TLS from ending the writes that are queued before its closing notice.
func (r *records) SetWriteDeadline(time.Time) error { return nil }

// gather has all that TLS has written, and writes until take, put in buffer.
func (r *records) gather(buffer []byte) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.written, r.gathering = append(buffer[:0], r.written...), true
}

func (r *records) take() (written []byte) {
	r.mu.Lock()
	defer r.mu.Unlock()
	written, r.written, r.gathering = r.written, nil, false
	return written
}
