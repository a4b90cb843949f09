package client

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/url"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

const dialTimeout = 5 * time.Second

// ErrDenied marks the error of a call that lacked a password, or had a wrong one or too few
// rights. No other node is tried after it.
var ErrDenied = errors.New("access denied")

// An Endpoint says how to reach a node, and the others of its cluster.
type Endpoint struct {
	Addr           string
	User, Password string
	TLS            *tls.Config // Nil for none.
}

// ParseEndpoint reads host:port, or redis://[[user:]password@]host[:port], or the same with
// rediss for TLS. Its errors do not repeat the text, which may hold a password.
func ParseEndpoint(text string) (Endpoint, error) {
	if !strings.ContainsAny(text, "/@") {
		return Endpoint{Addr: text}, nil
	}
	u, err := url.Parse(text)
	switch {
	case err != nil || (u.Scheme != "redis" && u.Scheme != "rediss") || u.Hostname() == "":
		return Endpoint{}, errors.New("it must look like host:port or redis[s]://[user:password@]host:port")
	case strings.Trim(u.Path, "/") != "" || strings.ContainsAny(text, "?#"):
		return Endpoint{}, errors.New("it takes no database or options; in a password, write / ? and # as %2F, %3F and %23")
	}
	e := Endpoint{Addr: net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "6379")), User: u.User.Username()}
	var both bool
	if e.Password, both = u.User.Password(); !both {
		e.User, e.Password = "", e.User // As redis-cli reads it.
	}
	if u.Scheme == "rediss" {
		e.TLS = &tls.Config{}
	}
	return e, nil
}

// Dial connects to addr, with TLS if the endpoint has it. It does not log in.
func (e Endpoint) Dial(ctx context.Context, addr string) (net.Conn, error) {
	dialer := &net.Dialer{Timeout: dialTimeout}
	if e.TLS == nil {
		return dialer.DialContext(ctx, "tcp", addr)
	}
	conn, err := (&tls.Dialer{NetDialer: dialer, Config: e.TLS}).DialContext(ctx, "tcp", addr)
	if _, clear := errors.AsType[tls.RecordHeaderError](err); clear {
		err = errors.New("it does not speak TLS")
	}
	return conn, err
}

// Admin returns an Admin that starts with this endpoint.
func (e Endpoint) Admin() *Admin {
	return NewAdmin(e.Addr, WithLogin(e.User, e.Password), WithTLS(e.TLS))
}

// An Option says how an Admin gets into a node. It holds for every node that the Admin learns of.
type Option func(*Endpoint)

// WithLogin logs in with a password, unless that is empty. An empty user is the default one.
func WithLogin(user, password string) Option {
	return func(e *Endpoint) { e.User, e.Password = user, password }
}

// WithTLS uses TLS, unless config is nil. Without a ServerName, each node's certificate must be
// for the host that the node announces.
func WithTLS(config *tls.Config) Option { return func(e *Endpoint) { e.TLS = config } }

func isDenial(err error) bool {
	return redis.HasErrorPrefix(err, "NOAUTH") || redis.HasErrorPrefix(err, "WRONGPASS") || redis.HasErrorPrefix(err, "NOPERM")
}
