// Package peer connects a node to the others: links that carry calls, streams for bulk
// data, and gossip. All of it shares one port, the client port plus PortOffset.
package peer

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/flotilla-kv/flotilla/cluster/signal"
	"github.com/flotilla-kv/flotilla/cluster/socket"
)

const (
	// PortOffset is how far a node's peer port is above its client port.
	PortOffset = 10000

	dialTimeout       = time.Second
	handshakeTimeout  = 5 * time.Second
	maxHandshakeBytes = 4 << 10
	// maxInbound bounds the connections to the peer port. Each peer keeps two, plus streams.
	maxInbound = 4096
)

// A NodeID names a node for as long as it keeps its data folder.
type NodeID string

// Short returns enough of the id for people to tell nodes apart.
func (id NodeID) Short() string { return string(id[:min(8, len(id))]) }

// A handshake opens every connection, so that nothing meant for another cluster or for
// a former owner of this address is ever acted on. The answer is a refusal, or "".
type handshake struct {
	Versions
	Kind    Kind   `json:"kind"`
	Cluster string `json:"cluster"`
	From    NodeID `json:"from"`
	Addr    string `json:"addr"`
	To      NodeID `json:"to,omitempty"`
}

// A Network is one node's end of all its peer connections.
type Network struct {
	// Changed is raised when a link comes up or goes down.
	Changed signal.Broadcast

	self     NodeID
	addr     string
	keys     *Keys
	log      *slog.Logger
	listener *net.TCPListener
	ctx      context.Context
	stop     context.CancelFunc
	tasks    sync.WaitGroup
	queued   atomic.Int64
	handlers [256]atomic.Pointer[Handler]
	streams  [256]atomic.Pointer[StreamHandler]

	lobby      socket.Lobby // Connections in their handshake.
	complaints complaints
	inbound    atomic.Int64 // Connections that are past their handshake.

	mu      sync.RWMutex
	cluster string // Empty until Open.
	links   map[NodeID]*Link
	addrs   map[NodeID]string // Client addresses, as the nodes themselves gave them.
	caller  string            // See Caller.
	serving chan struct{}     // See HoldLinks. Nil if they never were held.
}

// A StreamHandler serves a stream, which is closed when it returns or the network closes.
type StreamHandler func(conn *socket.Conn)

// Addr returns the peer address that goes with a client address.
func Addr(clientAddr string) (string, error) {
	host, portText, err := net.SplitHostPort(clientAddr)
	if err != nil {
		return "", err
	}
	port, err := strconv.Atoi(portText)
	if err != nil || port < 1 || port+PortOffset > 65535 {
		return "", fmt.Errorf("address %s: the port must be from 1 to %d, as peers use that port plus %d",
			clientAddr, 65535-PortOffset, PortOffset)
	}
	return net.JoinHostPort(host, strconv.Itoa(port+PortOffset)), nil
}

// Listen starts the network of the node self, whose clients connect to bind and know it as
// addr. Until Open it accepts only StreamFounding.
func Listen(self NodeID, bind, addr string, keys *Keys, log *slog.Logger) (*Network, error) {
	peerBind, err := Addr(bind)
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", peerBind)
	if err != nil {
		return nil, fmt.Errorf("peer port: %w", err)
	}
	n := &Network{
		self: self, addr: addr, keys: keys, log: log, listener: listener.(*net.TCPListener),
		links: map[NodeID]*Link{}, addrs: map[NodeID]string{}, lobby: socket.Lobby{Limit: maxHandshakes},
	}
	n.ctx, n.stop = context.WithCancel(context.Background())
	n.HandleStream(streamLink, n.serveLink)
	n.Handle(kindPing, func(_ []byte, reply Replier) { reply.Send(NewFrame(0), nil) })
	n.tasks.Go(n.accept)
	return n, nil
}

// Open makes the node part of a cluster, whose other nodes it then accepts.
func (n *Network) Open(cluster string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.cluster = cluster
}

