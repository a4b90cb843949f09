package vm

import (
	"math"
	"slices"
)

// maxScanned is the most entries that a table searches one by one, without an index.
const maxScanned = 8

// A Table is a Lua table. It is traversed in an order that depends only on what was done to
// it: the array, then the other keys as they were added.
type Table struct {
	Meta *Table

	array     []Value // The values of the keys from 1 up. It may hold nils.
	entries   []entry // The other keys. None is live that would extend the array.
	index     *index
	arrayRoom int32 // How many values, and how many entries, have been paid for.
	entryRoom int32
	readOnly  bool
}

// An entry whose value is nil keeps its place, so that a traversal can go on from it.
type entry struct{ key, value Value }

type index struct {
	strings map[string]int32
	others  map[Value]int32
}

// NewTable returns a table with room for the given numbers of array items and other keys.
func (t *Thread) NewTable(items, keys int) *Table {
	t.Alloc(tableBytes + items*valueBytes + keys*entryBytes)
	return &Table{
		array: make([]Value, 0, items), arrayRoom: int32(items),
		entries: make([]entry, 0, keys), entryRoom: int32(keys),
	}
}

// Freeze makes the table read-only, after which machines may share it.
func (t *Table) Freeze() *Table {
	t.readOnly = true
	return t
}

// Append adds v, which may be nil, to the array of a table that has no other numeric keys.
func (t *Thread) Append(table *Table, v Value) {
	if n := len(table.array); n == int(table.arrayRoom) {
		room := max(4, 2*n)
		t.Alloc(room * valueBytes)
		table.array, table.arrayRoom = slices.Grow(table.array, room-n), int32(room)
	}
	table.array = append(table.array, v)
}

// slot returns the place in the array of the key f, or nil.
func (t *Table) slot(f float64) *Value {
	if f >= 1 && f <= float64(len(t.array)) {
		if i := int(f); float64(i) == f {
			return &t.array[i-1]
		}
	}
	return nil
}

func (t *Table) findString(s string) int {
	if t.index != nil {
		return int(t.index.strings[s]) - 1
	}
	word := String(s).word
	for i := range t.entries {
		if key := t.entries[i].key; key.word == word && key.IsString() && key.Str() == s {
			return i
		}
	}
	return -1
}

// find returns the position of key among the entries, or -1.
func (t *Thread) find(table *Table, key Value) int {
	if len(table.entries) == 0 {
		return -1
	}
	if table.index != nil {
		t.Charge(lookupSteps(len(table.entries)))
	}
	if key.IsString() {
		t.Charge(len(key.Str()))
		return table.findString(key.Str())
	}
	key = canonical(key)
	if table.index != nil {
		return int(table.index.others[key]) - 1
	}
	return slices.IndexFunc(table.entries, func(e entry) bool { return e.key == key })
}

// canonical makes the two zeros one key.
func canonical(key Value) Value {
	if key.IsNumber() && key.Float() == 0 {
		return Number(0)
	}
	return key
}

// Field returns the value of a short key, ignoring the metatable. A nil table has no fields.
func (t *Table) Field(name string) Value {
	if t != nil {
		if i := t.findString(name); i >= 0 {
			return t.entries[i].value
		}
	}
	return Nil
}

// Rebind changes an existing field even of a read-only table, which must not be shared.
func (t *Table) Rebind(name string, v Value) { t.entries[t.findString(name)].value = v }

// RawGet returns table[key], ignoring the metatable.
func (t *Thread) RawGet(table *Table, key Value) Value {
	if key.IsNumber() {
		if slot := table.slot(key.Float()); slot != nil {
			return *slot
		}
	}
	if i := t.find(table, key); i >= 0 {
		return table.entries[i].value
	}
	return Nil
}

// CheckWritable raises an error if the table is read-only.
func (t *Thread) CheckWritable(table *Table) {
	if table.readOnly {
		t.fail("Attempt to modify a readonly table")
	}
}

// SetField sets table[name], ignoring the metatable.
func (t *Thread) SetField(table *Table, name string, v Value) { t.RawSet(table, String(name), v) }

