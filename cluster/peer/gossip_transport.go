package peer

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"time"

	"github.com/hashicorp/memberlist"

	"github.com/flotilla-kv/flotilla/cluster/socket"
)

// gossipTransport gives memberlist the peer port: its UDP side, and streams on its TCP side.
type gossipTransport struct {
	network *Network
	udp     *net.UDPConn
	packets chan *memberlist.Packet
	streams chan net.Conn
	ctx     context.Context
	stop    context.CancelFunc
}

func newGossipTransport(n *Network) (*gossipTransport, error) {
	bound := n.listener.Addr().(*net.TCPAddr)
	udp, err := net.ListenUDP("udp", &net.UDPAddr{IP: bound.IP, Port: bound.Port, Zone: bound.Zone})
	if err != nil {
		return nil, fmt.Errorf("gossip port: %w", err)
	}
	t := &gossipTransport{network: n, udp: udp, packets: make(chan *memberlist.Packet), streams: make(chan net.Conn)}
	t.ctx, t.stop = context.WithCancel(n.ctx)
	context.AfterFunc(n.ctx, func() { _ = udp.Close() }) // The network waits for readPackets.
	n.HandleStream(streamGossip, t.serveStream)
	n.tasks.Go(t.readPackets)
	return t, nil
}

func (t *gossipTransport) readPackets() {
	buf := make([]byte, 64<<10)
	for {
		n, from, err := t.udp.ReadFrom(buf)
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil || n == 0 || (t.network.keys != nil && !hasSealVersion(buf[:n])) {
			continue
		}
		select {
		case t.packets <- &memberlist.Packet{Buf: bytes.Clone(buf[:n]), From: from, Timestamp: time.Now()}:
		case <-t.ctx.Done():
			return
		}
	}
}

// hasSealVersion reports whether an encrypted packet is in the only format that nodes send.
// Memberlist does not authenticate that byte, and panics at a packet in which it was altered.
func hasSealVersion(packet []byte) bool {
	const withoutPadding = 1
	sealed, _, err := memberlist.RemoveLabelHeaderFromPacket(packet)
	return err == nil && len(sealed) > 0 && sealed[0] == withoutPadding
}

// serveStream lends conn to memberlist until that closes it.
func (t *gossipTransport) serveStream(conn *socket.Conn) {
	ctx, done := context.WithCancel(t.ctx)
	defer done()
	select {
	case t.streams <- lentConn{conn, done}:
		<-ctx.Done()
	case <-ctx.Done():
	}
}

type lentConn struct {
	net.Conn
	giveBack func()
}

func (c lentConn) Close() error {
	c.giveBack()
	return nil
}

// FinalAdvertiseAddr gives memberlist an IP literal, which is all that it can work with.
func (t *gossipTransport) FinalAdvertiseAddr(string, int) (net.IP, int, error) {
	if bound := t.udp.LocalAddr().(*net.UDPAddr); bound.IP.IsLoopback() {
		return bound.IP, bound.Port, nil
	}
	addr, err := Addr(t.network.addr)
	if err != nil {
		return nil, 0, err
	}
	resolved, err := net.ResolveUDPAddr("udp", addr)
	if err != nil {
		return nil, 0, err
	}
	return resolved.IP, resolved.Port, nil
}

func (t *gossipTransport) WriteTo(packet []byte, addr string) (time.Time, error) {
	to, err := netip.ParseAddrPort(addr)
	if err == nil {
		_, err = sendPacket(t.udp, packet, to)
	}
	return time.Now(), err
}

func (t *gossipTransport) DialTimeout(addr string, timeout time.Duration) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(t.ctx, timeout)
	defer cancel()
	conn, err := t.network.dial(ctx, addr, "", streamGossip)
	if err != nil {
		return nil, err
	}
	return conn, nil
}

func (t *gossipTransport) PacketCh() <-chan *memberlist.Packet { return t.packets }
func (t *gossipTransport) StreamCh() <-chan net.Conn           { return t.streams }

func (t *gossipTransport) Shutdown() error {
	t.stop()
	return t.udp.Close()
}
