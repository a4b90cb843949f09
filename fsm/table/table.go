// Package table is the hash table behind the keyspace and behind large collections.
//
// It is an extendible hash table of small packed pages, which gives it four properties:
//
//   - Entries are ordered by seeded hash. The order depends on content alone, never on
//     history, so replicas agree on it and a scan cursor is just a hash.
//   - Clone takes constant time. Pages are copied when they are first written.
//   - It grows and shrinks a page at a time, and a read never changes anything.
//   - Keys and values are bytes in a page, which the garbage collector need not scan.
package table

import (
	"math"
	"slices"
	"sync/atomic"

	"github.com/zeebo/xxh3"
)

const (
	maxPageEntries = 64
	// mergeEntries is the size at which two sibling pages become one again.
	mergeEntries = maxPageEntries / 2
	// maxMergeBytes keeps a page with a huge key from being copied to and fro by merges and splits.
	maxMergeBytes = 64 << 10
	// entryOverhead is an entry's share of its page's index, header and slack.
	entryOverhead = 16
	// Never is later than every deadline.
	Never = math.MaxInt64
)

// A Seed keys the hash function. It is random for each cluster, so that nobody can choose
// keys that collide.
type Seed uint64

// Hash returns the number by which key is ordered.
func (s Seed) Hash(key []byte) uint32 { return uint32(xxh3.HashSeed(key, uint64(s)) >> 32) }

// An Object is held by reference beside an entry, for what is too big or too lively to
// pack. Its zero value means none. A table and its clone share it until one of them owns it.
type Object[O any] interface {
	comparable
	Clone() O
}

// None is the Object of tables that need none. It takes no space.
type None struct{}

func (None) Clone() None { return None{} }

// An Entry is a key and what it maps to. The slices of an entry that a table returns are
// read-only, and valid until that key is next put.
type Entry[O Object[O]] struct {
	Key      []byte
	Value    []byte // Keep it under a kilobyte or so: it is copied with its page.
	Deadline int64  // Zero for none. The table only finds deadlines; see TakeDue.
	Object   O
}

// A Table maps keys to entries. Reads may run concurrently with each other and with Clone.
type Table[O Object[O]] struct {
	directory []*page[O] // Indexed by a hash's first depth bits. A page fills a run of it.
	seed      Seed
	length    int
	size      int
	earliest  int64 // No deadline in the table is before this.
	owner     uint64
	depth     uint8
	shared    bool // The directory must be copied before it is written.
}

// owners hands out the marks that tell whose a page is. They never affect behaviour.
var owners atomic.Uint64

// New returns an empty table.
func New[O Object[O]](seed Seed) *Table[O] {
	t := &Table[O]{seed: seed, earliest: Never, owner: owners.Add(1)}
	t.directory = []*page[O]{t.newPage(0)}
	return t
}

// Clone returns an independent table with the same entries, in constant time.
func (t *Table[O]) Clone() *Table[O] {
	t.owner, t.shared = owners.Add(1), true
	clone := *t
	clone.owner = owners.Add(1)
	return &clone
}

// Len returns the number of entries.
func (t *Table[O]) Len() int { return t.length }

// Size estimates the bytes in use, objects aside. It depends on the entries alone.
func (t *Table[O]) Size() int { return t.size }

// Get returns key's entry. Its object must not be changed; see Own.
func (t *Table[O]) Get(key []byte) (Entry[O], bool) {
	hash := t.seed.Hash(key)
	p := t.pageOf(hash)
	i, found := p.find(hash, key)
	if !found {
		return Entry[O]{}, false
	}
	e, _ := p.entry(i)
	return e, true
}

// Own is Get for a caller that will change the entry's object, or put it back.
func (t *Table[O]) Own(key []byte) (Entry[O], bool) {
	hash := t.seed.Hash(key)
	p := t.ownPage(hash)
	i, found := p.find(hash, key)
	if !found {
		return Entry[O]{}, false
	}
	p.ownObject(i)
	e, _ := p.entry(i)
	return e, true
}

