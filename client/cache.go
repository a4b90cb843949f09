package client

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	mathrand "math/rand/v2"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"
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
	// milliseconds that another's lease has left. ARGV[3] is an earlier lease of the caller's.
	claimEntryScript = onceScript(`
local entry = redis.call('GET', KEYS[1])
if not entry or entry:sub(1, #ARGV[3]) == ARGV[3] then
	redis.call('SET', KEYS[1], ARGV[1] .. (entry and '!' or ''), 'PX', ARGV[2])
	return 0
end
if entry:sub(1, 1) ~= 'l' then return -1 end
if entry:sub(-1) ~= '!' then redis.call('APPEND', KEYS[1], '!') end
return 1 + math.max(redis.call('PTTL', KEYS[1]), 0)`)

	renewEntryScript = idempotentScript(luaCheckLease + `
return redis.call('PEXPIRE', KEYS[1], ARGV[2])`)

	// With an empty entry it only gives the lease up.
	fillEntryScript = idempotentScript(luaCheckLease + `
if ARGV[2] == '' then redis.call('DEL', KEYS[1]) else redis.call('SET', KEYS[1], ARGV[2], 'PX', ARGV[3]) end
if entry ~= ARGV[1] then redis.pcall('SPUBLISH', KEYS[1], '') end
return 1`)

	invalidateScript = onceScript(`
local entry = redis.call('GETDEL', KEYS[1])
if entry and entry:sub(1, 1) == 'l' then redis.pcall('SPUBLISH', KEYS[1], '') end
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

	flown   atomic.Uint64 // The last number that a flight was given.
	flights sync.Map      // From a key to its *flight.
}

// A flight is this process's one effort to get a missing entry.
type flight struct {
	number uint64
	entry  string
	err    error
	over   chan struct{} // Closed once those are set.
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
// was called. A loader's errors are returned, and but for ErrNotFound are not cached. A value that
// was loaded is returned even if it could not be stored.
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
// at the values' home, the creation of a key included. If it fails, call it again: until then the
// old entry may stay for its TTL, and a Bloom filter may hide a new key for good.
func (c *Cache[V]) Invalidate(ctx context.Context, key string) error {
	defer c.flights.Delete(key)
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
		f := c.join(ctx, key)
		select {
		case <-f.over:
			// A flight that started before this call may have been invalidated before it too.
			if f.number > before {
				return f.entry, f.err
			}
		case <-ctx.Done():
			return "", notApplied(ctx.Err())
		}
	}
}

// join returns the flight for key, which it starts if there is none.
func (c *Cache[V]) join(ctx context.Context, key string) *flight {
	f := &flight{number: c.flown.Add(1), over: make(chan struct{})}
	if running, found := c.flights.LoadOrStore(key, f); found {
		return running.(*flight)
	}
	go func() {
		defer close(f.over)
		defer c.flights.CompareAndDelete(key, f)
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), c.options.LoadTimeout)
		defer cancel()
		var lease cacheLease
		if f.entry, lease, f.err = c.claim(ctx, key); f.entry == "" && f.err == nil {
			f.entry, f.err = c.loadEntry(ctx, key, lease)
			c.store(ctx, lease, f.entry)
		}
	}()
	return f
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

// A cacheLease is the right to store an entry.
type cacheLease struct {
	keys []string
	name string
	sent time.Time // When it was asked for.
}

// claim returns the lease of key, or else the entry that makes a load needless.
func (c *Cache[V]) claim(ctx context.Context, key string) (entry string, lease cacheLease, err error) {
	if c.filter != nil {
		if absent, err := c.filter.lacks(ctx, key); absent || err != nil {
			return entryMissing, lease, err
		}
	}
	// Most claims meet no rival and no failure, and need no receipt. This one is never sent again.
	main, first, ttl := c.keys.key(key), entryLease+rand.Text(), millis(c.options.Lease)
	lease = cacheLease{keys: []string{main}, name: first, sent: time.Now()}
	if _, err := c.client.sender.send(ctx, request{key: main, args: []any{"set", main, first, "nx", "px", ttl}, writes: true}); err == nil {
		return "", lease, nil
	}
	lease.name = entryLease + rand.Text()
	err = c.client.bells.await(ctx, main, func() (time.Duration, error) {
		for {
			lease.sent = time.Now()
			reply, err := c.client.run(ctx, claimEntryScript, lease.keys, lease.name, ttl, first)
			if err != nil {
				return 0, err
			} else if left, err := reply.Int64(); left >= 0 {
				return time.Duration(left) * time.Millisecond, err
			}
			if entry, err = c.stored(ctx, key); entry != "" || err != nil {
				return 0, err
			}
		}
	})
	return entry, lease, err
}

// loadEntry calls the loader, and renews the lease meanwhile.
func (c *Cache[V]) loadEntry(ctx context.Context, key string, lease cacheLease) (entry string, err error) {
	defer keepLease(ctx, c.options.Lease, lease.sent, context.Canceled, func(ctx context.Context) (bool, error) {
		return c.client.confirm(ctx, renewEntryScript, lease.keys, lease.name, millis(c.options.Lease))
	}).release()
	err = guard(func() error {
		value, err := c.load(ctx, key)
		if err != nil {
			return err
		}
		encoded, err := json.Marshal(value)
		entry = entryValue + string(encoded)
		return err
	})
	if errors.Is(err, ErrNotFound) {
		return entryMissing, nil
	} else if err != nil {
		return "", err
	}
	return entry, nil
}

// store replaces a lease, if it has lasted, by an entry or by nothing. Should that fail, it expires.
func (c *Cache[V]) store(ctx context.Context, lease cacheLease, entry string) {
	ttl := c.options.TTL
	if entry == entryMissing {
		ttl = c.options.MissTTL
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), c.options.Lease)
	defer cancel()
	_, _ = c.client.run(ctx, fillEntryScript, lease.keys, lease.name, entry, millis(ttl-mathrand.N(ttl/10+1)))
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
