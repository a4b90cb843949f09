package table

import (
	"iter"
	"math"
	"math/rand/v2"
)

// pages yields each page from the one for hash onwards, with a hash that leads to it.
func (t *Table[O]) pages(hash uint32) iter.Seq2[uint32, *page[O]] {
	return func(yield func(uint32, *page[O]) bool) {
		for more := true; more; {
			p := t.pageOf(hash)
			if !yield(hash, p) {
				return
			}
			hash = p.nextHash(hash)
			more = hash != 0
		}
	}
}

// nextHash returns the first hash after the page, which holds hash. It wraps to zero.
func (p *page[O]) nextHash(hash uint32) uint32 { return (hash | math.MaxUint32>>p.depth) + 1 }

// All yields every entry in order. The table must not change meanwhile.
func (t *Table[O]) All() iter.Seq[Entry[O]] {
	return func(yield func(Entry[O]) bool) {
		for _, p := range t.pages(0) {
			for i := range p.index {
				if e, _ := p.entry(i); !yield(e) {
					return
				}
			}
		}
	}
}

// Scan visits about count entries from cursor on, at least one if any is left, and returns
// the cursor that continues after them. Zero starts a scan and ends one. An entry that is
// present throughout a scan is visited exactly once.
func (t *Table[O]) Scan(cursor uint32, count int, visit func(Entry[O])) (next uint32) {
	last := cursor
	count = max(count, 1)
	for hash, p := range t.pages(cursor) {
		for i := p.seek(hash); i < len(p.index); i++ {
			// A cursor cannot point between two entries with the same hash.
			if count <= 0 && p.index[i].hash != last {
				return p.index[i].hash
			}
			e, _ := p.entry(i)
			visit(e)
			last = p.index[i].hash
			count--
		}
	}
	return 0
}

// Random returns an entry of a table that is not empty. It starts at a random hash and
// steps over a random number of entries, which evens out the gaps between hashes to about
// a tenth, and exactly so in a small table.
func (t *Table[O]) Random(rng *rand.Rand) Entry[O] {
	hash := rng.Uint32()
	p := t.pageOf(hash)
	i := p.seek(hash) + rng.IntN(min(t.length, 2*maxPageEntries))
	for i >= len(p.index) {
		i -= len(p.index)
		hash = p.nextHash(hash)
		p = t.pageOf(hash)
	}
	e, _ := p.entry(i)
	return e
}

// Earliest returns a time before which no entry's deadline lies, or Never. It is only a
// bound, which may differ between replicas, so it must not affect a result.
func (t *Table[O]) Earliest() int64 { return t.earliest }

// TakeDue returns the keys of the first limit entries whose deadline is before now. The
// caller must delete each of them or put it again. Only pages that may hold one are read.
func (t *Table[O]) TakeDue(now int64, limit int) (keys [][]byte) {
	if t.earliest >= now {
		return nil
	}
	earliest := int64(Never)
	for hash, p := range t.pages(0) {
		if p.earliest < now {
			if len(keys) == limit {
				return keys
			}
			p = t.ownPage(hash)
			p.earliest = Never
			for i := range p.index {
				if e, _ := p.entry(i); e.Deadline != 0 && e.Deadline < now && len(keys) < limit {
					keys = append(keys, e.Key)
				} else {
					p.earliest = sooner(p.earliest, e.Deadline)
				}
			}
		}
		earliest = min(earliest, p.earliest)
	}
	t.earliest = earliest
	return keys
}
