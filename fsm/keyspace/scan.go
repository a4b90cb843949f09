package keyspace

import (
	"math"
	"math/rand/v2"

	"github.com/flotilla-kv/flotilla/slots"
)

// A Cursor is a place in the order of keys: a slot above the 32 bits of a hash. It holds no
// state, means the same on every replica and is small enough for a JavaScript number.
type Cursor uint64

// CursorAt returns the cursor of a slot's first key. Past the last slot it is zero.
func CursorAt(slot uint16) Cursor { return Cursor(slot%slots.Count) << 32 }

// Slot returns the slot that the cursor is in, and whether it is in any.
func (c Cursor) Slot() (uint16, bool) { return uint16(c >> 32), c>>32 < slots.Count }

// Len returns the number of keys in the database, with any that wait to be expired.
func (tx *Tx) Len() int { return tx.ks.Stats(tx.DB).Keys }

// SlotLen is Len for one slot.
func (tx *Tx) SlotLen(slot uint16) int {
	if keys := tx.ks.slotKeys(tx.DB, slot); keys != nil {
		return keys.stats.Keys
	}
	return 0
}

// Scan visits about count keys from cursor on, stopping after the slot last, and returns the
// cursor to continue from. Visit must not change keys, or look at an object's elements.
func (tx *Tx) Scan(cursor Cursor, last uint16, count int, visit func(key []byte, it *Item)) Cursor {
	first, _ := cursor.Slot()
	var it Item
	for slot, keys := range tx.ks.databases[tx.DB].used(slots.Range{first, last}) {
		if slot != first {
			cursor = CursorAt(slot)
		}
		if count <= 0 {
			return cursor
		}
		next := keys.table.Scan(uint32(cursor), count, func(e entry) {
			count--
			if it = unpack(&e); it.expired(tx.now) {
				tx.timed = true
			} else {
				visit(e.Key, &it)
			}
		})
		if next != 0 {
			return CursorAt(slot) | Cursor(next)
		}
	}
	return CursorAt(last + 1)
}

// Each visits every key of the database, under the rules of Scan.
func (tx *Tx) Each(visit func(key []byte, it *Item)) { tx.Scan(0, slots.Count-1, math.MaxInt, visit) }

// Walk visits the keys of some slots in every database, in a fixed order, until visit returns
// false. It includes those that are due to expire. Visit must change nothing.
func (ks *Keyspace) Walk(ranges slots.Ranges, visit func(db uint8, key []byte, it *Item) bool) {
	var it Item
	for number, db := range ks.databases {
		for _, r := range ranges {
			for slot, keys := range db.used(r) {
				if ks.disposable {
					db.slots[slot] = nil
				}
				for e := range keys.table.All() {
					if it = unpack(&e); !visit(uint8(number), e.Key, &it) {
						return
					}
				}
			}
		}
	}
}

// RandomKey returns some key of the database, if it has any.
func (tx *Tx) RandomKey(rng *rand.Rand) ([]byte, bool) {
	for tx.Len() > 0 {
		rank := rng.IntN(tx.Len())
		for _, keys := range tx.ks.databases[tx.DB].used(slots.Range{0, slots.Count - 1}) {
			if rank -= keys.stats.Keys; rank >= 0 {
				continue
			}
			key := keys.table.Random(rng).Key
			if _, found := tx.Get(key); found || !tx.writable {
				return key, found
			}
			// Most keys may be due. Clearing many at once keeps the number of tries small.
			tx.ExpireDue(slots.Count)
			break
		}
	}
	return nil, false
}
