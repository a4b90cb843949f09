package client

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"
)

// DefaultLockTTL is the TTL of a lock whose options give none.
const DefaultLockTTL = 15 * time.Second

var (
	// ErrLocked is the error of TryLock while another holds the lock.
	ErrLocked = notApplied(errors.New("the lock is held"))
	// ErrLockLost means that a lock was not renewed in time, so that another may hold it.
	ErrLockLost = errors.New("the lock was lost")

	errSlowGrant = fmt.Errorf("%w, as the server takes over half of its TTL to answer", ErrLockLost)
)

// A lock is a hash of its owner, the last token, and whether anyone waits. It outlasts its release
// by the rest of its TTL. Tokens start from the shard's time, which never goes back, so they go on
// growing once the hash has gone.
var (
	// It answers the token, or minus the milliseconds that the holder has left.
	acquireScript = onceScript(`
local lock = redis.call('HMGET', KEYS[1], 'owner', 'token')
if lock[1] then
	redis.call('HSET', KEYS[1], 'wanted', '')
	return -1 - math.max(redis.call('PTTL', KEYS[1]), 0)
end` + luaNow + `
local token = math.max(now, (lock[2] or 0) + 1)
redis.call('HSET', KEYS[1], 'owner', ARGV[1], 'token', token)
redis.call('PEXPIRE', KEYS[1], ARGV[2])
return token`)

	renewScript = idempotentScript(`
if redis.call('HGET', KEYS[1], 'owner') ~= ARGV[1] then return 0 end
return redis.call('PEXPIRE', KEYS[1], ARGV[2])`)

	releaseScript = onceScript(`
if redis.call('HGET', KEYS[1], 'owner') ~= ARGV[1] then return 0 end
if redis.call('HDEL', KEYS[1], 'owner', 'wanted') == 2 then redis.pcall('SPUBLISH', KEYS[1], '') end
return 1`)
)

// LockOptions are the settings of one acquisition.
type LockOptions struct {
	// TTL is how long the lock outlasts a holder that has died. A holder that lives keeps it through
	// an outage of up to half of this. The default is DefaultLockTTL, and the least 100 ms.
	TTL time.Duration
}

// A Lock is a lock that is held. It is renewed until it is unlocked or lost.
type Lock struct {
	hold     *hold
	unlocked atomic.Bool
}

// A hold is an acquisition, which is shared by the Locks that have entered it.
type hold struct {
	holdKey
	owner string
	ttl   time.Duration
	token int64
	lease *lease

	mu    sync.Mutex
	depth int
}

// A holdKey finds a hold in a context.
type holdKey struct {
	client *Client
	key    string
}

// Lock waits until it has the named lock. The context bounds only the wait. Waiters in one process
// take turns, but a newcomer may overtake them.
//
// The lock is reentrant: if ctx comes from the Context of the same lock, that is entered again at
// once, and is released by the last Unlock.
//
// After an error the caller holds nothing. A lock that was granted all the same is released in the
// background, or expires.
func (c *Client) Lock(ctx context.Context, name string, options LockOptions) (lock *Lock, err error) {
	key := lockKey(name)
	err = c.bells.await(ctx, key, func() (wait time.Duration, err error) {
		lock, wait, err = c.acquire(ctx, key, options)
		return wait, err
	})
	return lock, err
}

// TryLock is Lock, but fails with ErrLocked rather than wait for a holder.
func (c *Client) TryLock(ctx context.Context, name string, options LockOptions) (*Lock, error) {
	lock, wait, err := c.acquire(ctx, lockKey(name), options)
	if wait > 0 {
		return nil, ErrLocked
	}
	return lock, err
}

func lockKey(name string) string { return keyspace("{lock:").key(name) }

