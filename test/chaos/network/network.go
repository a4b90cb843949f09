// Package network carries the traffic between nodes through this process, where it can be held
// back, delayed or reset. It needs no privileges.
//
// A cut is a black hole, as a real one is. Packets vanish. A connection stays open and takes
// bytes, and delivers them, or the news that it was closed, only when the cut has healed.
package network

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"strings"
	"sync"
	"time"

	"github.com/flotilla-kv/flotilla/cmd/flotilla/load/nap"
)

const (
	chunkBytes = 32 << 10
	// maxChunks is how many reads a connection takes in each direction before its sender has to wait.
	maxChunks = 256
	// maxPortTries bounds the search for a port that is free for both TCP and UDP.
	maxPortTries = 100
)

// A Path leads from one node to another. Nodes are named as their user likes.
type Path struct{ From, To string }

func (p Path) back() Path { return Path{p.To, p.From} }

// A Rule says what is wrong with a path.
type Rule struct {
	// Cut lets nothing travel along the path, not even replies to what came the other way.
	Cut bool
	// Firewalled cuts packets, and the connections that From opens. Those that To opens still work.
	Firewalled bool
	Delay      time.Duration
}

// A Network is the paths between some nodes. It is safe for concurrent use.
type Network struct {
	// IP is where it listens. That is loopback, unless it is changed before the first use.
	IP net.IP

	ctx   context.Context
	stop  context.CancelFunc
	tasks sync.WaitGroup

	mu      sync.Mutex
	changed *sync.Cond
	rules   map[Path]Rule
	pipes   map[*pipe]bool
	names   map[string]string // By the address that peers call.
}

// New returns a network that is whole. The caller must close it.
func New() *Network {
	n := &Network{IP: net.IPv4(127, 0, 0, 1), rules: map[Path]Rule{}, pipes: map[*pipe]bool{}, names: map[string]string{}}
	n.changed = sync.NewCond(&n.mu)
	n.ctx, n.stop = context.WithCancel(context.Background())
	return n
}

// Close ends every connection.
func (n *Network) Close() {
	n.stop()
	n.Heal()
	n.tasks.Wait()
}

// Impair adds to what is wrong with a path.
func (n *Network) Impair(p Path, more Rule) {
	n.mu.Lock()
	defer n.mu.Unlock()
	old := n.rules[p]
	n.rules[p] = Rule{Cut: old.Cut || more.Cut, Firewalled: old.Firewalled || more.Firewalled, Delay: old.Delay + more.Delay}
}

// Split cuts every path between two sides, both ways.
func (n *Network) Split(one, other []string) {
	for _, a := range one {
		for _, b := range other {
			n.Impair(Path{a, b}, Rule{Cut: true})
			n.Impair(Path{b, a}, Rule{Cut: true})
		}
	}
}

// Heal makes every path whole.
func (n *Network) Heal() {
	n.mu.Lock()
	defer n.mu.Unlock()
	clear(n.rules)
	n.changed.Broadcast()
}

// Reset breaks the connections from and to a node, and drops what they hold.
func (n *Network) Reset(node string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for p := range n.pipes {
		if p.opened.From == node || p.opened.To == node {
			p.reset()
		}
	}
}

func (n *Network) rule(p Path) Rule {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.rules[p]
}

// awaitWhole waits until bytes can travel along a path, on a connection that was opened along another.
func (n *Network) awaitWhole(along, opened Path) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for n.ctx.Err() == nil && (n.rules[along].Cut || n.rules[opened].Firewalled) {
		n.changed.Wait()
	}
}

// Relay adds a node that peers call at addr, and returns the address that the node must send all
// its traffic to. Each connection and packet starts with a line that holds another node's addr.
// Those for any other address are dropped.
func (n *Network) Relay(node, addr string) (string, error) {
	listener, udp, err := n.listenTwice()
	if err != nil {
		return "", err
	}
	n.mu.Lock()
	n.names[addr] = node
	n.mu.Unlock()
	context.AfterFunc(n.ctx, func() { _ = udp.Close() })
	n.tasks.Go(func() { n.relayPackets(node, udp) })
	n.serve(listener, func(conn *net.TCPConn) {
		in := bufio.NewReaderSize(conn, 64)
		line, _ := in.ReadSlice('\n') // Part of a line names no node.
		target := strings.TrimSpace(string(line))
		if to := n.nameOf(target); to != "" {
			n.carry(Path{node, to}, conn, in, target)
		}
	})
	return listener.Addr().String(), nil
}

