package keyspace

import "github.com/flotilla-kv/flotilla/slots"

// StatsOf adds up the counts of some slots, over all databases.
func (ks *Keyspace) StatsOf(ranges slots.Ranges) (total Stats) {
	ks.eachSlot(ranges, func(_ place, keys *slotKeys) { total.add(keys.stats) })
	return total
}

// Drop removes every key of some slots, in a time that does not depend on how many they hold.
func (ks *Keyspace) Drop(ranges slots.Ranges) {
	ks.eachSlot(ranges, func(at place, keys *slotKeys) {
		ks.account(at, Stats{Keys: -keys.stats.Keys, Volatile: -keys.stats.Volatile, Bytes: -keys.stats.Bytes})
		ks.databases[at.db].slots[at.slot] = nil
	})
}

// Absorb takes over some slots, which are empty here, from a keyspace that is not used again.
// No key there has a version above version, or above that keyspace's own.
func (ks *Keyspace) Absorb(from *Keyspace, ranges slots.Ranges, version uint64) {
	ks.version = max(ks.version, from.version, version)
	from.eachSlot(ranges, func(at place, keys *slotKeys) {
		db := ks.database(at.db)
		db.slots[at.slot], db.earliest = &slotKeys{table: keys.table}, min(db.earliest, keys.table.Earliest())
		ks.account(at, keys.stats)
	})
}

func (ks *Keyspace) eachSlot(ranges slots.Ranges, visit func(place, *slotKeys)) {
	for number, db := range ks.databases {
		for _, r := range ranges {
			for slot, keys := range db.used(r) {
				visit(place{slot: slot, db: uint8(number)}, keys)
			}
		}
	}
}
