package keyspace

import (
	"bytes"
	"cmp"
	"math/rand/v2"
	"slices"

	"github.com/flotilla-kv/flotilla/fsm/table"
	"github.com/flotilla-kv/flotilla/slots"
)

// poolSize is how many good candidates are kept from one choice to the next.
const poolSize = 32

// A Victim is a key to evict.
type Victim struct {
	DB  uint8
	Key string
}

// Evict removes a key for want of memory, and reports whether it was there.
func (tx *Tx) Evict(key []byte) bool {
	found := tx.Delete(key, "evicted")
	if found {
		tx.ks.evicted++
	}
	return found
}

// Evicted returns the number of keys that have been evicted since the keyspace was loaded.
func (ks *Keyspace) Evicted() int64 { return ks.evicted }

// Evictable counts the keys, or only those with a TTL.
func (ks *Keyspace) Evictable(volatile bool) (n int) {
	for db := range uint8(Databases) {
		n += ks.Stats(db).evictable(volatile)
	}
	return n
}

func (s Stats) evictable(volatile bool) int {
	if volatile {
		return s.Volatile
	}
	return s.Keys
}

// Spared names the keys that must not be evicted.
type Spared struct {
	Slots    *slots.Set            // Or nil.
	Volatile func(key []byte) bool // Asked about keys that have a TTL.
}

// A Picker chooses victims by the keyspace's policy. It samples keys at random, and keeps the
// best that it has seen in a pool. It is for one goroutine, which may run beside reads.
type Picker struct {
	policy Policy
	pool   []candidate // The best is last.
	strata []stratum
	credit int // How many more draws the strata are good for.

	// These last from Begin to End.
	ks     *Keyspace
	now    int64
	rng    *rand.Rand
	spared Spared
	chosen map[Victim]bool
}

type candidate struct {
	at    place
	worth int64 // The least goes first.
}

// A stratum is one slot of one database. It is drawn as often as it has evictable keys.
type stratum struct {
	upTo int // The count of evictable keys in it and all before it.
	slot uint16
	db   uint8
}

// Begin starts a round of choices, during which the keyspace must not change.
func (p *Picker) Begin(ks *Keyspace, now int64, rng *rand.Rand, spared Spared) {
	if p.policy != ks.usage.Policy {
		*p = Picker{policy: ks.usage.Policy}
	}
	p.ks, p.now, p.rng, p.spared, p.chosen = ks, now, rng, spared, map[Victim]bool{}
	if p.credit <= 0 {
		p.survey()
	}
}

// End ends a round.
func (p *Picker) End() { p.ks, p.chosen, p.spared = nil, nil, Spared{} }

// Next returns a key that the round has not yet chosen, and the bytes that it takes, if there is one.
func (p *Picker) Next() (victim Victim, size int, ok bool) {
	samples := max(1, p.ks.usage.Samples)
	if p.policy.Rule == Random {
		samples = 1
	}
	for more := true; more; {
		for i := 0; i < samples && more; i++ {
			if more = p.draw(); !more { // The strata may be out of date.
				p.survey()
				more = p.draw()
			}
		}
		for len(p.pool) > 0 {
			c := p.pool[len(p.pool)-1]
			p.pool = slices.Delete(p.pool, len(p.pool)-1, len(p.pool))
			if size, ok := p.confirm(c); ok {
				victim = Victim{c.at.db, string(c.at.key)}
				p.chosen[victim] = true
				return victim, size, true
			}
		}
	}
	return Victim{}, 0, false
}

// confirm returns a candidate's size, unless it has gone or been used since it was drawn.
func (p *Picker) confirm(c candidate) (size int, ok bool) {
	e, found := p.ks.get(c.at)
	if !found || p.sparesSlot(c.at.slot) {
		return 0, false
	}
	it := unpack(&e)
	return table.EntrySize(&e) + it.objectSize(), p.eligible(c.at, &it) && p.worth(&it, p.ks.usageOf(c.at, p.now)) <= c.worth
}

func (p *Picker) survey() {
	p.strata = p.strata[:0]
	total := 0
	if p.ks.Evictable(p.policy.Volatile) > 0 {
		p.ks.eachSlot(slots.Ranges{{0, slots.Count - 1}}, func(at place, keys *slotKeys) {
			if n := keys.stats.evictable(p.policy.Volatile); n > 0 {
				total += n
				p.strata = append(p.strata, stratum{total, at.slot, at.db})
			}
		})
	}
	p.credit = min(total/4, 4*slots.Count)
}

// draw offers the pool a random key, and reports whether it found any that may be evicted.
func (p *Picker) draw() bool {
	if p.credit--; len(p.strata) == 0 {
		return false
	}
	rank := p.rng.IntN(p.strata[len(p.strata)-1].upTo)
	first, _ := slices.BinarySearchFunc(p.strata, rank+1, func(s stratum, n int) int { return cmp.Compare(s.upTo, n) })
	for i := range p.strata {
		s := p.strata[(first+i)%len(p.strata)]
		keys := p.ks.slotKeys(s.db, s.slot)
		if keys == nil || keys.stats.evictable(p.policy.Volatile) == 0 || p.sparesSlot(s.slot) {
			continue
		}
		for e, mark := range keys.table.Around(p.rng, p.policy.Volatile) {
			if at, it := (place{e.Key, s.slot, s.db}), unpack(&e); p.eligible(at, &it) {
				p.offer(candidate{at, p.worth(&it, p.ks.usage.decode(mark, keys, p.now))})
				return true
			}
		}
	}
	return false
}

func (p *Picker) sparesSlot(slot uint16) bool {
	return p.spared.Slots != nil && p.spared.Slots.Has(slot)
}

func (p *Picker) eligible(at place, it *Item) bool {
	if (it.ExpireAt == 0 && p.policy.Volatile) || (it.ExpireAt != 0 && p.spared.Volatile(at.key)) {
		return false
	}
	return !p.chosen[Victim{at.db, string(at.key)}]
}

func (p *Picker) worth(it *Item, use Usage) int64 {
	switch p.policy.Rule {
	case LeastRecent:
		return use.Last
	case LeastFrequent:
		return int64(use.Count)<<48 + use.Last // Of equal counters, the least recent goes.
	case SoonestToExpire:
		return it.ExpireAt
	default:
		return 0
	}
}

func (p *Picker) offer(c candidate) {
	i, _ := slices.BinarySearchFunc(p.pool, c.worth, func(held candidate, worth int64) int { return cmp.Compare(worth, held.worth) })
	if i == 0 && len(p.pool) == poolSize {
		return
	}
	c.at.key = bytes.Clone(c.at.key)
	if p.pool = slices.Insert(p.pool, i, c); len(p.pool) > poolSize {
		p.pool = slices.Delete(p.pool, 0, 1)
	}
}