// Put adds or replaces an entry, copying its key and value. It reports whether it is new.
func (t *Table[O]) Put(e Entry[O]) (added bool) {
	hash, size := t.seed.Hash(e.Key), recordSize(&e)
	p := t.ownPage(hash)
	t.earliest = sooner(t.earliest, e.Deadline)
	i, found := p.find(hash, e.Key)
	var mark uint32
	if found {
		old, oldSize := p.entry(i)
		// With the same layout, e's slices may even point into the record that it replaces.
		if oldSize == size && len(old.Value) == len(e.Value) {
			p.overwrite(i, &e)
			return false
		}
		mark = p.marks.get(i)
		t.remove(p, i, oldSize)
	}
	if p.insert(i, hash, &e, size); mark != 0 {
		*p.mark(i) = mark
	}
	t.length++
	t.size += size + entryOverhead
	if len(p.index) > maxPageEntries {
		t.split(p, hash, t.length)
	}
	return !found
}

// Delete removes key, and reports whether it was there.
func (t *Table[O]) Delete(key []byte) bool {
	hash := t.seed.Hash(key)
	i, found := t.pageOf(hash).find(hash, key)
	if !found {
		return false
	}
	p := t.ownPage(hash)
	_, size := p.entry(i)
	t.remove(p, i, size)
	t.merge(hash)
	return true
}

func (t *Table[O]) remove(p *page[O], i, size int) {
	p.remove(i, size)
	t.length--
	t.size -= size + entryOverhead
}

func (t *Table[O]) newPage(depth uint8) *page[O] {
	return &page[O]{owner: t.owner, earliest: Never, depth: depth}
}

func (t *Table[O]) pageOf(hash uint32) *page[O] { return t.directory[uint64(hash)>>(32-t.depth)] }

// ownPage returns the page for hash, copying it first if a clone may share it.
func (t *Table[O]) ownPage(hash uint32) *page[O] {
	p := t.pageOf(hash)
	if p.owner != t.owner {
		p = p.cloneFor(t.owner)
		t.install(hash, p)
	}
	return p
}

// install makes p the page for all hashes that share its first p.depth bits with hash.
func (t *Table[O]) install(hash uint32, p *page[O]) {
	if t.shared {
		t.directory, t.shared = slices.Clone(t.directory), false
	}
	run := 1 << (t.depth - p.depth)
	first := int(uint64(hash)>>(32-t.depth)) &^ (run - 1)
	for i := range run {
		t.directory[first+i] = p
	}
}

// split divides the page for hash in a table of some length, and reports whether it could.
func (t *Table[O]) split(p *page[O], hash uint32, length int) bool {
	if p.depth == t.depth {
		// Only colliding hashes can ask for this much. Let their page grow instead.
		if len(t.directory) > length {
			return false
		}
		doubled := make([]*page[O], 2*len(t.directory))
		for i := range doubled {
			doubled[i] = t.directory[i/2]
		}
		t.directory, t.shared = doubled, false
		t.depth++
	}
	bit := uint32(1) << (31 - p.depth)
	upperHash := (hash | bit) &^ (bit - 1)
	middle := p.seek(upperHash)
	lower, upper := t.newPage(p.depth+1), t.newPage(p.depth+1)
	lower.adopt(p, 0, middle)
	upper.adopt(p, middle, len(p.index))
	t.install(upperHash^bit, lower)
	t.install(upperHash, upper)
	return true
}

// merge joins the page for hash with its sibling for as long as they are small together.
func (t *Table[O]) merge(hash uint32) {
	for p := t.pageOf(hash); p.depth > 0; p = t.pageOf(hash) {
		bit := uint32(1) << (32 - p.depth)
		sibling := t.pageOf(hash ^ bit)
		if sibling.depth != p.depth || len(p.index)+len(sibling.index) > mergeEntries || p.live()+sibling.live() > maxMergeBytes {
			return
		}
		merged := t.newPage(p.depth - 1)
		for _, half := range [...]*page[O]{t.ownPage(hash &^ bit), t.ownPage(hash | bit)} {
			merged.adopt(half, 0, len(half.index))
		}
		if merged.depth == 0 {
			t.directory, t.depth, t.shared = []*page[O]{merged}, 0, false
			return
		}
		t.install(hash, merged)
	}
}

// sooner returns the earlier of bound and a deadline that may be zero for none.
func sooner(bound, deadline int64) int64 {
	if deadline != 0 {
		return min(bound, deadline)
	}
	return bound
}

// EntrySize returns what e would add to a table's Size.
func EntrySize[O Object[O]](e *Entry[O]) int { return recordSize(e) + entryOverhead }
