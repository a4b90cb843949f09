package keyspace

import (
	"bytes"
	"math"
	"slices"

	"github.com/flotilla-kv/flotilla/fsm/table"
	"github.com/flotilla-kv/flotilla/fsm/value"
	"github.com/flotilla-kv/flotilla/slots"
)

// A Change says that a key was changed, and how.
type Change struct {
	DB    uint8
	Key   []byte // Nil when the whole database was flushed.
	Event string // Redis's name for the keyspace event, such as "set" or "lpush".
	Quiet bool   // It came from Amended: it wakes no waiter, and invalidates no cache.
	// Version is the keyspace's during the request that made the change.
	Version uint64
}

// A Tx is the gateway through which one request reads and changes keys.
// It never returns a key, or an element, that has expired.
type Tx struct {
	// DB is the database that keys are looked up in.
	DB uint8
	// Changes lists what was changed, in order. The keys are the callers' own slices.
	Changes []Change
	// Notices lists the other events. Those of ClassNew and ClassMiss are there only if Wanted.
	Notices []Notice
	Wanted  Classes
	// Hits and Misses count the request's lookups for reading. Nothing may depend on them.
	Hits, Misses uint32

	ks       *Keyspace
	now      int64
	logged   int64 // See BeginRead.
	writable bool
	timed    bool
	edits    []edit
}

// An edit is an object that a command may be changing in place.
type edit struct {
	at      place
	item    Item
	size    int // The object's size when it was last accounted for.
	changed bool
	created bool
}

// BeginRead starts a request that runs outside the log, and may change nothing. Logged is the
// time of the log's last entry.
func (tx *Tx) BeginRead(ks *Keyspace, logged, now int64) {
	tx.ks, tx.logged, tx.now, tx.writable, tx.timed = ks, logged, max(logged, now), false, false
	tx.Hits, tx.Misses = 0, 0
	tx.ClearEvents()
}

// BeginWrite starts a request of the log.
func (tx *Tx) BeginWrite(ks *Keyspace, now int64) {
	tx.ks, tx.logged, tx.now, tx.writable = ks, now, now, true
	tx.Hits, tx.Misses = 0, 0
	ks.version++
}

// End lets go of the keyspace, so that a Tx kept for reuse does not keep it alive.
func (tx *Tx) End() { tx.ks = nil }

// Now returns the request's time in Unix milliseconds. A read that asks has to go through
// the log, so ask only when the reply depends on it.
func (tx *Tx) Now() int64 {
	tx.timed = true
	return tx.now
}

// Gauge returns a function of the time that only rises or only falls. A read need not go through
// the log if that is still what it was at the last entry, as a TTL in seconds mostly is.
func (tx *Tx) Gauge(at func(now int64) int64) int64 {
	reading := at(tx.now)
	tx.timed = tx.timed || reading != at(tx.logged)
	return reading
}

// Reached reports whether the time is t or later. Only if it is must a read go through the log.
func (tx *Tx) Reached(t int64) bool { return t <= tx.now && t <= tx.Now() }

// Timed reports whether the result of a read depended on the time. Only the log can make
// time pass for good, so such a result must be thrown away.
func (tx *Tx) Timed() bool { return tx.timed }

func (tx *Tx) locate(key []byte) place { return place{key: key, slot: slots.Of(key), db: tx.DB} }

// Get returns what key holds. Its object must not be changed, or put under any key.
func (tx *Tx) Get(key []byte) (Item, bool) { return tx.get(tx.locate(key)) }

func (tx *Tx) get(at place) (Item, bool) {
	e, found := tx.ks.get(at)
	if found && e.Deadline != 0 && e.Deadline < tx.now && tx.editOf(at) < 0 {
		if !tx.writable {
			tx.timed = true
			return Item{}, false
		}
		tx.expire(at, math.MaxInt)
		e, found = tx.ks.get(at)
	}
	if !found {
		return Item{}, false
	}
	return unpack(&e), true
}