// HoldLinks keeps peers from linking to this node until release is called. They list a node
// to clients once their link to it is up, which must not be before it can serve.
func (n *Network) HoldLinks() (release func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	serving := make(chan struct{})
	n.serving = serving
	return func() { close(serving) }
}

// takesLinks waits a little for HoldLinks to end, which spares the peer a pause to redial.
func (n *Network) takesLinks() bool {
	n.mu.RLock()
	serving := n.serving
	n.mu.RUnlock()
	if serving == nil {
		return true
	}
	select {
	case <-serving:
		return true
	case <-time.After(dialTimeout / 2):
	case <-n.ctx.Done():
	}
	return false
}

// Self returns this node's id.
func (n *Network) Self() NodeID { return n.self }

// SelfAddr returns this node's client address.
func (n *Network) SelfAddr() string { return n.addr }

// Caller returns the client address of a node that dialled this one as a member of its
// cluster before Open, or "". It tells a wiped node that it has a cluster to go back to.
func (n *Network) Caller() string {
	n.mu.RLock()
	defer n.mu.RUnlock()
	return n.caller
}

// HandleStream sets the handler for a kind of stream.
func (n *Network) HandleStream(kind Kind, handler StreamHandler) { n.streams[kind].Store(&handler) }

// Close ends every connection, and waits for their handlers.
func (n *Network) Close() {
	n.mu.Lock()
	n.stop()
	n.mu.Unlock()
	_ = n.listener.Close()
	n.tasks.Wait()
}

func (n *Network) accept() {
	socket.Accept(n.listener, n.log, func(tcp *net.TCPConn) {
		conn := socket.New(tcp)
		n.lobby.Enter(conn)
		n.tasks.Go(func() { n.serve(conn) })
	})
}

func (n *Network) serve(conn *socket.Conn) {
	defer conn.Close()
	defer context.AfterFunc(n.ctx, func() { _ = conn.Close() })()
	_ = conn.SetDeadline(time.Now().Add(handshakeTimeout))
	hello, err := n.hear(conn)
	if n.lobby.Leave(conn); err != nil {
		return
	}
	defer n.inbound.Add(-1)
	if n.inbound.Add(1) > maxInbound {
		return
	}
	handler, refusal := n.admit(hello)
	if WriteMessage(conn, refusal) == nil && handler != nil {
		_ = conn.SetDeadline(time.Time{})
		(*handler)(conn)
	}
}

// hear returns the handshake of a caller that has this node's secret, or like it has none.
func (n *Network) hear(conn *socket.Conn) (handshake, error) {
	if err := n.keys.accept(conn); err != nil {
		n.logMismatch("refusing a caller on the peer port", socket.HostOf(conn).String(), err)
		return handshake{}, err
	}
	return readMessage[handshake](conn, maxHandshakeBytes)
}

func (n *Network) logMismatch(message, addr string, err error) {
	if why, ok := errors.AsType[mismatch](err); ok && n.complaints.isNew(addr+string(why)) {
		n.log.Warn(message, "addr", addr, "reason", why)
	}
}

func (n *Network) admit(hello handshake) (handler *StreamHandler, refusal string) {
	n.mu.Lock()
	cluster := n.cluster
	if cluster == "" && hello.Cluster != "" && hello.Kind == streamLink {
		n.caller = hello.Addr
	}
	n.mu.Unlock()
	handler = n.streams[hello.Kind].Load()
	switch {
	case hello.Versions != OwnVersions():
		n.logMismatch("refusing a node", hello.Addr, otherVersions(hello.Versions, OwnVersions()))
		return nil, string(otherVersions(OwnVersions(), hello.Versions))
	case hello.Kind != StreamFounding && cluster == "", handler == nil:
		return nil, refusalStarting
	case hello.Kind == StreamFounding:
		return handler, ""
	case hello.Cluster != cluster:
		return nil, "it belongs to another cluster"
	case hello.To != "" && hello.To != n.self:
		return nil, "it is another node now"
	}
	n.Learn(hello.From, hello.Addr)
	if hello.Kind == streamLink && !n.takesLinks() {
		return nil, refusalStarting
	}
	return handler, ""
}

