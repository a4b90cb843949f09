package socket

import (
	"net"
	"time"
)

// ChunkBytes is a good size for the reads and writes of a long transfer.
const ChunkBytes = 64 << 10

// A StallGuard fails a read or a write that takes longer than Patience.
type StallGuard struct {
	Conn     net.Conn
	Patience time.Duration
}

func (s StallGuard) Read(b []byte) (int, error) {
	_ = s.Conn.SetReadDeadline(time.Now().Add(s.Patience))
	return s.Conn.Read(b)
}

func (s StallGuard) Write(b []byte) (int, error) {
	_ = s.Conn.SetWriteDeadline(time.Now().Add(s.Patience))
	return s.Conn.Write(b)
}
