package keyspace

import (
	"math"
	"math/rand/v2"
	"sync/atomic"

	"github.com/flotilla-kv/flotilla/slots"
)

// Each replica keeps its own record of how keys are used, in their tables' marks. Reads update it
// under a shared lock. It is not replicated or saved, so no change of state may depend on it.
//
//	by recency:    the time of the last use, in ticks
//	by frequency:  Redis's logarithmic counter (8 bits), the time of the last use in seconds (24 bits)
//
// Times wrap around, so an idle time stops making sense after four years, or by frequency after
// three months. A mark of zero stands for a key that has not been used since it came to this replica.
const (
	tickMillis   = 64
	counterShift = 24
	firstCount   = 5 // A new key's counter, which gives it time to earn more.
)

// A Rule says which keys are evicted first.
type Rule uint8

// The rules.
const (
	NoEviction Rule = iota
	LeastRecent
	LeastFrequent
	Random
	SoonestToExpire
)

// A Policy is a value of maxmemory-policy.
type Policy struct {
	Rule     Rule
	Volatile bool // Only keys with a TTL are evicted.
}

// Eviction holds the settings of eviction.
type Eviction struct {
	Policy
	Samples      int // Keys that are looked at for each one evicted.
	LogFactor    int // The higher, the more uses it takes to raise a counter.
	DecayMinutes int // A counter loses one for each such time without a use. Zero is never.
}

type usage struct {
	Eviction
	since int64 // When the record began.
}

// Track sets how uses are recorded from now on. It needs the keyspace to itself.
func (ks *Keyspace) Track(e Eviction, now int64) {
	old := ks.usage.Rule
	if (old == NoEviction) != (e.Rule == NoEviction) || (old == LeastFrequent) != (e.Rule == LeastFrequent) {
		ks.usage.since = now
		if old != NoEviction {
			ks.eachSlot(slots.Ranges{{0, slots.Count - 1}}, func(_ place, keys *slotKeys) { keys.table.DropMarks() })
		}
	}
	ks.usage.Eviction = e
}

// Tracking returns what Track was last given.
func (ks *Keyspace) Tracking() Eviction { return ks.usage.Eviction }

// Usage is what is known of a key's uses.
type Usage struct {
	Last  int64 // In Unix milliseconds.
	Count int   // The logarithmic counter, if the rule is LeastFrequent.
}

func (u *usage) encode(use Usage) uint32 {
	if u.Rule == LeastFrequent {
		return max(1, uint32(use.Count)<<counterShift|uint32(use.Last/1000)%(1<<counterShift))
	}
	return max(1, uint32(use.Last/tickMillis))
}

// decode reads the mark of one of a slot's keys. The counter has decayed up to now.
func (u *usage) decode(mark uint32, keys *slotKeys, now int64) (use Usage) {
	switch {
	case mark == 0:
		use = Usage{Last: max(u.since, keys.arrived), Count: firstCount}
	case u.Rule == LeastFrequent:
		const spare = 32 - counterShift
		idle := int32((uint32(now/1000)-mark)<<spare) >> spare
		use = Usage{Last: (now/1000 - int64(idle)) * 1000, Count: int(mark >> counterShift)}
	default:
		return Usage{Last: (now/tickMillis - int64(int32(uint32(now/tickMillis)-mark))) * tickMillis}
	}
	if u.DecayMinutes > 0 && use.Last < now {
		use.Count = max(0, use.Count-int((now-use.Last)/60_000/int64(u.DecayMinutes)))
	}
	return use
}

// note records a use. Of two at the same moment one may be lost, which statistics can bear.
func (u *usage) note(mark *uint32, keys *slotKeys, now int64, seed uint64) {
	if mark == nil {
		return
	}
	old, use := atomic.LoadUint32(mark), Usage{Last: now}
	if u.Rule == LeastFrequent {
		use.Count = u.decode(old, keys, now).Count
		odds := uint64(max(0, use.Count-firstCount))*uint64(u.LogFactor) + 1
		if use.Count < math.MaxUint8 && scramble(seed)%odds == 0 {
			use.Count++
		}
	}
	if updated := u.encode(use); updated != old { // A hot key's cache line then stays shared.
		atomic.StoreUint32(mark, updated)
	}
}

// scramble makes consecutive seeds look unrelated.
func scramble(seed uint64) uint64 {
	return rand.NewPCG(seed, seed*0x9e3779b97f4a7c15).Uint64()
}

// Rule returns the rule that uses are recorded for. Under NoEviction none are.
func (tx *Tx) Rule() Rule { return tx.ks.usage.Rule }

// Touch records a use of key, if it exists. The rule must not be NoEviction.
func (tx *Tx) Touch(key []byte, seed uint64) {
	if keys := tx.ks.slotKeys(tx.DB, slots.Of(key)); keys != nil {
		tx.ks.usage.note(keys.table.Mark(key), keys, tx.now, seed)
	}
}

// A Use names a key in few bytes, for a replica to tell another that it was used.
type Use struct {
	Hash uint32
	Slot uint16
	DB   uint8
}

// Touch records a use that another replica has served. It may run beside reads.
func (ks *Keyspace) Touch(use Use, now int64, seed uint64) {
	if keys := ks.slotKeys(use.DB, use.Slot); keys != nil && ks.usage.Rule != NoEviction {
		ks.usage.note(keys.table.MarkByHash(use.Hash), keys, now, seed)
	}
}

// Idle returns the milliseconds since a key that exists was last used, and its counter.
func (tx *Tx) Idle(key []byte) (millis int64, count int) {
	use := tx.ks.usageOf(tx.locate(key), tx.now)
	return max(0, tx.now-use.Last), use.Count
}

func (ks *Keyspace) usageOf(at place, now int64) Usage {
	keys := ks.slotKeys(at.db, at.slot)
	return ks.usage.decode(atomic.LoadUint32(keys.table.Mark(at.key)), keys, now)
}

// Backdate gives a key that exists a past: an idle time and a counter, each unless it is negative.
// The one that the rule has no use for is ignored.
func (tx *Tx) Backdate(key []byte, idleSeconds, count int64) {
	const maxIdleSeconds = math.MaxInt32 / 1000 * tickMillis * 3 / 4
	use := Usage{Last: tx.now, Count: firstCount}
	if tx.Rule() != LeastFrequent {
		use.Last -= min(max(0, idleSeconds), maxIdleSeconds) * 1000
	} else if count >= 0 {
		use.Count = int(count)
	}
	tx.setUsage(tx.locate(key), use)
}

func (tx *Tx) setUsage(at place, use Usage) {
	if ks := tx.ks; ks.usage.Rule != NoEviction {
		atomic.StoreUint32(ks.slotKeys(at.db, at.slot).table.Mark(at.key), ks.usage.encode(use))
	}
}

// store writes an item, and starts its record if the key is new.
func (tx *Tx) store(at place, it *Item) {
	before := tx.ks.Stats(at.db).Keys
	if tx.ks.store(at, it); tx.ks.Stats(at.db).Keys > before {
		tx.setUsage(at, Usage{Last: tx.now, Count: firstCount})
	}
}

// Arrived says that the keys of some slots have just come from another shard. Their past is not
// known, and they would otherwise be the first to be evicted.
func (ks *Keyspace) Arrived(ranges slots.Ranges, now int64) {
	ks.eachSlot(ranges, func(_ place, keys *slotKeys) { keys.arrived = now })
}
