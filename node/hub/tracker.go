package hub

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/flotilla-kv/flotilla/cluster/shard"
	"github.com/flotilla-kv/flotilla/fsm/keyspace"
	"github.com/flotilla-kv/flotilla/slots"
)

const (
	// maxTableBytes bounds the table whatever the limit on keys is. It counts the keys' lengths,
	// keyOverhead for each, and itemOverhead for each cache that holds one.
	maxTableBytes = 512 << 20
	keyOverhead   = 64
	itemOverhead  = 32
	// maxEvictions is how many keys beyond the limit one read makes room for, so that lowering
	// the limit stalls nobody.
	maxEvictions = 100
)

// An Invalidator passes invalidations to a client. It must not block, or call the hub.
type Invalidator interface {
	// Invalidate tells the client to drop keys from its cache, or everything if keys is nil.
	Invalidate(keys []string)
}

// A Cache stands for what one client has cached. Its fields are guarded by the tracker's lock.
type Cache struct {
	client   Invalidator // Nil once it is closed. The table may still name it.
	wide     bool
	author   int64
	prefixes []string
	slots    *slots.Set // Those that it may hold keys of, or nil for none.
}

// holders are the caches that hold a key. Most keys have one.
type holders struct {
	first *Cache
	more  map[*Cache]struct{}
}

func (h holders) has(c *Cache) bool {
	_, has := h.more[c]
	return has || h.first == c
}

// A tracker knows which caches to tell of a change. As in Redis, it ignores databases.
type tracker struct {
	active atomic.Bool // There are caches.

	mu           sync.Mutex
	caches       map[*Cache]struct{}
	table        map[string]holders
	items, bytes int
	prefixes     map[string]map[*Cache]struct{}
	lengths      map[int]int // How many prefixes have each length.
}

// OpenCache starts tracking for a client. A wide one reads the keys of all nodes, not only those
// that this one leads, so OpenCache first waits a little for them to start reporting changes.
func (h *Hub) OpenCache(client Invalidator, wide bool) *Cache {
	if wide {
		h.feeds.acquire()
	}
	c, t := &Cache{client: client, wide: wide}, &h.tracker
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.caches) == 0 {
		t.caches, t.prefixes, t.lengths = map[*Cache]struct{}{}, map[string]map[*Cache]struct{}{}, map[int]int{}
	}
	t.caches[c] = struct{}{}
	t.active.Store(true)
	return c
}

// CloseCache ends tracking. The client hears nothing once it returns.
func (h *Hub) CloseCache(c *Cache) {
	if c.wide {
		h.feeds.release()
	}
	t := &h.tracker
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, prefix := range c.prefixes {
		if delete(t.prefixes[prefix], c); len(t.prefixes[prefix]) == 0 {
			delete(t.prefixes, prefix)
			if t.lengths[len(prefix)]--; t.lengths[len(prefix)] == 0 {
				delete(t.lengths, len(prefix))
			}
		}
	}
	*c = Cache{}
	if delete(t.caches, c); len(t.caches) == 0 {
		t.table, t.items, t.bytes = nil, 0, 0
		t.active.Store(false)
	}
}

// ConfigureCache has a cache hear of every key with one of the prefixes, besides those that it
// has already. It hears nothing of changes by author, unless that is zero.
func (h *Hub) ConfigureCache(c *Cache, author int64, prefixes []string) {
	t := &h.tracker
	t.mu.Lock()
	defer t.mu.Unlock()
	c.author = author
	for _, prefix := range prefixes {
		if t.prefixes[prefix] == nil {
			t.prefixes[prefix] = map[*Cache]struct{}{}
			t.lengths[len(prefix)]++
		}
		if _, has := t.prefixes[prefix][c]; !has {
			t.prefixes[prefix][c], c.prefixes = struct{}{}, append(c.prefixes, prefix)
		}
	}
}

// Track has a cache hear of the next change to each key. Call it before the keys are read, and
// let the reply reach the client before any invalidation that comes after the call.
func (h *Hub) Track(c *Cache, keys [][]byte) {
	t := &h.tracker
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.table == nil {
		t.table = map[string]holders{}
	}
	if c.slots == nil {
		c.slots = &slots.Set{}
	}
	for _, key := range keys {
		slot := slots.Of(key)
		c.slots.Add(slots.Range{slot, slot})
		if !t.table[string(key)].has(c) {
			t.add(string(key), c)
		}
	}
	t.evict(h.settings.Load().TrackedKeys, len(keys)+maxEvictions)
}

