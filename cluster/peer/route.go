//go:build !failpoints

package peer

import (
	"context"
	"net"
	"net/netip"
)

func dialPeer(ctx context.Context, addr string) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, "tcp", addr)
}

func sendPacket(udp *net.UDPConn, packet []byte, to netip.AddrPort) (int, error) {
	return udp.WriteToUDPAddrPort(packet, to)
}