const refusalStarting = "it is starting"

// A RefusedError says why the node at an address would not talk.
type RefusedError struct{ Addr, Reason string }

func (e *RefusedError) Error() string { return "the node at " + e.Addr + " refused: " + e.Reason }

// Dial opens a stream to whichever node has a client address. A name is resolved each time.
func (n *Network) Dial(ctx context.Context, clientAddr string, kind Kind) (*socket.Conn, error) {
	return n.dialNode(ctx, clientAddr, "", kind)
}

func (n *Network) dialNode(ctx context.Context, clientAddr string, to NodeID, kind Kind) (*socket.Conn, error) {
	addr, err := Addr(clientAddr)
	if err != nil {
		return nil, err
	}
	return n.dial(ctx, addr, to, kind)
}

func (n *Network) dial(ctx context.Context, peerAddr string, to NodeID, kind Kind) (*socket.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	tcp, err := dialPeer(ctx, peerAddr)
	if err != nil {
		return nil, err
	}
	conn := socket.New(tcp.(*net.TCPConn))
	keep := context.AfterFunc(ctx, func() { _ = conn.Close() })
	n.mu.RLock()
	hello := handshake{Versions: OwnVersions(), Kind: kind, Cluster: n.cluster, From: n.self, Addr: n.addr, To: to}
	n.mu.RUnlock()
	var refusal string
	if err = n.keys.offer(conn); err == nil {
		err = WriteMessage(conn, hello)
	}
	if err == nil {
		refusal, err = readMessage[string](conn, maxHandshakeBytes)
	}
	switch {
	case !keep():
		err = ctx.Err()
	case refusal == string(unwantedSecret):
		err = unwantedSecret
	case refusal != "":
		err = &RefusedError{Addr: peerAddr, Reason: refusal}
	}
	if err != nil {
		n.logMismatch("cannot talk to a node", peerAddr, err)
		_ = conn.Close()
		return nil, err
	}
	return conn, nil
}

// Learn notes the address that a node gave for itself, which is a sign that it is up.
func (n *Network) Learn(node NodeID, addr string) {
	n.mu.Lock()
	n.addrs[node] = addr
	link := n.links[node]
	n.mu.Unlock()
	link.redial()
}

// AddrOf returns a node's client address: the last that it gave, or else the one on record.
func (n *Network) AddrOf(node NodeID) string {
	if node == n.self {
		return n.addr
	}
	n.mu.RLock()
	defer n.mu.RUnlock()
	return n.addrs[node]
}

// SetPeers keeps a link to each of the nodes, which it is given the recorded addresses of,
// and to no others.
func (n *Network) SetPeers(recorded map[NodeID]string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for node, link := range n.links {
		if _, wanted := recorded[node]; !wanted {
			link.stop()
			delete(n.links, node)
			delete(n.addrs, node)
		}
	}
	for node, addr := range recorded {
		if node == n.self || n.ctx.Err() != nil {
			continue
		}
		link := n.links[node]
		if n.addrs[node] == "" || (link != nil && link.recorded != addr) {
			n.addrs[node] = addr
		}
		if link == nil {
			link = n.startLink(node)
			n.links[node] = link
		}
		link.recorded = addr
	}
	n.Changed.Raise()
}

// Link returns the link to a node. It is nil, which is a link that is down, for a stranger.
func (n *Network) Link(node NodeID) *Link {
	n.mu.RLock()
	defer n.mu.RUnlock()
	return n.links[node]
}

// Links returns the links to all peers.
func (n *Network) Links() []*Link {
	n.mu.RLock()
	defer n.mu.RUnlock()
	links := make([]*Link, 0, len(n.links))
	for _, link := range n.links {
		links = append(links, link)
	}
	return links
}

// Reachable reports whether node is this one, or one whose link is up.
func (n *Network) Reachable(node NodeID) bool { return node == n.self || n.Link(node).Up() }