// evict invalidates keys until the table is within maxTableBytes, and up to count of them to get
// within maxKeys, unless that is zero.
func (t *tracker) evict(maxKeys, count int) {
	full := func() bool {
		return t.bytes > maxTableBytes || (maxKeys > 0 && len(t.table) > maxKeys && count > 0)
	}
	if !full() {
		return
	}
	for key := range t.table { // Map order makes it a random choice.
		t.drop(key, 0)
		if count--; !full() {
			return
		}
	}
}

// Recheck invalidates those of keys that are no longer tracked for a cache. It is for a read
// that invalidations were allowed to overtake.
func (h *Hub) Recheck(c *Cache, keys [][]byte) {
	t := &h.tracker
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, key := range keys {
		if !t.table[string(key)].has(c) || c.slots == nil || !c.slots.Has(slots.Of(key)) {
			c.client.Invalidate([]string{string(key)})
		}
	}
}

func (t *tracker) add(key string, c *Cache) {
	h, found := t.table[key]
	switch {
	case !found:
		h.first, t.bytes = c, t.bytes+len(key)+keyOverhead
	case h.more == nil:
		h.more = map[*Cache]struct{}{c: {}}
	default:
		h.more[c] = struct{}{}
	}
	t.table[key], t.items, t.bytes = h, t.items+1, t.bytes+itemOverhead
}

// drop invalidates a key that is in the table. The cache of the change's author keeps it, as a
// later read of its client may be in flight, and no invalidation would follow that.
func (t *tracker) drop(key string, author int64) {
	h, keys := t.table[key], []string{key}
	delete(t.table, key)
	t.items, t.bytes = t.items-1-len(h.more), t.bytes-len(key)-keyOverhead-(1+len(h.more))*itemOverhead
	tell := func(c *Cache) {
		if c.made(author) {
			t.add(key, c)
		} else if c.client != nil {
			c.client.Invalidate(keys)
		}
	}
	tell(h.first)
	for c := range h.more {
		tell(c)
	}
}

func (c *Cache) made(author int64) bool { return author != 0 && author == c.author }

// A broadcast names one message: the keys with one of a cache's prefixes.
type broadcast struct {
	cache  *Cache
	prefix string
}

// invalidate tells caches of changes. Those of another node are broadcast only to wide caches.
func (t *tracker) invalidate(changes []keyspace.Change, authors shard.Authors, remote bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	broadcasts := map[broadcast][]string{}
	for i := range changes {
		change := &changes[i]
		if change.Quiet {
			continue
		}
		author := authors[change.Version]
		if change.Lapsed() { // The request only came across it.
			author = 0
		}
		if _, tracked := t.table[string(change.Key)]; tracked {
			t.drop(string(change.Key), author)
		}
		for length := range t.lengths {
			if length > len(change.Key) || t.prefixes[string(change.Key[:length])] == nil {
				continue
			}
			key := string(change.Key)
			for c := range t.prefixes[key[:length]] {
				if to := (broadcast{c, key[:length]}); !c.made(author) && (c.wide || !remote) {
					broadcasts[to] = append(broadcasts[to], key)
				}
			}
		}
	}
	for to, keys := range broadcasts {
		slices.Sort(keys)
		to.cache.client.Invalidate(slices.Compact(keys))
	}
}

// flush empties every cache, or every wide one if the flush was another node's.
func (t *tracker) flush(remote bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for c := range t.caches {
		if c.wide || !remote {
			c.empty()
		}
	}
	if !remote {
		t.table, t.items, t.bytes = nil, 0, 0
	}
}

// lose empties the caches that may hold keys of some slots: only wide ones if remote is set.
func (t *tracker) lose(lost slots.Ranges, remote bool) {
	if !t.active.Load() || len(lost) == 0 {
		return
	}
	set := lost.Set()
	t.mu.Lock()
	defer t.mu.Unlock()
	for c := range t.caches {
		if (c.wide || !remote) && (len(c.prefixes) > 0 || (c.slots != nil && overlap(c.slots, set))) {
			c.empty()
		}
	}
}

func overlap(a, b *slots.Set) bool {
	for i := range a {
		if a[i]&b[i] != 0 {
			return true
		}
	}
	return false
}

func (c *Cache) empty() {
	c.slots = nil
	c.client.Invalidate(nil)
}

// TrackingStats are the figures that INFO shows. Items counts each key once for each cache.
type TrackingStats struct{ Clients, Keys, Items, Prefixes int }

// TrackingStats returns the figures of this node.
func (h *Hub) TrackingStats() TrackingStats {
	t := &h.tracker
	t.mu.Lock()
	defer t.mu.Unlock()
	return TrackingStats{Clients: len(t.caches), Keys: len(t.table), Items: t.items, Prefixes: len(t.prefixes)}
}