// RawSet sets table[key], ignoring the metatable.
func (t *Thread) RawSet(table *Table, key, v Value) {
	t.CheckWritable(table)
	switch {
	case key.IsNumber():
		f := key.Float()
		if slot := table.slot(f); slot != nil {
			*slot = v
			return
		}
		if f == float64(len(table.array)+1) && !v.IsNil() {
			t.extend(table, v)
			return
		}
		if math.IsNaN(f) {
			t.fail("table index is NaN")
		}
	case key.IsNil():
		t.fail("table index is nil")
	}
	if i := t.find(table, key); i >= 0 {
		table.entries[i].value = v
	} else if !v.IsNil() {
		t.addEntry(table, entry{canonical(key), v})
	}
}

// extend appends v to the array, and moves there the entries that now follow on.
func (t *Thread) extend(table *Table, v Value) {
	for {
		t.Append(table, v)
		i := t.find(table, Int(len(table.array)+1))
		if i < 0 || table.entries[i].value.IsNil() {
			return
		}
		v, table.entries[i].value = table.entries[i].value, Nil
	}
}

func (t *Thread) addEntry(table *Table, e entry) {
	if len(table.entries) == int(table.entryRoom) {
		t.repack(table)
	}
	table.entries = append(table.entries, e)
	if table.index != nil {
		t.indexEntry(table, len(table.entries)-1)
	} else if len(table.entries) > maxScanned {
		t.buildIndex(table)
	}
}

// repack drops the dead entries, and leaves room for as many again as are left.
func (t *Thread) repack(table *Table) {
	before := len(table.entries)
	t.Charge(before * NodeSteps)
	table.entries = slices.DeleteFunc(table.entries, func(e entry) bool { return e.value.IsNil() })
	live := len(table.entries)
	if room := max(4, 2*live); room > int(table.entryRoom) {
		t.Alloc(room * entryBytes)
		table.entries, table.entryRoom = slices.Grow(table.entries, room-live), int32(room)
	}
	if live < before {
		if table.index = nil; live > maxScanned {
			t.buildIndex(table)
		}
	}
}

func (t *Thread) buildIndex(table *Table) {
	table.index = &index{strings: map[string]int32{}, others: map[Value]int32{}}
	for i := range table.entries {
		t.indexEntry(table, i)
	}
}

func (t *Thread) indexEntry(table *Table, i int) {
	key := table.entries[i].key
	t.Alloc(indexedBytes)
	t.Charge(len(key.Str()))
	if key.IsString() {
		table.index.strings[key.Str()] = int32(i + 1)
	} else {
		table.index.others[key] = int32(i + 1)
	}
}

// Len returns a border of the table, as the operator # does.
func (t *Table) Len() int {
	low, high := 0, len(t.array)
	if high == 0 || !t.array[high-1].IsNil() {
		return high
	}
	for high-low > 1 {
		if middle := (low + high) / 2; t.array[middle-1].IsNil() {
			high = middle
		} else {
			low = middle
		}
	}
	return low
}

// scan returns the first key and value at or after a position, and the position that follows.
// A traversal starts at zero, and ends with a nil key.
func (t *Thread) scan(table *Table, at int) (key, value Value, next int) {
	for ; at < len(table.array); at++ {
		t.Charge(NodeSteps)
		if v := table.array[at]; !v.IsNil() {
			return Int(at + 1), v, at + 1
		}
	}
	for ; at-len(table.array) < len(table.entries); at++ {
		t.Charge(NodeSteps)
		if e := table.entries[at-len(table.array)]; !e.value.IsNil() {
			return e.key, e.value, at + 1
		}
	}
	return Nil, Nil, at
}

// All yields the table's keys and values.
func (t *Thread) All(table *Table) func(yield func(key, value Value) bool) {
	return func(yield func(key, value Value) bool) {
		key, value, at := t.scan(table, 0)
		for !key.IsNil() && yield(key, value) {
			key, value, at = t.scan(table, at)
		}
	}
}

// Next returns the key that follows another, and its value, as Lua's next does.
func (t *Thread) Next(table *Table, after Value) (key, value Value) {
	at := 0
	if after.IsNumber() && table.slot(after.Float()) != nil {
		at = int(after.Float())
	} else if !after.IsNil() {
		i := t.find(table, after)
		if i < 0 {
			t.fail("invalid key to 'next'")
		}
		at = len(table.array) + i + 1
	}
	key, value, _ = t.scan(table, at)
	return key, value
}

// CloseGap removes the item at, moves those up to last down by one, and leaves nil at last,
// which must be at most Len.
func (t *Table) CloseGap(at, last int) {
	copy(t.array[at-1:], t.array[at:last])
	t.array[last-1] = Nil
}
