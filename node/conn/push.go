package conn

import (
	"github.com/flotilla-kv/flotilla/cluster/signal"
	"github.com/flotilla-kv/flotilla/fsm/resp"
	"github.com/flotilla-kv/flotilla/node/hub"
)

// maxPushBytes is how far a client may fall behind its pushes before it is dropped, as in Redis.
const maxPushBytes = 32 << 20

// pushes holds a connection's subscriptions, and the messages and invalidations on their way to
// it. Their senders only append to a buffer; a goroutine of the connection's own sends it.
type pushes struct {
	topics     [hub.Kinds]map[string]struct{}
	topicBytes int
	pushed     resp.Writer
	held       bool        // The connection is writing replies, which a push must not come between.
	pushBell   signal.Bell // Nil until the first push.
	pushEnded  bool
}

// mayPush reports whether a push is welcome, and drops a client that has too many unread.
// The caller holds c.mu.
func (c *Conn) mayPush() bool {
	if !c.pushEnded && len(c.pushed.Buf)+c.outbox.Queued() > maxPushBytes {
		c.server.log.Warn("closing a subscriber that has fallen too far behind", "client", c.socket.RemoteAddr())
		c.pushEnded, c.pushed.Buf = true, nil
		go c.socket.Close() // It may wait for a read, and the publisher must not.
	}
	return !c.pushEnded
}

// ringPushes wakes the goroutine that sends pushes, or starts it. The caller holds c.mu.
func (c *Conn) ringPushes() {
	if c.pushBell == nil && !c.pushEnded {
		c.pushBell = signal.NewBell()
		c.server.tasks.Go(c.sendPushes)
	}
	c.pushBell.Ring()
}

func (c *Conn) sendPushes() {
	for ended := false; !ended; {
		<-c.pushBell
		c.mu.Lock()
		if ended = c.pushEnded; !c.held {
			_, _ = c.outbox.Send(c.pushed.Buf) // The reader notices a broken connection.
			c.tally.Sent(len(c.pushed.Buf))
			c.emptyPushes()
		}
		c.mu.Unlock()
	}
}

func (c *Conn) emptyPushes() {
	if c.pushed.Truncate(0); cap(c.pushed.Buf) > sendBytes {
		c.pushed.Buf = nil
	}
}

// movePushes puts the waiting messages before the next reply, unless that is inside EXEC's.
// The caller holds c.mu.
func (c *Conn) movePushes() {
	if c.transaction == nil && len(c.pushed.Buf) > 0 {
		c.out.Buf = append(c.out.Buf, c.pushed.Buf...) // Even if replies are muted.
		c.emptyPushes()
	}
}

// holdPushes keeps later messages back, and lets no reply overtake the earlier ones. It is
// called between replies, and never while a request is in the pipeline: an invalidation must
// follow the reply to every read that was tracked before it.
func (c *Conn) holdPushes() {
	c.updatePushes(func() {
		c.held, c.pushed.Proto = true, c.out.Proto
		c.movePushes()
	})
}

func (c *Conn) releasePushes() {
	c.updatePushes(func() { c.held = false })
	if c.tracking != nil {
		c.forwardInvalidations()
	}
}

func (c *Conn) stopPushes() {
	c.unsubscribeAll()
	c.updatePushes(func() { c.pushEnded = true })
}

func (c *Conn) updatePushes(change func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if change(); c.pushEnded || (!c.held && len(c.pushed.Buf) > 0) {
		c.ringPushes()
	}
}