// acquire returns the lock, or how long its holder has left.
func (c *Client) acquire(ctx context.Context, key string, options LockOptions) (*Lock, time.Duration, error) {
	id := holdKey{c, key}
	if h, inside := ctx.Value(id).(*hold); inside {
		if lock, err := h.enter(); lock != nil || err != nil {
			return lock, 0, err
		}
	}
	for started := time.Now(); ; {
		h := &hold{holdKey: id, owner: rand.Text(), ttl: max(positiveOr(options.TTL, DefaultLockTTL), minLease), depth: 1}
		sent, err := h.ask(ctx)
		if err != nil {
			return nil, 0, err
		} else if h.token < 0 {
			return nil, time.Duration(-h.token) * time.Millisecond, nil
		}
		// A grant that was long in coming may have run out on its way.
		held := true
		for held && time.Since(sent) > h.ttl/2 {
			if sent, err = time.Now(), errSlowGrant; sent.Sub(started) < ResendWindow {
				held, err = h.renew(ctx)
			}
			if err != nil {
				go h.abandon(c.tickets.take())
				return nil, 0, partlyApplied(err)
			}
		}
		if held {
			h.lease = keepLease(context.WithValue(context.WithoutCancel(ctx), id, h), h.ttl, sent, ErrLockLost, h.renew)
			return &Lock{hold: h}, 0, nil
		}
	}
}

// ask sets the token from the server's answer.
func (h *hold) ask(ctx context.Context) (sent time.Time, err error) {
	t, sent := h.client.tickets.take(), time.Now()
	reply, err := h.client.do(ctx, acquireScript.request(t, []string{h.key}, []any{h.owner, millis(h.ttl)}))
	if errors.Is(err, ErrUnknown) {
		go h.abandon(t)
		return sent, err
	}
	if h.client.tickets.give(t); err == nil {
		h.token, err = reply.Int64()
	}
	return sent, err
}

// abandon releases a lock that may be held for a caller who has gone. On the ticket that
// asked for it, this also stops a request that is still on its way.
func (h *hold) abandon(t *ticket) {
	defer h.client.tickets.give(t)
	ctx, cancel := context.WithTimeout(context.Background(), h.ttl)
	defer cancel()
	_, _ = h.client.do(ctx, releaseScript.request(t, []string{h.key}, []any{h.owner})) // Otherwise it expires.
}

func (h *hold) renew(ctx context.Context) (bool, error) {
	return h.client.confirm(ctx, renewScript, []string{h.key}, h.owner, millis(h.ttl))
}

// enter returns another Lock of the hold, or nil if that has been released.
func (h *hold) enter() (*Lock, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.depth == 0 {
		return nil, nil
	} else if h.lease.Err() != nil {
		return nil, notApplied(ErrLockLost)
	}
	h.depth++
	return &Lock{hold: h}, nil
}

// leave reports whether no Lock of the hold is left.
func (h *hold) leave() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.depth--
	return h.depth == 0
}

// Token is greater than that of every earlier holder of the lock. A resource that refuses tokens
// below the greatest it has seen is safe even from a holder that was paused in mid-write.
func (l *Lock) Token() int64 { return l.hold.token }

// Context ends at the last Unlock, or with the cause ErrLockLost before another can get the lock.
// It has the values of the context that acquired the lock, but does not end with that.
func (l *Lock) Context() context.Context { return l.hold.lease }

// Unlock gives the lock up, and does nothing if it is called again. It fails with ErrLockLost if
// the lock was not certainly held until now. After any error, the lock is free within its TTL.
func (l *Lock) Unlock(ctx context.Context) error {
	h := l.hold
	if l.unlocked.Swap(true) {
		return nil
	}
	if !h.leave() {
		if h.lease.Err() != nil {
			return context.Cause(h.lease)
		}
		return nil
	}
	if ctx.Value(h.holdKey) == h { // It would end with the lease.
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(context.WithoutCancel(ctx), h.ttl)
		defer cancel()
	}
	lasted := h.lease.release()
	held, err := h.client.confirm(ctx, releaseScript, []string{h.key}, h.owner)
	if err != nil {
		go h.abandon(h.client.tickets.take())
		err = partlyApplied(err)
	}
	if !lasted || err == nil && !held {
		return errors.Join(ErrLockLost, err)
	}
	return err
}
