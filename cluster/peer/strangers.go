package peer

import (
	"maps"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"
)

const (
	// maxHandshakes bounds the connections that have yet to say who they are.
	maxHandshakes = 512
	// A complaint is logged again only after its cause has been absent for complaintMemory.
	complaintMemory = time.Minute
	maxComplaints   = 1024
)

func hostOf(conn net.Conn) netip.Addr { return conn.RemoteAddr().(*net.TCPAddr).AddrPort().Addr() }

// A lobby holds the connections that are in their handshake. When it is full, it closes the
// oldest of the host that has the most, so strangers who crowd it push out only each other.
type lobby struct {
	mu      sync.Mutex
	waiting []net.Conn // Oldest first.
}

func (l *lobby) enter(conn net.Conn) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.waiting = append(l.waiting, conn); len(l.waiting) <= maxHandshakes {
		return
	}
	counts, most := map[netip.Addr]int{}, 0
	for _, other := range l.waiting {
		counts[hostOf(other)]++
		most = max(most, counts[hostOf(other)])
	}
	i := slices.IndexFunc(l.waiting, func(other net.Conn) bool { return counts[hostOf(other)] == most })
	_ = l.waiting[i].Close()
	l.waiting = slices.Delete(l.waiting, i, i+1)
}

func (l *lobby) leave(conn net.Conn) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if i := slices.Index(l.waiting, conn); i >= 0 {
		l.waiting = slices.Delete(l.waiting, i, i+1)
	}
}

// complaints keep a node that redials for ever from filling the log.
type complaints struct {
	mu   sync.Mutex
	last map[string]time.Time
}

// isNew notes a complaint, and reports whether to log it.
func (c *complaints) isNew(text string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	maps.DeleteFunc(c.last, func(_ string, at time.Time) bool { return time.Since(at) > complaintMemory })
	_, known := c.last[text]
	if !known && len(c.last) >= maxComplaints {
		return false
	} else if c.last == nil {
		c.last = map[string]time.Time{}
	}
	c.last[text] = time.Now()
	return !known
}
