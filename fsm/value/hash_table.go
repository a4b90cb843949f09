package value

import (
	"bytes"

	"github.com/tidwall/btree"

	"github.com/flotilla-kv/flotilla/fsm/table"
)

const (
	// maxInlineValueBytes is the longest value that is stored, and copied, with its page.
	maxInlineValueBytes = 256
	hashTableOverhead   = 48 + emptyTableBytes

	// hashTimerBytes is a timer's share of its tree.
	hashTimerBytes = 28
)

type hashEntry = table.Entry[*blob]

func fieldOf(e *hashEntry) Field {
	if e.Object != nil {
		return Field{Name: e.Key, Value: e.Object.bytes, Deadline: e.Deadline}
	}
	return Field{Name: e.Key, Value: e.Value, Deadline: e.Deadline}
}

// A hashTimer stands for the fields that have one deadline and one hash: nearly always a
// single field. The hash leads to them, so a timer needs no pointer and no copy of a name.
type hashTimer struct {
	deadline int64
	hash     uint32
	fields   uint32
}

func (a hashTimer) before(b hashTimer) bool {
	return a.deadline < b.deadline || a.deadline == b.deadline && a.hash < b.hash
}

// A hashTable is the large form of a hash. Its deadlines are kept in order, so that finding
// what is due costs the same however many fields there are.
type hashTable struct {
	fields    *table.Table[*blob]
	timers    *btree.BTreeG[hashTimer] // Nil while no field has a deadline.
	seed      table.Seed
	volatile  int // The number of fields with a deadline.
	blobBytes int
}

func newHashTable(seed table.Seed) *hashTable {
	return &hashTable{fields: table.New[*blob](seed), seed: seed}
}

func (t *hashTable) size() int {
	return hashTableOverhead + t.fields.Size() + t.blobBytes + t.volatile*hashTimerBytes
}

func (t *hashTable) clone() *hashTable {
	clone := *t
	clone.fields = t.fields.Clone()
	if t.timers != nil {
		clone.timers = t.timers.Copy()
	}
	return &clone
}

func (t *hashTable) get(name []byte) (Field, bool) {
	e, found := t.fields.Get(name)
	return fieldOf(&e), found
}

func (t *hashTable) put(f Field) (added bool) {
	var old hashEntry
	if t.volatile > 0 || t.blobBytes > 0 {
		old, _ = t.fields.Get(f.Name)
	}
	e := hashEntry{Key: f.Name, Value: f.Value, Deadline: f.Deadline}
	if len(f.Value) > maxInlineValueBytes {
		e.Value, e.Object = nil, &blob{bytes.Clone(f.Value)}
	}
	t.blobBytes += e.Object.size() - old.Object.size()
	t.retime(f.Name, old.Deadline, f.Deadline)
	return t.fields.Put(e)
}

func (t *hashTable) delete(name []byte) bool {
	if t.volatile > 0 || t.blobBytes > 0 {
		old, _ := t.fields.Get(name)
		t.blobBytes -= old.Object.size()
		t.retime(name, old.Deadline, 0)
	}
	return t.fields.Delete(name)
}

func (t *hashTable) setDeadline(name []byte, deadline int64) {
	e, _ := t.fields.Get(name)
	t.retime(name, e.Deadline, deadline)
	e.Deadline = deadline
	t.fields.Put(e)
}

// retime moves a field's timer from one deadline to another, where zero is none.
func (t *hashTable) retime(name []byte, from, to int64) {
	if from == to {
		return
	}
	hash := t.seed.Hash(name)
	if to != 0 {
		t.addTimer(hashTimer{deadline: to, hash: hash, fields: 1})
	}
	if from != 0 {
		t.dropTimer(hashTimer{deadline: from, hash: hash})
	}
}

func (t *hashTable) addTimer(timer hashTimer) {
	if t.volatile++; t.timers == nil {
		t.timers = btree.NewBTreeGOptions(hashTimer.before, btree.Options{NoLocks: true})
	}
	if shared, found := t.timers.Set(timer); found {
		shared.fields++
		t.timers.Set(shared)
	}
}

func (t *hashTable) dropTimer(timer hashTimer) {
	if shared, _ := t.timers.Delete(timer); shared.fields > 1 {
		shared.fields--
		t.timers.Set(shared)
	}
	if t.volatile--; t.volatile == 0 {
		t.timers = nil
	}
}

func (t *hashTable) earliest() int64 {
	if t.timers == nil {
		return table.Never
	}
	first, _ := t.timers.Min()
	return first.deadline
}

func (t *hashTable) expire(now int64, limit int) (removed int) {
	// A hash whose fields all fall due together goes at once, like a key.
	if all := t.fields.Len(); all > 0 && all == t.volatile && all <= limit {
		if last, _ := t.timers.Max(); last.deadline < now {
			*t = *newHashTable(t.seed)
			return all
		}
	}
	for ; removed < limit && t.earliest() < now; removed++ {
		first, _ := t.timers.Min()
		var name []byte
		t.fields.Scan(first.hash, 1, func(e hashEntry) {
			if e.Deadline == first.deadline {
				name = e.Key
			}
		})
		t.delete(name)
	}
	return removed
}
