package socket

import (
	"net"
	"net/netip"
	"slices"
	"sync"
)

// HostOf returns the address at the other end of a TCP connection.
func HostOf(conn net.Conn) netip.Addr { return conn.RemoteAddr().(*net.TCPAddr).AddrPort().Addr() }

// A Lobby holds up to Limit connections, which may be anybody's. When it is full, it closes the
// oldest of the host that has the most, so strangers who crowd it push out only each other.
type Lobby struct {
	Limit int

	mu      sync.Mutex
	waiting []net.Conn // Oldest first.
}

// Enter adds a connection, whose Close must not wait.
func (l *Lobby) Enter(conn net.Conn) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.waiting = append(l.waiting, conn); len(l.waiting) <= l.Limit {
		return
	}
	counts, most := map[netip.Addr]int{}, 0
	for _, other := range l.waiting {
		counts[HostOf(other)]++
		most = max(most, counts[HostOf(other)])
	}
	i := slices.IndexFunc(l.waiting, func(other net.Conn) bool { return counts[HostOf(other)] == most })
	_ = l.waiting[i].Close()
	l.waiting = slices.Delete(l.waiting, i, i+1)
}

// Leave takes a connection out, if it is still in.
func (l *Lobby) Leave(conn net.Conn) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if i := slices.Index(l.waiting, conn); i >= 0 {
		l.waiting = slices.Delete(l.waiting, i, i+1)
	}
}

// Len returns the number of connections.
func (l *Lobby) Len() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.waiting)
}