// Edit is Get for a command that may change the object in place. If it does, it must call
// Changed. An object that is left empty is deleted when the command ends.
func (tx *Tx) Edit(key []byte) (Item, bool) {
	at := tx.locate(key)
	it, found := tx.get(at)
	if found && it.Object != nil && tx.editOf(at) < 0 {
		it = tx.ks.own(at)
		tx.edits = append(tx.edits, edit{at: at, item: it, size: it.Object.Size()})
	}
	return it, found
}

// Create stores a new object under a key that is absent, as if Edit had found it there.
// If it is still empty when the command ends, the key never existed.
func (tx *Tx) Create(key []byte, object value.Value) {
	at, it := tx.locate(key), Item{Object: object, version: tx.ks.version}
	tx.store(at, &it)
	tx.edits = append(tx.edits, edit{at: at, item: it, size: object.Size(), created: true})
}

// Changed records that the object that Edit or Create gave for key has changed.
func (tx *Tx) Changed(key []byte, event string) {
	at := place{key: key, db: tx.DB}
	e := &tx.edits[tx.editOf(at)]
	if e.created && !e.changed {
		tx.noticeNew(key)
	}
	e.changed = true
	tx.record(at, event)
}

// Amended is Changed for bookkeeping that Redis does not count as changing the key, such as a
// consumer group's. It aborts no WATCH and wakes no waiter. The event is empty if Redis has none.
func (tx *Tx) Amended(key []byte, event string) {
	tx.Changes = append(tx.Changes, Change{DB: tx.DB, Key: key, Event: event, Quiet: true})
}

// Put makes key hold it, whatever it held before. An object must be new, a clone, or from
// Edit, and must not be changed afterwards.
func (tx *Tx) Put(key []byte, it Item, event string) {
	at := tx.locate(key)
	if tx.Wanted&ClassNew != 0 {
		if e, found := tx.ks.get(at); !found || tx.lapsed(&e) {
			tx.noticeNew(key)
		}
	}
	tx.put(at, &it)
	tx.record(at, event)
}

// Insert is Put where Redis counts the key as new even if it replaces another. The command
// must go on to Announce the change.
func (tx *Tx) Insert(key []byte, it Item) {
	tx.noticeNew(key)
	tx.put(tx.locate(key), &it)
}

func (tx *Tx) put(at place, it *Item) {
	tx.endEdit(at)
	it.version = tx.ks.version
	tx.store(at, it)
}

// lapsed reports whether a key is past its TTL, though it is still stored.
func (tx *Tx) lapsed(e *entry) bool {
	it := unpack(e)
	return it.expired(tx.now)
}

// Announce adds a further event for a key that the command has just changed.
func (tx *Tx) Announce(key []byte, event string) { tx.record(place{key: key, db: tx.DB}, event) }

// Delete removes key, and reports whether it existed.
func (tx *Tx) Delete(key []byte, event string) bool {
	at := tx.locate(key)
	tx.endEdit(at)
	_, found := tx.get(at)
	if found {
		tx.remove(at, event)
	}
	return found
}

// Flush removes every key of the database, in constant time.
func (tx *Tx) Flush() {
	if stats := tx.ks.Stats(tx.DB); stats.Keys > 0 {
		tx.ks.bytes -= stats.Bytes
		tx.ks.databases[tx.DB], tx.ks.flushed[tx.DB] = nil, tx.ks.version
		tx.record(place{db: tx.DB}, EventFlush)
	} else {
		tx.notice(nil, EventFlush)
	}
}

// Swap exchanges the keys of two databases. To watchers and waiters, both have been flushed.
func (tx *Tx) Swap(a, b uint8) {
	if ks := tx.ks; a != b && ks.Stats(a).Keys+ks.Stats(b).Keys > 0 {
		ks.databases[a], ks.databases[b] = ks.databases[b], ks.databases[a]
		ks.flushed[a], ks.flushed[b] = ks.version, ks.version
		tx.record(place{db: a}, EventFlush)
		tx.record(place{db: b}, EventFlush)
	}
}

