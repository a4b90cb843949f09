// Package socket accepts connections, and reads and writes them without telling the scheduler.
//
// Go treats every system call as one that may block: it wakes its monitor thread, which may
// hand the processor to another. A node goes idle and wakes thousands of times a second, and
// for calls that never block, that costs about a tenth of its throughput.
package socket

import (
	"io"
	"net"
	"os"
	"syscall"
)

// A Reader reads a connection as its Read method would, deadlines included.
type Reader struct {
	raw syscall.RawConn

	// The argument and results of attempt, kept here so that reading allocates nothing.
	buf     []byte
	n       int
	err     error
	attempt func(fd uintptr) bool
}

// NewReader returns a reader of conn, for one goroutine at a time.
func NewReader(conn *net.TCPConn) *Reader {
	r := &Reader{}
	r.raw, _ = conn.SyscallConn() // It fails only for a nil connection.
	r.attempt = func(fd uintptr) bool {
		r.n, r.err = TryRead(fd, r.buf)
		return r.err != syscall.EAGAIN //nolint:errorlint // Straight from the system.
	}
	return r
}

func (r *Reader) Read(b []byte) (int, error) {
	if len(b) == 0 {
		return 0, nil
	}
	r.buf = b
	err := r.raw.Read(r.attempt)
	r.buf = nil
	switch {
	case err != nil:
		return 0, err
	case r.err != nil:
		return 0, os.NewSyscallError("read", r.err)
	case r.n == 0:
		return 0, io.EOF
	}
	return r.n, nil
}
