package harness

import (
	"cmp"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"slices"
	"strconv"
)

// Client ports and their peer ports lie apart from each other, above Flotilla's defaults, and
// below 32768. From there up the kernel could give a dead node's port to an outgoing connection.
const (
	lowestPort     = 18000
	portCount      = 4000
	peerPortOffset = 10000
	maxPortTries   = 200
)

// Ports are consecutive client ports, with their peer ports, that no other user of this
// package takes until Release, in any process.
type Ports struct {
	First int
	ip    string // Empty for loopback.
	// A node leaves UDP on its client port unused, so a socket there serves as a lock that
	// lasts through the node's restarts and ends with this process.
	locks []io.Closer
}

// ReservePorts finds n free ports, and as many more at each of some distances above them.
func ReservePorts(n int, distances ...int) (*Ports, error) {
	distances = append(distances, 0)
	for range maxPortTries {
		p := &Ports{First: lowestPort + rand.IntN(portCount-n-slices.Max(distances))}
		if !slices.ContainsFunc(distances, func(from int) bool { return !p.take(from, n) }) {
			return p, nil
		}
		p.Release()
	}
	return nil, errors.New("harness: found no free ports")
}

func (p *Ports) take(from, n int) bool {
	for i := from; i < from+n; i++ {
		lock, err := net.ListenPacket("udp", p.Addr(i))
		if err != nil {
			return false
		}
		p.locks = append(p.locks, lock)
		peer := p.Addr(i + peerPortOffset)
		if !opened(net.Listen("tcp", p.Addr(i))) || !opened(net.Listen("tcp", peer)) || !opened(net.ListenPacket("udp", peer)) {
			return false
		}
	}
	return true
}

func opened(socket io.Closer, err error) bool { return err == nil && socket.Close() == nil }

// Addr returns the address of the port that is i after the first.
func (p *Ports) Addr(i int) string {
	return net.JoinHostPort(cmp.Or(p.ip, "127.0.0.1"), strconv.Itoa(p.First+i))
}

// Release lets others have the ports.
func (p *Ports) Release() {
	for _, lock := range p.locks {
		_ = lock.Close()
	}
	p.locks = nil
}
