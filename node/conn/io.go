package conn

import (
	"errors"
	"io"
	"os"
	"slices"
	"time"
)

const (
	// sendBytes is how many bytes of replies are gathered before they are sent.
	sendBytes = 64 << 10
	// A connection reads no more while maxOutputBytes of its replies are unsent. That is far
	// more than a socket holds, because many clients send a whole pipeline before they read.
	// While the whole node holds maxNodeOutputBytes, the limit is tightOutputBytes.
	maxOutputBytes     = 256 << 20
	maxNodeOutputBytes = 2 << 30
	tightOutputBytes   = 1 << 20
	// maxAheadBytes is the most input that is read while a command is still unanswered.
	maxAheadBytes = 4 << 20
)

// input is a connection's incoming bytes.
type input struct {
	reader reader
	// ahead follows the reader's buffer. It is read while commands still point into that.
	ahead     []byte
	largeSeat bool
}

// handshake starts TLS, and reports whether that worked.
func (c *Conn) handshake() bool {
	_ = c.socket.SetDeadline(c.born.Add(c.server.settings.Load().AuthTimeout))
	secure, err := c.socket.OpensWithTLS()
	if err == nil && secure {
		err = c.socket.AcceptTLS(c.server.tls)
	} else if err == nil {
		err = errors.New("the client does not speak TLS")
		_, _ = c.socket.ReadArrived(make([]byte, 4<<10)) // Or closing would reset the connection.
		_, _ = c.socket.Write([]byte("-ERR this port takes only TLS connections\r\n"))
	}
	if err != nil {
		c.server.log.Debug("a TLS handshake failed", "client", c.socket.RemoteAddr(), "error", err)
	}
	_ = c.socket.SetDeadline(time.Time{})
	return err == nil
}

// fill waits for more input, and reports whether any came.
func (c *Conn) fill() bool {
	if c.reader.wantedSize() <= largeRequestBytes {
		c.leaveLargeSeat()
	} else if !c.takeLargeSeat() {
		return false
	}
	if c.killed.Load() {
		return false
	}
	room := c.reader.room()
	if len(c.ahead) > 0 {
		n := copy(room, c.ahead)
		if c.ahead = c.ahead[n:]; len(c.ahead) == 0 {
			c.ahead = nil
		}
		c.reader.received(n)
		c.tally.Received(n)
		return true
	}
	n, _ := c.socket.Read(room)
	c.reader.received(n)
	c.tally.Received(max(n, 0))
	return n > 0
}

func (c *Conn) takeLargeSeat() bool {
	if !c.largeSeat {
		select {
		case c.server.largeSeats <- struct{}{}:
			c.largeSeat = true
		case <-c.server.stopping:
			return false
		}
	}
	_ = c.socket.SetReadDeadline(time.Now().Add(stallTimeout))
	return true
}

func (c *Conn) leaveLargeSeat() {
	if c.largeSeat {
		c.largeSeat = false
		<-c.server.largeSeats
		_ = c.socket.SetReadDeadline(time.Time{})
	}
}

// shedLargeBuffer gives up the seat of a large request that is over, before a wait that may
// never end.
func (c *Conn) shedLargeBuffer() {
	if c.largeSeat && c.reader.wantedSize() <= largeRequestBytes {
		c.reader.room()
		c.leaveLargeSeat()
	}
}

// readAhead adds to c.ahead what read gives, until that fails or there is no more room.
func (c *Conn) readAhead(read func([]byte) (int, error)) error {
	for len(c.ahead) < maxAheadBytes {
		c.ahead = slices.Grow(c.ahead, 512)
		n, err := read(c.ahead[len(c.ahead):cap(c.ahead)])
		if n <= 0 {
			return errors.Join(err, io.ErrNoProgress)
		}
		c.ahead = c.ahead[:len(c.ahead)+n]
	}
	return nil
}

// readArrived takes what the kernel already holds, without waiting for more.
func (c *Conn) readArrived() { _ = c.readAhead(c.socket.ReadArrived) }

// watchForHangUp calls gone if the client leaves before stop is called.
func (c *Conn) watchForHangUp(gone func()) (stop func()) {
	_ = c.socket.SetReadDeadline(time.Time{})
	done := make(chan struct{})
	go func() {
		defer close(done)
		if !c.killed.Load() {
			if err := c.readAhead(c.socket.Read); err == nil || (errors.Is(err, os.ErrDeadlineExceeded) && !c.killed.Load()) {
				return
			}
		}
		gone()
	}()
	return func() {
		_ = c.socket.SetReadDeadline(time.Now())
		<-done
		_ = c.socket.SetReadDeadline(time.Time{})
	}
}

// send passes replies to the outbox, and waits while the client is too far behind.
func (c *Conn) send(replies []byte) {
	for len(replies) > 0 {
		n := min(len(replies), tightOutputBytes)
		queued, err := c.outbox.Send(replies[:n])
		c.tally.Sent(n)
		replies = replies[n:]
		switch {
		case queued > 0 && c.stranger.Load():
			err = c.outbox.Wait(0)
		case queued > tightOutputBytes && c.server.queued.Load() > maxNodeOutputBytes:
			err = c.outbox.Wait(tightOutputBytes)
		case queued > maxOutputBytes:
			err = c.outbox.Wait(maxOutputBytes)
		}
		if err != nil {
			c.closing = true
			return
		}
	}
}

func (c *Conn) sendIfFull() {
	if len(c.out.Buf) >= sendBytes {
		c.sendReplies()
	}
}

func (c *Conn) sendReplies() {
	c.send(c.out.Buf)
	if c.out.Truncate(0); cap(c.out.Buf) > 2*sendBytes {
		c.out.Buf = nil
	}
}

// flush sends all replies, before the connection waits for anything that may take long.
func (c *Conn) flush() {
	c.tally.Merge()
	c.followUsers()
	c.show()
	c.sendReplies()
	c.releasePushes()
}
