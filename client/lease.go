package client

import (
	"context"
	"sync"
	"time"
)

// minLease leaves a renewal time to be committed.
const minLease = 100 * time.Millisecond

// A lease is a claim that the server ends unless it is renewed. It is also a context, which ends
// before the claim can.
//
// The server counts a TTL from when it applies a renewal, so the lease counts from before that was
// sent. It gives up the last fifth, as the shard's time may trail the true time and then catch up.
type lease struct {
	context.Context
	end   context.CancelCauseFunc
	ttl   time.Duration
	lost  error                                           // The cause with which it ends by itself.
	renew func(context.Context) (held bool, failed error) // Gives the claim a whole TTL again.

	mu      sync.Mutex
	safe    time.Time // Until when the claim is certain.
	watcher *time.Timer
}

// keepLease renews a claim that was asked for at sent, until it is lost, released or ctx ends.
func keepLease(ctx context.Context, ttl time.Duration, sent time.Time, lost error, renew func(context.Context) (bool, error)) *lease {
	l := &lease{ttl: ttl, lost: lost, renew: renew}
	l.Context, l.end = context.WithCancelCause(ctx)
	l.extend(sent)
	return l
}

// Err looks at the clock, because timers are late in a process that has been paused.
func (l *lease) Err() error {
	if time.Until(l.safeUntil()) <= 0 {
		l.end(l.lost)
	}
	return l.Context.Err()
}

func (l *lease) safeUntil() time.Time {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.safe
}

func (l *lease) extend(sent time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.safe, l.watcher = sent.Add(l.ttl-l.ttl/5), time.AfterFunc(time.Until(sent.Add(l.ttl/4)), l.watch)
}

// watch renews the claim once, or ends the lease. A try is cut short, so that a frozen node does
// not take all the time that is left.
func (l *lease) watch() {
	defer time.AfterFunc(time.Until(l.safeUntil()), func() { l.end(l.lost) }).Stop()
	for l.Err() == nil {
		sent := time.Now()
		ctx, cancel := context.WithTimeout(l.Context, l.ttl/4)
		held, err := l.renew(ctx)
		cancel()
		switch {
		case err != nil:
			sleep(l.Context, l.ttl/50)
		case held:
			l.extend(sent)
			return
		default:
			l.end(l.lost)
		}
	}
}

// release ends the lease, and reports whether it had lasted until now.
func (l *lease) release() (lasted bool) {
	lasted = l.Err() == nil
	l.end(context.Canceled)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.watcher.Stop()
	return lasted
}

// confirm runs a script that answers 1 or 0.
func (c *Client) confirm(ctx context.Context, s *script, keys []string, args ...any) (bool, error) {
	reply, err := c.run(ctx, s, keys, args...)
	if err != nil {
		return false, err
	}
	return reply.Bool()
}
