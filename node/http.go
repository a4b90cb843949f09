package node

import (
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net"
	"strconv"

	"github.com/flotilla-kv/flotilla/node/conn"
	"github.com/flotilla-kv/flotilla/node/settings"
	"github.com/flotilla-kv/flotilla/node/web"
)

// startWeb opens the HTTP port, if the settings name one, with TLS unless secure is nil.
func startWeb(ctx context.Context, cfg *settings.Values, secure *tls.Config, clients *conn.Server, log *slog.Logger) (*web.Server, error) {
	if cfg.HTTPPort == 0 {
		return web.New(ctx, nil, clients, log), nil
	}
	listener, err := net.Listen("tcp", net.JoinHostPort(cfg.Bind, strconv.Itoa(cfg.HTTPPort)))
	if err != nil {
		return nil, fmt.Errorf("HTTP port: %w", err)
	}
	if secure != nil {
		listener = tls.NewListener(listener, openToProbes(secure))
	}
	return web.New(ctx, listener, clients, log), nil
}

// openToProbes lets a handshake do without a client certificate, which a probe seldom has. The
// server insists on one for all else.
func openToProbes(secure *tls.Config) *tls.Config {
	return &tls.Config{GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		current, err := secure.GetConfigForClient(hello)
		if err == nil && current.ClientAuth == tls.RequireAndVerifyClientCert {
			current = current.Clone()
			current.ClientAuth = tls.VerifyClientCertIfGiven
		}
		return current, err
	}}
}
