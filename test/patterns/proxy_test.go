package patterns

import (
	"bytes"
	"context"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"testing"
)

// A mishap is what a proxy does with a request for a script or a SET.
type mishap int

const (
	pass        mishap = iota
	dropReply          // It is applied, and the connection then breaks.
	uncertain          // It is applied, and answered UNCERTAIN.
	refuse             // It is answered CLUSTERDOWN.
	full               // It is answered OOM, which ends the call.
	holdRequest        // The connection breaks, and it arrives at deliver.
	swallow            // It is neither applied nor answered.
)

// A proxy stands between a client and its nodes, on loopback.
type proxy struct {
	scripts atomic.Int64 // How many requests it has met.

	mu   sync.Mutex
	plan func() mishap
	held []func()
	open []io.Closer
}

func newProxy(t *testing.T) *proxy {
	p := &proxy{}
	p.then(pass)
	t.Cleanup(p.hangUp)
	return p
}

// then has the next requests meet these mishaps, and all later ones the last.
func (p *proxy) then(mishaps ...mishap) {
	p.follow(func() mishap {
		next := mishaps[0]
		if len(mishaps) > 1 {
			mishaps = mishaps[1:]
		}
		return next
	})
}

func (p *proxy) follow(plan func() mishap) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.plan = plan
}

// dropEveryOther drops the replies to half the requests, beginning with the next.
func (p *proxy) dropEveryOther() {
	count := 0
	p.follow(func() mishap {
		count++
		return []mishap{pass, dropReply}[count%2]
	})
}

// deliver has the requests that were held applied.
func (p *proxy) deliver() (count int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, deliver := range p.held {
		deliver()
	}
	return len(p.held)
}

func (p *proxy) hangUp() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, conn := range p.open {
		_ = conn.Close()
	}
}

func (p *proxy) dial(ctx context.Context, network, addr string) (net.Conn, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	defer listener.Close()
	var dialer net.Dialer
	node, err := dialer.DialContext(ctx, network, addr)
	if err != nil {
		return nil, err
	}
	conn, err := dialer.DialContext(ctx, network, listener.Addr().String())
	if err != nil {
		_ = node.Close()
		return nil, err
	}
	caller, err := listener.Accept()
	if err != nil {
		return nil, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.open = append(p.open, node, caller)
	l := &link{caller: caller, node: node, instead: make(chan func(), 1)}
	go p.carryRequests(l)
	go l.carryReplies()
	return conn, nil
}

type link struct {
	caller, node net.Conn
	instead      chan func() // Holds what is to replace the next reply.
}

// carryRequests counts on a small request arriving in one piece.
func (p *proxy) carryRequests(l *link) {
	for buf := make([]byte, 64<<10); ; {
		n, err := l.caller.Read(buf)
		if err != nil {
			_ = l.node.Close()
			return
		}
		request, next := buf[:n], pass
		p.mu.Lock()
		if bytes.Contains(request, []byte("\r\nevalsha\r\n")) || bytes.Contains(request, []byte("\r\nset\r\n")) {
			p.scripts.Add(1)
			if next = p.plan(); next == holdRequest {
				p.held = append(p.held, func() { l.sendLate(request) })
			}
		}
		p.mu.Unlock()
		switch next {
		case dropReply:
			l.instead <- func() { _ = l.caller.Close() }
		case uncertain:
			l.instead <- func() { _, _ = io.WriteString(l.caller, "-UNCERTAIN the command may or may not have been applied\r\n") }
		case refuse:
			_, _ = io.WriteString(l.caller, "-CLUSTERDOWN The cluster is down\r\n")
			continue
		case full:
			_, _ = io.WriteString(l.caller, "-OOM command not allowed when the disk is nearly full\r\n")
			continue
		case holdRequest:
			_ = l.caller.Close()
			return
		case swallow:
			continue
		}
		_, _ = l.node.Write(request)
	}
}

func (l *link) sendLate(request []byte) {
	answered := make(chan struct{})
	l.instead <- func() { close(answered) }
	if _, err := l.node.Write(request); err == nil {
		<-answered
	}
}

func (l *link) carryReplies() {
	defer l.caller.Close()
	for buf := make([]byte, 64<<10); ; {
		n, err := l.node.Read(buf)
		if err != nil {
			return
		}
		select {
		case replace := <-l.instead:
			replace()
		default:
			_, _ = l.caller.Write(buf[:n])
		}
	}
}
