// Package keyspace stores a shard's keys, by database and slot.
//
// Commands reach keys only through a Tx. That one gateway does expiry, copy-on-write,
// versions for WATCH, memory accounting and the list of changes, so no handler has to.
package keyspace

import (
	"iter"

	"github.com/flotilla-kv/flotilla/fsm/codec"
	"github.com/flotilla-kv/flotilla/fsm/table"
	"github.com/flotilla-kv/flotilla/fsm/value"
	"github.com/flotilla-kv/flotilla/slots"
)

const (
	// Databases is the number of databases that SELECT chooses from.
	Databases = 16
	// tombstoneCount is the number of buckets in which deletions are remembered. An absent
	// key looks changed to WATCH when another key of its bucket is deleted.
	tombstoneCount = 1 << 14
)

// Stats counts what a database or a slot holds.
type Stats struct {
	Keys     int
	Volatile int // Keys with a TTL.
	Bytes    int // An estimate that is the same on every replica.
}

func (s *Stats) add(delta Stats) {
	s.Keys += delta.Keys
	s.Volatile += delta.Volatile
	s.Bytes += delta.Bytes
}

type database struct {
	slots    [slots.Count]*slotKeys // Nil where a slot has no keys.
	stats    Stats
	earliest int64 // No entry's deadline is before this.
}

type slotKeys struct {
	table   *table.Table[value.Value]
	stats   Stats
	arrived int64 // See Arrived.
}

// A Keyspace holds the keys of one shard.
type Keyspace struct {
	Config value.Config

	databases  [Databases]*database // Nil until first written.
	bytes      int
	version    uint64                 // Counts the requests applied.
	tombstones [tombstoneCount]uint64 // The version of the last deletion, by key hash.
	flushed    [Databases]uint64      // The version of each database's last flush.
	expired    int64                  // Keys that this replica has seen expire.
	evicted    int64
	usage      usage
	disposable bool // See Dispose.
	scratch    codec.Writer
}

// New returns an empty keyspace.
func New(cfg value.Config) *Keyspace { return &Keyspace{Config: cfg} }

// Clone returns an independent keyspace with the same content. Its cost depends on the
// number of slots in use, not on the number of keys.
func (ks *Keyspace) Clone() *Keyspace {
	clone := *ks
	clone.scratch = codec.Writer{}
	for i, db := range ks.databases {
		if db == nil {
			continue
		}
		dbClone := *db
		for slot, keys := range db.used(slots.Range{0, slots.Count - 1}) {
			dbClone.slots[slot] = &slotKeys{table: keys.table.Clone(), stats: keys.stats}
		}
		clone.databases[i] = &dbClone
	}
	return &clone
}

// Dispose makes the next Walk or Export the last use of the keys: each slot is dropped once it has
// been visited. A clone then stops holding on to the pages that writes have replaced.
func (ks *Keyspace) Dispose() { ks.disposable = true }

// Version returns a number that every later change to a key will exceed.
func (ks *Keyspace) Version() uint64 { return ks.version }

// Bytes estimates the memory that all keys take.
func (ks *Keyspace) Bytes() int { return ks.bytes }

// Len returns the number of keys in all databases.
func (ks *Keyspace) Len() (n int) {
	for db := range uint8(Databases) {
		n += ks.Stats(db).Keys
	}
	return n
}

// Expired returns the number of keys that have expired since the keyspace was loaded.
func (ks *Keyspace) Expired() int64 { return ks.expired }

// Stats returns the counts of one database.
func (ks *Keyspace) Stats(db uint8) Stats {
	if ks.databases[db] == nil {
		return Stats{}
	}
	return ks.databases[db].stats
}

// Earliest returns a time before which nothing is due to expire, or table.Never.
func (ks *Keyspace) Earliest() int64 {
	earliest := int64(table.Never)
	for _, db := range ks.databases {
		if db != nil {
			earliest = min(earliest, db.earliest)
		}
	}
	return earliest
}

// used yields the slots within r that have keys. The database may be nil.
func (db *database) used(r slots.Range) iter.Seq2[uint16, *slotKeys] {
	return func(yield func(uint16, *slotKeys) bool) {
		for slot := r[0]; db != nil && slot <= r[1]; slot++ {
			if keys := db.slots[slot]; keys != nil && !yield(slot, keys) {
				return
			}
		}
	}
}

// A place says where a key is stored.
type place struct {
	key  []byte
	slot uint16
	db   uint8
}

func (ks *Keyspace) slotKeys(db uint8, slot uint16) *slotKeys {
	if ks.databases[db] == nil {
		return nil
	}
	return ks.databases[db].slots[slot]
}

func (ks *Keyspace) get(at place) (entry, bool) {
	if keys := ks.slotKeys(at.db, at.slot); keys != nil {
		return keys.table.Get(at.key)
	}
	return entry{}, false
}

// own returns an item that exists, with an object that no clone shares.
func (ks *Keyspace) own(at place) Item {
	e, _ := ks.slotKeys(at.db, at.slot).table.Own(at.key)
	return unpack(&e)
}

// database returns a database to write to.
func (ks *Keyspace) database(number uint8) *database {
	if ks.databases[number] == nil {
		ks.databases[number] = &database{earliest: table.Never}
	}
	return ks.databases[number]
}

// store writes an item, or removes the key if it is nil, and keeps the counts right.
func (ks *Keyspace) store(at place, it *Item) {
	keys, db := ks.tableFor(at), ks.database(at.db)
	delta := Stats{Keys: -keys.Len(), Bytes: -keys.Size()}
	if e, found := keys.Get(at.key); found {
		old := unpack(&e)
		delta.count(&old, -1)
	}
	if it == nil {
		keys.Delete(at.key)
	} else {
		keys.Put(it.pack(at.key, &ks.scratch))
		delta.count(it, +1)
		db.earliest = min(db.earliest, keys.Earliest())
	}
	delta.add(Stats{Keys: keys.Len(), Bytes: keys.Size()})
	ks.account(at, delta)
	if keys.Len() == 0 {
		db.slots[at.slot] = nil
	}
}

// tableFor returns the table of a place, for a caller that is about to store there.
func (ks *Keyspace) tableFor(at place) *table.Table[value.Value] {
	db := ks.database(at.db)
	if db.slots[at.slot] == nil {
		db.slots[at.slot] = &slotKeys{table: table.New[value.Value](ks.Config.Seed)}
	}
	return db.slots[at.slot].table
}

// count adds or subtracts what a table does not know about an item.
func (s *Stats) count(it *Item, sign int) {
	s.Bytes += sign * it.objectSize()
	if it.ExpireAt != 0 {
		s.Volatile += sign
	}
}

func (ks *Keyspace) account(at place, delta Stats) {
	db := ks.databases[at.db]
	db.slots[at.slot].stats.add(delta)
	db.stats.add(delta)
	ks.bytes += delta.Bytes
}

func (ks *Keyspace) tombstone(at place) *uint64 {
	return &ks.tombstones[(ks.Config.Seed.Hash(at.key)+uint32(at.db))%tombstoneCount]
}

// TypeOf returns the type of a key as it is stored, even if it is due to expire.
func (ks *Keyspace) TypeOf(db uint8, key []byte) value.Type {
	e, found := ks.get(place{key: key, slot: slots.Of(key), db: db})
	if !found {
		return value.TypeNone
	}
	return (&Item{Object: e.Object}).Type()
}
