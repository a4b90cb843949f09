//go:build failpoints

package peer

import (
	"context"
	"net"
	"net/netip"
	"os"
)

// If FLOTILLA_RELAY is an address, all traffic for peers goes there, so that a test can hold it
// back. Each connection and packet then starts with a line that names where it was meant to go.
var relay, _ = netip.ParseAddrPort(os.Getenv("FLOTILLA_RELAY"))

func dialPeer(ctx context.Context, addr string) (net.Conn, error) {
	if !relay.IsValid() {
		return new(net.Dialer).DialContext(ctx, "tcp", addr)
	}
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", relay.String())
	if err == nil {
		_, _ = conn.Write([]byte(addr + "\n")) // The handshake meets the same error.
	}
	return conn, err
}

func sendPacket(udp *net.UDPConn, packet []byte, to netip.AddrPort) (int, error) {
	if relay.IsValid() {
		packet, to = append([]byte(to.String()+"\n"), packet...), relay
	}
	return udp.WriteToUDPAddrPort(packet, to)
}
