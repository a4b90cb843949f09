package client

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	mathrand "math/rand/v2"
	"runtime/debug"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"
)

// ErrNotFound is what a loader returns, or wraps, for a key that has no value. The cache remembers
// that for a while, and Get returns it.
var ErrNotFound = errors.New("not found")

// An entry is a string whose first byte says what it is. A loader's lease is kept in the entry's
// own key, so an invalidation deletes it, and the loader can then store nothing.
const (
	entryValue   = "v" // Then JSON.
	entryMissing = "m"
	entryLease   = "l" // Then a random name, and "!" once another process waits.
)

// luaCheckLease answers 0 unless the entry is the lease in ARGV[1].
const luaCheckLease = `
local entry = redis.call('GET', KEYS[1])
if entry ~= ARGV[1] and entry ~= ARGV[1] .. '!' then return 0 end`

var (
	// It answers 0 if the lease was granted, -1 if there is a value or a miss, and otherwise the
	// milliseconds that another's lease has left.
	claimEntryScript = onceScript(`
local entry = redis.call('SET', KEYS[1], ARGV[1], 'NX', 'GET', 'PX', ARGV[2])
if not entry then return 0 end
if entry:sub(1, 1) ~= 'l' then return -1 end
if entry:sub(-1) ~= '!' then redis.call('APPEND', KEYS[1], '!') end
return 1 + math.max(redis.call('PTTL', KEYS[1]), 0)`)

	renewEntryScript = idempotentScript(luaCheckLease + `
return redis.call('PEXPIRE', KEYS[1], ARGV[2])`)

	// With an empty entry it only gives the lease up.
	fillEntryScript = idempotentScript(luaCheckLease + `
if ARGV[2] == '' then redis.call('DEL', KEYS[1]) else redis.call('SET', KEYS[1], ARGV[2], 'PX', ARGV[3]) end
if entry ~= ARGV[1] then redis.call('SPUBLISH', KEYS[1], '') end
return 1`)

	invalidateScript = onceScript(`
local entry = redis.call('GETDEL', KEYS[1])
if entry and entry:sub(1, 1) == 'l' then redis.call('SPUBLISH', KEYS[1], '') end
return 1`)
)

// CacheOptions are the settings of a Cache.
type CacheOptions struct {
	// TTL is how long a value is kept, by default 5 minutes, and MissTTL how long ErrNotFound is, by
	// default 30 s. Each entry loses up to a tenth by chance, so that they do not expire together.
	TTL, MissTTL time.Duration
	// Lease is how long a loader that has died holds up the others. The default is 5 s, and the
	// least 100 ms. A loader that lives may take longer.
	Lease time.Duration
	// LoadTimeout bounds a load, with the wait for another process's. The default is a minute.
	LoadTimeout time.Duration
	// FilterCapacity, if it is set, gives the cache a Bloom filter for about that many keys. See
	// FillFilter.
	FilterCapacity int
}

// A Cache keeps values of type V, as JSON, in front of the place where they are at home.
type Cache[V any] struct {
	client  *Client
	keys    keyspace
	options CacheOptions
	filter  *filter // Nil for none.
	load    func(ctx context.Context, key string) (V, error)
	flights singleflight.Group
	flown   atomic.Uint64 // How many flights have started.
}

// A flight is the outcome of this process's one effort to get a missing entry.
type flight struct {
	number uint64
	entry  string
}

// NewCache returns the cache with the given name, whose values come from load. Of all processes,
// one at a time loads a key. As many may wait for it, a load does not end with its caller's context.
func NewCache[V any](c *Client, name string, options CacheOptions, load func(ctx context.Context, key string) (V, error)) *Cache[V] {
	options.TTL, options.MissTTL = positiveOr(options.TTL, 5*time.Minute), positiveOr(options.MissTTL, 30*time.Second)
	options.Lease, options.LoadTimeout = max(positiveOr(options.Lease, 5*time.Second), minLease), positiveOr(options.LoadTimeout, time.Minute)
	cache := &Cache[V]{client: c, keys: newKeyspace("cache", name), options: options, load: load}
	if options.FilterCapacity > 0 {
		cache.filter = newFilter(c, name, options.FilterCapacity)
	}
	return cache
}

