package group

import (
	"context"
	"io"
	"log/slog"

	"github.com/hashicorp/go-hclog"
)

// newRaftLogger sends Raft's messages to log at the debug level. Raft warns of every missed
// heartbeat and refused vote; what an operator needs to know is logged where it is decided.
func newRaftLogger(log *slog.Logger) hclog.Logger {
	if !log.Enabled(context.Background(), slog.LevelDebug) {
		return hclog.NewNullLogger()
	}
	logger := hclog.NewInterceptLogger(&hclog.LoggerOptions{Output: io.Discard})
	logger.RegisterSink(debugSink{log.With("from", "raft")})
	return logger
}

type debugSink struct{ log *slog.Logger }

func (s debugSink) Accept(_ string, _ hclog.Level, message string, args ...any) {
	s.log.Debug(message, args...)
}
