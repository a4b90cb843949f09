// Package conn serves client connections: it reads requests, keeps each connection's own
// state, such as its transaction and subscriptions, and sends the rest on to route or admin.
package conn

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/flotilla-kv/flotilla/cluster"
	"github.com/flotilla-kv/flotilla/cluster/signal"
	"github.com/flotilla-kv/flotilla/cluster/socket"
	"github.com/flotilla-kv/flotilla/node/admin"
	"github.com/flotilla-kv/flotilla/node/hub"
	"github.com/flotilla-kv/flotilla/node/settings"
	"github.com/flotilla-kv/flotilla/node/stats"
)

const (
	// maxLargeRequests is how many connections at a time may hold more than largeRequestBytes
	// of input. Others wait their turn, and one that then goes quiet for stallTimeout is closed.
	maxLargeRequests  = 32
	largeRequestBytes = 4 << 20
	// stallTimeout is also how long a client may leave its replies unread while it waits for more.
	stallTimeout = time.Minute
	// drainTimeout is how long a stopping node lets its connections finish what they have read.
	drainTimeout = 3 * time.Second
	// A stopping node redirects clients until it has had none to redirect for lingerQuiet, which is
	// more than go-redis leaves between two readings of the slot map, or for lingerTimeout in all.
	lingerQuiet   = 250 * time.Millisecond
	lingerTimeout = time.Second
)

// A Server serves the client ports.
type Server struct {
	// SentinelEvents holds the subscriptions of the Sentinel port.
	SentinelEvents hub.Hub
	// Figures counts what the connections do.
	Figures *stats.Node

	listeners []*net.TCPListener
	hub       *hub.Hub
	settings  *settings.Current
	tls       *tls.Config // Nil in the clear.
	log       *slog.Logger

	backend    atomic.Pointer[backend] // Nil while the node is starting.
	stopping   chan struct{}
	tasks      sync.WaitGroup
	largeSeats chan struct{}
	queued     atomic.Int64            // Bytes in all the outboxes.
	monitors   atomic.Pointer[[]*Conn] // Replaced under mu.
	pause      atomic.Pointer[pause]
	unpaused   signal.Broadcast

	mu     sync.Mutex
	conns  map[int64]*Conn
	lastID int64
}

type backend struct {
	cluster *cluster.Cluster
	admin   *admin.Admin
}

// Listen opens the client ports that the settings name, with TLS unless secure is nil. Until Attach,
// every command is answered with LOADING.
func Listen(h *hub.Hub, current *settings.Current, secure *tls.Config, log *slog.Logger) (*Server, error) {
	s := &Server{
		Figures: stats.New(current), hub: h, settings: current, tls: secure, log: log,
		stopping: make(chan struct{}), largeSeats: make(chan struct{}, maxLargeRequests), conns: map[int64]*Conn{},
	}
	for _, mode := range []admin.Mode{admin.ClusterMode, admin.StandaloneMode, admin.SentinelMode} {
		if err := s.open(mode); err != nil {
			s.Close()
			return nil, fmt.Errorf("%s port: %w", mode, err)
		}
	}
	s.tasks.Go(s.closeIdle)
	return s, nil
}

func (s *Server) open(mode admin.Mode) error {
	values := s.settings.Load()
	if mode.Port(values) == 0 {
		return nil
	}
	listener, err := net.Listen("tcp", net.JoinHostPort(values.Bind, strconv.Itoa(mode.Port(values))))
	if err != nil {
		return err
	}
	s.listeners = append(s.listeners, listener.(*net.TCPListener))
	s.tasks.Go(func() { s.accept(listener.(*net.TCPListener), mode) })
	return nil
}

// Attach starts serving commands.
func (s *Server) Attach(c *cluster.Cluster, a *admin.Admin) {
	s.backend.Store(&backend{c, a})
	s.tasks.Go(func() { s.followShardedChannels(c) })
}

func (s *Server) accept(listener *net.TCPListener, mode admin.Mode) {
	socket.Accept(listener, s.log, func(conn *net.TCPConn) {
		if c := s.admit(conn, mode); c != nil {
			keepAlive(conn, s.settings.Load().KeepAlive)
			s.tasks.Go(c.serve)
			return
		}
		if s.tls == nil {
			_, _ = conn.Write([]byte("-ERR max number of clients reached\r\n"))
		}
		_ = conn.Close()
	})
}

func (s *Server) admit(conn *net.TCPConn, mode admin.Mode) *Conn {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.conns) >= s.settings.Load().MaxClients {
		s.Figures.Rejected.Add(1)
		return nil
	}
	s.Figures.Accepted.Add(1)
	s.lastID++
	c := newConn(s, socket.New(conn), s.lastID, mode)
	s.conns[c.id] = c
	return c
}

func (s *Server) forget(c *Conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.conns, c.id)
}

// find returns the connection with an id, or nil.
func (s *Server) find(id int64) *Conn {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.conns[id]
}

// all returns the connections, oldest first.
func (s *Server) all() []*Conn {
	return slices.SortedFunc(slices.Values(s.unordered()), func(a, b *Conn) int { return cmp.Compare(a.id, b.id) })
}

func (s *Server) unordered() []*Conn {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Values(s.conns))
}

// Stats returns the figures that INFO shows.
func (s *Server) Stats() admin.ClientStats {
	stats := admin.ClientStats{OutputBytes: s.queued.Load()}
	for _, c := range s.all() {
		c.mu.Lock()
		stats.Connected++
		if c.suspension != nil {
			stats.Blocked++
		}
		if c.subscribed.Load() {
			stats.Subscribed++
		}
		c.mu.Unlock()
	}
	stats.Tracking = s.hub.TrackingStats()
	stats.Channels, stats.Patterns, stats.ShardedChannels = s.hub.Topics(hub.Channel), s.hub.Topics(hub.Pattern), s.hub.Topics(hub.Sharded)
	return stats
}

// Linger gives cluster clients the time to learn that this node's shards have moved. They learn that
// from MOVED at once, whereas a closed port may use up their retries.
func (s *Server) Linger() {
	if !slices.ContainsFunc(s.unordered(), func(c *Conn) bool { return c.mode == admin.ClusterMode }) {
		return
	}
	redirects := func() int64 {
		byCode, _ := s.Figures.Errors()
		return byCode["MOVED"]
	}
	for range lingerTimeout / lingerQuiet {
		before := redirects()
		if time.Sleep(lingerQuiet); redirects() == before {
			return
		}
	}
}

// Close stops serving. Each connection first answers the commands that it has in flight: most
// clients resend after a dropped connection, and so would apply a write twice.
func (s *Server) Close() {
	close(s.stopping)
	for _, listener := range s.listeners {
		_ = listener.Close()
	}
	ctx, cancel := context.WithTimeout(context.Background(), drainTimeout)
	go func() {
		s.tasks.Wait()
		cancel()
	}()
	for ticks := time.Tick(10 * time.Millisecond); ctx.Err() == nil; <-ticks {
		for _, c := range s.all() {
			c.interrupt()
		}
	}
	for _, c := range s.all() {
		_ = c.socket.Close()
	}
	s.tasks.Wait()
}