// Front stands before a program that knows of no relay, and passes connections on to its addr.
// The path of each leads from the IP address that it came from, to node. It returns its port.
func (n *Network) Front(node, addr string) (int, error) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: n.IP})
	if err != nil {
		return 0, err
	}
	n.serve(listener, func(conn *net.TCPConn) {
		n.carry(Path{conn.RemoteAddr().(*net.TCPAddr).IP.String(), node}, conn, conn, addr)
	})
	return listener.Addr().(*net.TCPAddr).Port, nil
}

func (n *Network) listenTwice() (*net.TCPListener, *net.UDPConn, error) {
	for range maxPortTries {
		listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: n.IP})
		if err != nil {
			return nil, nil, err
		}
		udp, err := net.ListenUDP("udp", net.UDPAddrFromAddrPort(listener.Addr().(*net.TCPAddr).AddrPort()))
		if err == nil {
			return listener, udp, nil
		}
		_ = listener.Close()
	}
	return nil, nil, errors.New("network: found no free port")
}

func (n *Network) nameOf(addr string) string {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.names[addr]
}

func (n *Network) serve(listener *net.TCPListener, handle func(*net.TCPConn)) {
	context.AfterFunc(n.ctx, func() { _ = listener.Close() })
	n.tasks.Go(func() {
		for {
			conn, err := listener.AcceptTCP()
			if err != nil {
				return
			}
			n.tasks.Go(func() {
				defer conn.Close()
				defer context.AfterFunc(n.ctx, func() { _ = conn.Close() })()
				handle(conn)
			})
		}
	})
}

func (n *Network) relayPackets(from string, udp *net.UDPConn) {
	buf := make([]byte, 64<<10)
	for {
		size, err := udp.Read(buf)
		if err != nil {
			return
		}
		target, packet, _ := bytes.Cut(bytes.Clone(buf[:size]), []byte("\n"))
		addr, err := netip.ParseAddrPort(string(target))
		to := n.nameOf(string(target))
		if rule := n.rule(Path{from, to}); err == nil && to != "" && !rule.Cut && !rule.Firewalled {
			time.AfterFunc(rule.Delay, func() { _, _ = udp.WriteToUDPAddrPort(packet, addr) })
		}
	}
}

// A pipe joins the connection that a node opened to one with the node that it called.
type pipe struct {
	opened         Path
	caller, callee *net.TCPConn
}

func (p *pipe) reset() {
	for _, conn := range []*net.TCPConn{p.caller, p.callee} {
		_ = conn.SetLinger(0)
		_ = conn.Close()
	}
}

// carry serves a connection, whose bytes are read through in, until it ends.
func (n *Network) carry(opened Path, caller *net.TCPConn, in io.Reader, addr string) {
	n.awaitWhole(opened, opened)
	conn, err := new(net.Dialer).DialContext(n.ctx, "tcp", addr)
	if err != nil {
		n.awaitWhole(opened.back(), opened)
		return
	}
	defer conn.Close()
	defer context.AfterFunc(n.ctx, func() { _ = conn.Close() })()
	p := &pipe{opened: opened, caller: caller, callee: conn.(*net.TCPConn)}
	n.mu.Lock()
	n.pipes[p] = true
	n.mu.Unlock()

	var directions sync.WaitGroup
	directions.Go(func() { n.pump(opened, opened, in, p.callee) })
	directions.Go(func() { n.pump(opened.back(), opened, p.callee, p.caller) })
	directions.Wait()

	n.mu.Lock()
	delete(n.pipes, p)
	n.mu.Unlock()
}

// pump copies one direction of a pipe, and closes the receiver once the sender has gone.
func (n *Network) pump(along, opened Path, sender io.Reader, receiver *net.TCPConn) {
	type chunk struct {
		data []byte
		due  time.Time
	}
	chunks := make(chan chunk, maxChunks)
	n.tasks.Go(func() {
		defer close(chunks)
		for buf := make([]byte, chunkBytes); ; {
			size, err := sender.Read(buf)
			if err != nil {
				return
			}
			chunks <- chunk{bytes.Clone(buf[:size]), time.Now().Add(n.rule(along).Delay)}
		}
	})
	for c := range chunks {
		nap.Until(c.due)
		n.awaitWhole(along, opened)
		_, _ = receiver.Write(c.data) // If it has gone, the other direction tells the sender.
	}
	n.awaitWhole(along, opened)
	_ = receiver.Close()
}
