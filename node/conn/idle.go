package conn

import (
	"net"
	"time"
)

const (
	idleCheckInterval = 250 * time.Millisecond
	// maxKeepAlive is the longest silence that Linux can be told to wait for.
	maxKeepAlive    = 32767 * time.Second
	keepAliveProbes = 3
)

// keepAlive has TCP give up on a client that has vanished, after twice the silence.
func keepAlive(conn *net.TCPConn, silence time.Duration) {
	silence = min(silence, maxKeepAlive)
	_ = conn.SetKeepAliveConfig(net.KeepAliveConfig{
		Enable: silence > 0, Idle: silence, Interval: max(silence/keepAliveProbes, time.Second), Count: keepAliveProbes,
	})
}

// closeIdle closes the connections that have been idle for longer than the setting timeout,
// and those that have taken too long to log in. Its ticks also sample the node's figures.
func (s *Server) closeIdle() {
	for ticks := time.Tick(idleCheckInterval); ; {
		select {
		case <-ticks:
		case <-s.stopping:
			return
		}
		s.Figures.Sample()
		values := s.settings.Load()
		for _, c := range s.unordered() {
			if c.stranger.Load() && c.strangerFor() > values.AuthTimeout {
				_ = c.socket.Close()
			} else if values.Timeout > 0 && c.idleFor() > values.Timeout {
				c.interrupt()
			}
		}
	}
}

// idleFor returns how long the connection has waited for input. A subscriber or monitor is never idle.
func (c *Conn) idleFor() time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.working.Load() || c.subscribed.Load() || c.monitoring.Load() || c.outbox.Queued() > 0 {
		return 0
	}
	return time.Since(c.shown.active)
}
