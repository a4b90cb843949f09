// Package web serves a node's HTTP port: the probes, metrics, profiles and the live page.
package web

import (
	"context"
	"crypto/tls"
	"embed"
	"io/fs"
	"log/slog"
	"net"
	"net/http"
	"net/http/pprof"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/flotilla-kv/flotilla/cluster"
	"github.com/flotilla-kv/flotilla/cluster/socket"
	"github.com/flotilla-kv/flotilla/node/admin"
	"github.com/flotilla-kv/flotilla/node/conn"
)

const (
	maxConnections    = 256
	maxHeaderBytes    = 16 << 10
	maxProfileSeconds = 300
	readTimeout       = 5 * time.Second
	writeTimeout      = 20 * time.Second // A profile gets its own length on top.
	idleTimeout       = 75 * time.Second // Longer than the usual intervals between scrapes.
	// readyFor is how long an answer to /readyz is used again. Anybody may ask, and each costs a call to every node.
	readyFor = 250 * time.Millisecond

	contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
		"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
)

//go:embed page
var embedded embed.FS

// A Server is a node's side of monitoring. A node without an HTTP port has one too, which tells
// the pages of the others how busy it is.
type Server struct {
	// Timings is for the cluster to report to.
	Timings *Timings

	running     context.Context // Ends when the node is told to stop.
	clients     *conn.Server
	http        *http.Server
	serving     bool
	connections socket.Lobby
	node        atomic.Pointer[node] // Nil while the node is starting.
	stop        context.CancelFunc
	tasks       sync.WaitGroup
}

// A node is what there is to show once the cluster has started.
type node struct {
	cluster *cluster.Cluster
	admin   *admin.Admin
	ready   func() bool
	routes  *http.ServeMux
}

// New returns the server of a node that runs until ctx ends. It takes over the listener, unless
// that is nil. Until Attach, only the probes are answered.
func New(ctx context.Context, listener net.Listener, clients *conn.Server, log *slog.Logger) *Server {
	s := &Server{Timings: newTimings(), clients: clients, serving: listener != nil, connections: socket.Lobby{Limit: maxConnections}}
	s.running, s.stop = context.WithCancel(ctx)
	s.http = &http.Server{
		Handler: http.HandlerFunc(s.answer), ConnState: s.count, ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelDebug),
		ReadTimeout: readTimeout, WriteTimeout: writeTimeout, IdleTimeout: idleTimeout, MaxHeaderBytes: maxHeaderBytes,
		DisableGeneralOptionsHandler: true,
	}
	if s.serving {
		s.tasks.Go(func() { _ = s.http.Serve(listener) }) // It logs what it can get over, and ends at Close.
	}
	return s
}

// Attach starts showing a cluster, whose users are known.
func (s *Server) Attach(c *cluster.Cluster, a *admin.Admin) {
	own := newMeter(c, s.clients, s.Timings)
	if !s.serving {
		return
	}
	n := &node{cluster: c, admin: a, routes: http.NewServeMux()}
	n.ready = cached(readyFor, func() bool { return c.CaughtUp(s.running) })
	events := &eventLog{}
	s.tasks.Go(func() { events.follow(s.running, c) })

	page, _ := fs.Sub(embedded, "page") // The name is a valid path.
	n.routes.Handle("/", n.guard(toWatch, http.FileServerFS(page)))
	n.routes.Handle("/view.json", n.guard(toWatch, newViewer(s.running, n, own, events)))
	n.routes.Handle("/metrics", n.guard(toWatch, s.metrics(c)))
	n.routes.Handle("/debug/pprof/", n.guard(toProfile, http.HandlerFunc(profile)))
	s.node.Store(n)
}

// Retire makes the node answer that it is not ready, and show nothing more.
func (s *Server) Retire() { s.stop() }

// Close closes the port and its connections.
func (s *Server) Close() {
	s.stop()
	_ = s.http.Close()
	s.tasks.Wait()
}

// count makes room for each new connection: a node whose probes are kept out gets restarted.
func (s *Server) count(c net.Conn, state http.ConnState) {
	if secure, is := c.(*tls.Conn); is {
		c = secure.NetConn() // TLS's Close may wait for the other side.
	}
	switch state {
	case http.StateNew:
		s.connections.Enter(c)
	case http.StateClosed:
		s.connections.Leave(c)
	}
}

func (s *Server) answer(w http.ResponseWriter, r *http.Request) {
	header := w.Header()
	header.Set("Content-Security-Policy", contentPolicy)
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Cross-Origin-Resource-Policy", "same-origin")
	header.Set("Referrer-Policy", "no-referrer")
	header.Set("Cache-Control", "no-store")

	n := s.node.Load()
	up := n != nil && s.running.Err() == nil
	switch {
	case r.Method != http.MethodGet && r.Method != http.MethodHead:
		header.Set("Allow", "GET, HEAD")
		say(w, http.StatusMethodNotAllowed, "this port only shows things")
	case r.URL.Path == "/healthz":
		say(w, http.StatusOK, "ok")
	case r.URL.Path == "/readyz" && up && n.ready():
		say(w, http.StatusOK, "ready")
	case r.URL.Path == "/readyz" || !up:
		say(w, http.StatusServiceUnavailable, "not ready")
	default:
		n.routes.ServeHTTP(w, r)
	}
}

// say answers with a line of plain text.
func say(w http.ResponseWriter, status int, text string) { http.Error(w, text, status) }

// profile serves Go's profiles, but not the command line, which may hold passwords.
func profile(w http.ResponseWriter, r *http.Request) {
	if seconds, err := strconv.ParseFloat(r.FormValue("seconds"), 64); err == nil && !(seconds <= maxProfileSeconds) {
		say(w, http.StatusBadRequest, "a profile lasts at most "+strconv.Itoa(maxProfileSeconds)+" seconds")
		return
	}
	switch r.URL.Path {
	case "/debug/pprof/profile":
		pprof.Profile(w, r)
	case "/debug/pprof/trace":
		pprof.Trace(w, r)
	default:
		pprof.Index(w, r)
	}
}

// cached returns a function that shares one result of compute for a time after it has returned.
// Calls of compute never overlap.
func cached[T any](keep time.Duration, compute func() T) func() T {
	var mu sync.Mutex
	var result T
	var expires time.Time
	return func() T {
		mu.Lock()
		defer mu.Unlock()
		if !time.Now().Before(expires) {
			result = compute()
			expires = time.Now().Add(keep)
		}
		return result
	}
}
