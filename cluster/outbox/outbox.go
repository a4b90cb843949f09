// Package outbox writes to a connection without ever making the sender wait for the reader.
package outbox

import (
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/flotilla-kv/flotilla/cluster/socket"
)

// chunkBytes is the most that is written under one deadline, and queued in one slice.
const chunkBytes = 256 << 10

// An Outbox sends bytes in order. While the reader keeps up, Send writes them itself, which
// costs no hand-off between goroutines. The rest is queued for a goroutine that lives only
// until it has caught up. Senders keep the queue within their own limits.
type Outbox struct {
	conn  *socket.Conn
	stall time.Duration
	total *atomic.Int64

	mu       sync.Mutex
	progress sync.Cond
	queue    [][]byte
	queued   int // Bytes in queue, and in the chunk being written.
	err      error

	// The argument and result of writeNow, kept here so that sending allocates nothing.
	unsent   []byte
	writeNow func(fd uintptr) bool
	put      func(sealed []byte) error
}

// New returns an outbox that closes conn if the reader accepts nothing for the time stall,
// which may be zero for no limit. It keeps the size of its queue added to total.
func New(conn *socket.Conn, stall time.Duration, total *atomic.Int64) *Outbox {
	o := &Outbox{conn: conn, stall: stall, total: total}
	o.progress.L = &o.mu
	o.put = o.writeOrQueue
	o.writeNow = func(fd uintptr) bool {
		// Any error shows again, and is handled, when the queue is written.
		if n, err := socket.TryWrite(fd, o.unsent); err == nil {
			o.unsent = o.unsent[n:]
		}
		return true
	}
	return o
}

// Send writes or queues b, and does not keep it. It returns the size of the queue.
func (o *Outbox) Send(b []byte) (queued int, err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.err == nil && len(b) > 0 {
		o.err = o.conn.Seal(b, o.put)
	}
	return o.queued, o.err
}

// Finish tells the reader that nothing follows, if TLS has it so, and waits until all is written.
func (o *Outbox) Finish() {
	o.mu.Lock()
	if o.err == nil {
		o.err = o.conn.SealEnd(o.put)
	}
	o.mu.Unlock()
	_ = o.Wait(0)
}

// writeOrQueue is for a caller that holds o.mu.
func (o *Outbox) writeOrQueue(b []byte) error {
	idle := o.queued == 0
	if idle && len(b) > 0 {
		o.unsent = b
		err := o.conn.Raw().Write(o.writeNow)
		if b, o.unsent = o.unsent, nil; err != nil {
			return err
		}
	}
	if len(b) == 0 {
		return nil
	}
	o.count(len(b))
	for len(b) > 0 {
		if len(o.queue) == 0 || len(o.queue[len(o.queue)-1]) == chunkBytes {
			o.queue = append(o.queue, nil)
		}
		last := &o.queue[len(o.queue)-1]
		n := min(len(b), chunkBytes-len(*last))
		*last, b = append(*last, b[:n]...), b[n:]
	}
	if idle {
		go o.drain()
	}
	return nil
}

func (o *Outbox) count(delta int) {
	o.queued += delta
	o.total.Add(int64(delta))
}

func (o *Outbox) drain() {
	o.mu.Lock()
	defer o.mu.Unlock()
	for o.queued > 0 {
		chunk := o.queue[0]
		o.queue[0], o.queue = nil, o.queue[1:]
		o.mu.Unlock()
		err := o.write(chunk)
		o.mu.Lock()
		if o.count(-len(chunk)); err != nil {
			o.count(-o.queued)
			o.queue, o.err = nil, errors.Join(err, o.conn.Close())
		}
		o.progress.Broadcast()
	}
}

func (o *Outbox) write(chunk []byte) error {
	if o.stall > 0 {
		_ = o.conn.SetWriteDeadline(time.Now().Add(o.stall))
		defer o.conn.SetWriteDeadline(time.Time{}) //nolint:errcheck // It fails only on a closed connection.
	}
	return o.conn.WriteSealed(chunk)
}

// Queued returns the number of bytes that wait to be written.
func (o *Outbox) Queued() int {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.queued
}

// Wait returns once at most limit bytes are queued. Closing the connection empties the queue.
func (o *Outbox) Wait(limit int) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	for o.queued > limit {
		o.progress.Wait()
	}
	return o.err
}