// ChangedSince reports whether key may have changed after the keyspace had version.
func (tx *Tx) ChangedSince(key []byte, version uint64) bool {
	at := tx.locate(key)
	if it, found := tx.get(at); found {
		return max(it.version, tx.ks.flushed[at.db]) > version
	}
	return max(*tx.ks.tombstone(at), tx.ks.flushed[at.db]) > version
}

// Settle ends a command: it accounts for the objects that were edited.
func (tx *Tx) Settle() {
	for len(tx.edits) > 0 {
		tx.endEdit(tx.edits[0].at)
	}
}

// Abandon ends a command that panicked. What it was editing may have changed.
func (tx *Tx) Abandon() {
	for i := range tx.edits {
		tx.edits[i].changed = true
	}
	tx.Settle()
}

func (tx *Tx) editOf(at place) int {
	return slices.IndexFunc(tx.edits, func(e edit) bool { return e.at.db == at.db && bytes.Equal(e.at.key, at.key) })
}

func (tx *Tx) endEdit(at place) {
	i := tx.editOf(at)
	if i < 0 {
		return
	}
	e := tx.edits[i]
	tx.edits = slices.Delete(tx.edits, i, i+1)
	tx.commit(&e)
}

func (tx *Tx) commit(e *edit) {
	tx.ks.account(e.at, Stats{Bytes: e.item.Object.Size() - e.size})
	switch empty := e.item.Object.Empty(); {
	case empty && e.changed:
		tx.remove(e.at, "del")
	case empty:
		tx.ks.store(e.at, nil)
	case e.changed:
		e.item.version = tx.ks.version
		tx.ks.store(e.at, &e.item)
	}
}

func (tx *Tx) remove(at place, event string) {
	tx.ks.store(at, nil)
	*tx.ks.tombstone(at) = tx.ks.version
	tx.record(at, event)
}

func (tx *Tx) record(at place, event string) {
	tx.Changes = append(tx.Changes, Change{DB: at.db, Key: at.key, Event: event, Version: tx.ks.version})
}

// expire attends to a key whose entry is due. It removes the key, or up to limit of its
// elements, and returns how many things it removed.
func (tx *Tx) expire(at place, limit int) int {
	it := tx.ks.own(at)
	if it.expired(tx.now) {
		tx.ks.expired++
		tx.remove(at, "expired")
		return 1
	}
	e := edit{at: at, item: it, size: it.Object.Size()}
	removed := it.Object.(value.Expirer).Expire(tx.now, limit)
	if e.changed = removed > 0; e.changed {
		tx.record(at, "hexpired")
		tx.commit(&e)
	} else {
		tx.ks.store(at, &it) // Only to move the entry's deadline on.
	}
	return removed
}

// ExpireDue removes the first limit keys and elements that are past their deadline.
func (tx *Tx) ExpireDue(limit int) {
	for number, db := range tx.ks.databases {
		if db == nil || db.earliest >= tx.now {
			continue
		}
		earliest := int64(table.Never)
		for slot, keys := range db.used(slots.Range{0, slots.Count - 1}) {
			// A key may turn out to have nothing due, on some replicas only. It must not count.
			for limit > 0 && keys.table.Earliest() < tx.now {
				for _, key := range keys.table.TakeDue(tx.now, limit) {
					limit -= tx.expireOrKeep(place{key: key, slot: slot, db: uint8(number)}, limit)
				}
			}
			earliest = min(earliest, keys.table.Earliest())
		}
		db.earliest = earliest
	}
}

// expireOrKeep is expire for a key from TakeDue, which must be put again if it stays.
func (tx *Tx) expireOrKeep(at place, limit int) int {
	if limit > 0 {
		return tx.expire(at, limit)
	}
	it := tx.ks.own(at)
	tx.ks.store(at, &it)
	return 0
}
