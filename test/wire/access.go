package wire

import (
	"cmp"
	"context"
	"sync"

	"github.com/flotilla-kv/flotilla/client"
	"github.com/flotilla-kv/flotilla/fsm/resp"
)

// guarded holds endpoints by address. Servers are found by address alone, as in MOVED, and one
// test at a time has each address.
var guarded sync.Map

// Guard makes Dial use an endpoint's TLS and password for its address, until forget is called.
func Guard(e client.Endpoint) (forget func()) {
	guarded.Store(e.Addr, e)
	return func() { guarded.Delete(e.Addr) }
}

// EndpointAt returns how to get into the server at addr.
func EndpointAt(addr string) client.Endpoint {
	if e, found := guarded.Load(addr); found {
		return e.(client.Endpoint)
	}
	return client.Endpoint{Addr: addr}
}

// Dial connects to a TCP address, and logs in if that is guarded.
func Dial(addr string) (*Conn, error) { return DialEndpoint(EndpointAt(addr)) }

// DialEndpoint connects as it is told, whatever Guard has said.
func DialEndpoint(e client.Endpoint) (*Conn, error) {
	socket, err := e.Dial(context.Background(), e.Addr)
	if err != nil {
		return nil, err
	}
	c := newConn(socket)
	if e.Password == "" {
		return c, nil
	}
	reply, err := c.Do("AUTH", cmp.Or(e.User, "default"), e.Password)
	if err == nil && reply.Type == '-' {
		err = resp.Error(reply.Text)
	}
	if err != nil {
		_ = c.Close()
		return nil, err
	}
	return c, nil
}
