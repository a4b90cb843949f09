package socket

import (
	"errors"
	"log/slog"
	"net"
	"time"
)

// acceptPause lets some connections close, as a failure most likely means too many open files.
const acceptPause = 100 * time.Millisecond

// Accept passes each new connection to admit, which must not block, until the listener is closed.
func Accept(listener *net.TCPListener, log *slog.Logger, admit func(*net.TCPConn)) {
	for {
		conn, err := listener.AcceptTCP()
		switch {
		case err == nil:
			admit(conn)
		case errors.Is(err, net.ErrClosed):
			return
		default:
			log.Warn("cannot accept a connection", "address", listener.Addr(), "error", err)
			time.Sleep(acceptPause)
		}
	}
}
