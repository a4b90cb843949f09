package client

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

// ResendWindow is the longest time for which a call is sent again.
const ResendWindow = 30 * time.Second

// The pause before a resend doubles between these.
const (
	minResendPause = 5 * time.Millisecond
	maxResendPause = 250 * time.Millisecond
)

var (
	// ErrNotApplied marks the error of a call that changed nothing, and never will.
	ErrNotApplied = errors.New("not applied")
	// ErrUnknown marks the error of a call that may have been applied, once, or may be yet.
	ErrUnknown = errors.New("the outcome is unknown")
)

// A fateError is a cause, marked as ErrNotApplied or ErrUnknown.
type fateError struct{ fate, cause error }

func (e *fateError) Error() string   { return fmt.Sprintf("%v: %v", e.fate, e.cause) }
func (e *fateError) Unwrap() []error { return []error{e.fate, e.cause} }

func notApplied(cause error) error { return &fateError{ErrNotApplied, cause} }

// partlyApplied marks the error of a step that came after others had been applied.
func partlyApplied(err error) error {
	if step, ok := errors.AsType[*fateError](err); ok {
		err = step.cause
	}
	return &fateError{ErrUnknown, err}
}

// A request is a command that does no harm if it is sent again.
type request struct {
	key    string // Decides the node.
	args   []any
	writes bool
	source string // The script, if the command is EVALSHA.
}

// read runs a command that changes nothing, and whose first argument is its key.
func (c *Client) read(ctx context.Context, command, key string, args ...any) (*redis.Cmd, error) {
	return c.do(ctx, request{key: key, args: append([]any{command, key}, args...)})
}

// do sends a request until it is answered. A null reply is not an error.
func (c *Client) do(ctx context.Context, r request) (*redis.Cmd, error) {
	started, fate := time.Now(), ErrNotApplied
	for pause := minResendPause; ; pause = min(2*pause, maxResendPause) {
		reply, err := c.sender.send(ctx, r)
		if r.source != "" && redis.HasErrorPrefix(err, "NOSCRIPT") {
			r.args, r.source = slices.Concat([]any{"eval", r.source}, r.args[2:]), ""
			reply, err = c.sender.send(ctx, r)
		}
		if err == nil || errors.Is(err, redis.Nil) {
			return reply, nil
		}
		refused, passing := c.judge(err)
		if !refused && r.writes {
			fate = ErrUnknown // No later refusal can take this back.
		}
		if !passing {
			return nil, &fateError{fate, err}
		}
		if ctx.Err() == nil {
			c.sender.suspect()
		}
		if pause == minResendPause {
			var cancel context.CancelFunc
			ctx, cancel = context.WithDeadline(ctx, started.Add(ResendWindow))
			defer cancel()
		}
		if !sleep(ctx, pause/2+rand.N(pause/2)) {
			if !errors.Is(err, ctx.Err()) {
				err = fmt.Errorf("%w, after %w", ctx.Err(), err)
			}
			return nil, &fateError{fate, err}
		}
	}
}

// judge says whether an attempt was certainly not applied, and whether another may fare better.
func (c *Client) judge(err error) (refused, passing bool) {
	if _, unsent := errors.AsType[unsentError](err); unsent {
		return true, false
	}
	if _, stale := errors.AsType[staleError](err); stale {
		return false, true
	}
	if errors.Is(err, redis.ErrClosed) {
		return true, false
	}
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "dial" || errors.Is(err, redis.ErrPoolTimeout) || errors.Is(err, redis.ErrPoolExhausted) {
		return true, true
	}
	reply, isReply := errors.AsType[redis.Error](err)
	if !isReply {
		return false, true
	}
	switch code, _, _ := strings.Cut(reply.Error(), " "); code {
	case "UNCERTAIN":
		return false, true
	case "CLUSTERDOWN", "TRYAGAIN", "LOADING":
		return true, true
	case "MOVED":
		return true, c.sender.cluster != nil
	case "OOM": // A script is refused at its first write, or not at all.
		return true, false
	}
	// A script that fails keeps what it has written.
	return !strings.Contains(reply.Error(), " script: "), redis.IsMaxClientsError(err)
}

// sleep reports whether the time passed before the context ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return ctx.Err() == nil
	case <-ctx.Done():
		return false
	}
}