// Get returns the value of key, which is never from before an Invalidate that had returned when Get
// was called. A loader's errors are returned, and but for ErrNotFound are not cached.
func (c *Cache[V]) Get(ctx context.Context, key string) (value V, err error) {
	entry, err := c.entry(ctx, key)
	if err != nil {
		return value, err
	} else if entry == entryMissing {
		return value, ErrNotFound
	}
	err = json.Unmarshal([]byte(entry[len(entryValue):]), &value)
	return value, err
}

// Invalidate drops the entry of key, and whatever is being loaded for it. Call it after each change
// at the values' home, the creation of a key included.
func (c *Cache[V]) Invalidate(ctx context.Context, key string) error {
	defer c.flights.Forget(key)
	_, err := c.client.run(ctx, invalidateScript, []string{c.keys.key(key)})
	if err != nil || c.filter == nil {
		return err
	}
	if err := c.filter.add(ctx, []string{key}); err != nil {
		return partlyApplied(err)
	}
	return nil
}

// entry returns a value or a miss.
func (c *Cache[V]) entry(ctx context.Context, key string) (string, error) {
	for before := c.flown.Load(); ; {
		if entry, err := c.stored(ctx, key); entry != "" || err != nil {
			return entry, err
		}
		select {
		case result := <-c.flights.DoChan(key, func() (any, error) { return c.fly(ctx, key) }):
			// A flight that started before this call may have been invalidated before it too.
			if f := result.Val.(flight); f.number > before {
				return f.entry, result.Err
			}
		case <-ctx.Done():
			return "", notApplied(ctx.Err())
		}
	}
}

// stored returns the value or the miss that the server has, or "".
func (c *Cache[V]) stored(ctx context.Context, key string) (string, error) {
	reply, err := c.client.read(ctx, "get", c.keys.key(key))
	if err != nil {
		return "", err
	}
	if entry, _ := reply.Val().(string); entry != "" && entry[:1] != entryLease {
		return entry, nil
	}
	return "", nil
}

// fly loads an entry, or waits for the process that does.
func (c *Cache[V]) fly(ctx context.Context, key string) (f flight, err error) {
	f.number = c.flown.Add(1)
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), c.options.LoadTimeout)
	defer cancel()
	if c.filter != nil {
		if absent, err := c.filter.lacks(ctx, key); absent || err != nil {
			f.entry = entryMissing
			return f, err
		}
	}
	keys, lease, sent := []string{c.keys.key(key)}, entryLease+rand.Text(), time.Time{}
	err = c.client.bells.await(ctx, keys[0], func() (time.Duration, error) {
		for {
			sent = time.Now()
			reply, err := c.client.run(ctx, claimEntryScript, keys, lease, millis(c.options.Lease))
			if err != nil {
				return 0, err
			} else if left, err := reply.Int64(); left >= 0 {
				return time.Duration(left) * time.Millisecond, err
			}
			if f.entry, err = c.stored(ctx, key); f.entry != "" || err != nil {
				return 0, err
			}
		}
	})
	if err == nil && f.entry == "" {
		f.entry, err = c.fill(ctx, key, lease, sent)
	}
	return f, err
}

// fill loads an entry under a lease that was asked for at sent, and stores it if the lease has lasted.
func (c *Cache[V]) fill(ctx context.Context, key, lease string, sent time.Time) (entry string, err error) {
	keys := []string{c.keys.key(key)}
	kept := keepLease(ctx, c.options.Lease, sent, context.Canceled, func(ctx context.Context) (bool, error) {
		return c.client.confirm(ctx, renewEntryScript, keys, lease, millis(c.options.Lease))
	})
	ttl := c.options.TTL
	err = guard(func() error {
		value, err := c.load(ctx, key)
		if errors.Is(err, ErrNotFound) {
			entry, ttl = entryMissing, c.options.MissTTL
			return nil
		} else if err != nil {
			return err
		}
		encoded, err := json.Marshal(value)
		if err == nil {
			entry = entryValue + string(encoded)
		}
		return err
	})
	kept.release()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), c.options.Lease)
	defer cancel()
	// The callers get the entry even if it cannot be stored. The lease then expires.
	_, _ = c.client.run(ctx, fillEntryScript, keys, lease, entry, millis(ttl-mathrand.N(ttl/10+1)))
	return entry, err
}

// guard turns a panic into an error. It is for the user's code on our goroutines, where the user
// could not recover.
func guard(run func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
		}
	}()
	return run()
}
