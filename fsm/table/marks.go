package table

import (
	"iter"
	"math/rand/v2"
	"sync/atomic"
)

// An entry may have a mark: 32 bits for its user, zero until set. Marks are no part of a table's
// content. They lie in an array beside each page, which exists only once one of them is asked
// for. Readers may set them, with atomic operations, and a clone's are not to be relied on.
type marks struct{ atomic.Pointer[[]uint32] }

func (m *marks) all() []uint32 {
	if all := m.Load(); all != nil {
		return *all
	}
	return nil
}

func (m *marks) set(all []uint32) {
	if all != nil {
		held := all // Declared here, so that pages without marks allocate nothing.
		m.Store(&held)
	}
}

func (m *marks) get(i int) uint32 {
	if all := m.all(); all != nil {
		return atomic.LoadUint32(&all[i])
	}
	return 0
}

func (p *page[O]) mark(i int) *uint32 {
	if p.marks.Load() == nil {
		p.marks.CompareAndSwap(nil, new(make([]uint32, len(p.index))))
	}
	return &p.marks.all()[i]
}

// Mark returns the mark of key, or nil if it is absent. It is valid until the table next changes.
func (t *Table[O]) Mark(key []byte) *uint32 {
	hash := t.seed.Hash(key)
	p := t.pageOf(hash)
	if i, found := p.find(hash, key); found {
		return p.mark(i)
	}
	return nil
}

// MarkByHash is Mark for the first key that has a hash.
func (t *Table[O]) MarkByHash(hash uint32) *uint32 {
	p := t.pageOf(hash)
	if i := p.seek(hash); i < len(p.index) && p.index[i].hash == hash {
		return p.mark(i)
	}
	return nil
}

// DropMarks makes every mark zero, and frees their memory. It counts as a change.
func (t *Table[O]) DropMarks() {
	for _, p := range t.pages(0) {
		p.marks.Store(nil)
	}
}

// Around yields every entry with its mark, starting at a random one. If timed is set, it passes
// over the pages that have no deadlines.
func (t *Table[O]) Around(rng *rand.Rand, timed bool) iter.Seq2[Entry[O], uint32] {
	return func(yield func(Entry[O], uint32) bool) {
		hash := rng.Uint32()
		for p, first := t.pageOf(hash), t.pageOf(hash); ; {
			if n := len(p.index); n > 0 && (!timed || p.earliest != Never) {
				for step, start := 0, rng.IntN(n); step < n; step++ {
					i := (start + step) % n
					if e, _ := p.entry(i); !yield(e, p.marks.get(i)) {
						return
					}
				}
			}
			hash = p.nextHash(hash)
			if p = t.pageOf(hash); p == first {
				return
			}
		}
	}
}
