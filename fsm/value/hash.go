package value

import (
	"iter"
	"math/rand/v2"
	"slices"

	"github.com/flotilla-kv/flotilla/fsm/codec"
	"github.com/flotilla-kv/flotilla/fsm/table"
)

// MaxFieldDeadline is the latest deadline that a field can have, as in Redis.
const MaxFieldDeadline = 1<<46 - 1

// The numbers are stored in snapshots.
const (
	hashListpack = iota
	hashListpackEx
	hashHashtable
)

var hashEncodingNames = [...]string{"listpack", "listpackex", "hashtable"}

const hashOverhead = 48

// A Field is one entry of a hash. The slices of a field that a hash returns are read-only,
// and valid until the hash changes.
type Field struct {
	Name, Value []byte
	Deadline    int64 // In Unix milliseconds, or zero. The field is due once the time is past this.
}

// A Hash maps names to values, each of which may have a deadline. It changes encoding when a
// hash in Redis would, and lists a compact one in Redis's order. The zero value is empty.
type Hash struct {
	small hashPack   // Unused once there is a table.
	large *hashTable // Nil while the hash is compact.
}

// NewHash returns an empty hash.
func NewHash() *Hash { return &Hash{} }

func (h *Hash) Type() Type       { return TypeHash }
func (h *Hash) Encoding() string { return hashEncodingNames[h.encoding()] }
func (h *Hash) Empty() bool      { return h.Len() == 0 }

func (h *Hash) encoding() int {
	switch {
	case h.large != nil:
		return hashHashtable
	case h.small.timed:
		return hashListpackEx
	default:
		return hashListpack
	}
}

func (h *Hash) Size() int {
	if h.large != nil {
		return hashOverhead + h.large.size()
	}
	return hashOverhead + len(h.small.pack)
}

func (h *Hash) Clone() Value {
	if h.large != nil {
		return &Hash{large: h.large.clone()}
	}
	clone := *h
	clone.small.pack = h.small.pack.Clone()
	return &clone
}

// Compact reports whether the hash is a listpack, with or without deadlines.
func (h *Hash) Compact() bool { return h.large == nil }

// Len returns the number of fields. A nil hash has none.
func (h *Hash) Len() int {
	switch {
	case h == nil:
		return 0
	case h.large != nil:
		return h.large.fields.Len()
	default:
		return int(h.small.count)
	}
}

// Get returns the named field of the hash, which may be nil.
func (h *Hash) Get(name []byte) (Field, bool) {
	switch {
	case h == nil:
		return Field{}, false
	case h.large != nil:
		return h.large.get(name)
	default:
		return h.small.get(name)
	}
}

// Reserve picks the encoding for a hash that is about to be given so many fields. Like
// Redis, it goes by their number even if some are repeats or already present.
func (h *Hash) Reserve(fields int, cfg *Config) {
	if h.large != nil || fields <= cfg.HashMaxListpackEntries {
		return
	}
	h.toHashtable(cfg)
}

func (h *Hash) toHashtable(cfg *Config) {
	large := newHashTable(cfg.Seed)
	for f := range h.All() {
		large.put(f)
	}
	*h = Hash{large: large}
}

// Put adds or replaces a field, deadline included, and reports whether it is new. It copies
// the field's slices, which must not have come from this hash.
func (h *Hash) Put(f Field, cfg *Config) (added bool) {
	if h.large == nil && (max(len(f.Name), len(f.Value)) > cfg.HashMaxListpackValue || overfills(h.small.pack, len(f.Name)+len(f.Value))) {
		h.toHashtable(cfg)
	}
	if h.large != nil {
		return h.large.put(f)
	}
	if f.Deadline != 0 {
		h.AllowDeadlines()
	}
	added = h.small.put(f)
	h.Reserve(h.Len(), cfg)
	return added
}

// Delete removes a field, and reports whether it was there.
func (h *Hash) Delete(name []byte) bool {
	if h.large != nil {
		return h.large.delete(name)
	}
	return h.small.delete(name)
}

// AllowDeadlines turns a listpack into a listpackex, and reports whether it was one.
func (h *Hash) AllowDeadlines() (converted bool) {
	if converted = h.encoding() == hashListpack; converted {
		h.small.addDeadlines()
	}
	return converted
}

// SetDeadline changes the deadline of a field that exists. Zero takes it away.
func (h *Hash) SetDeadline(name []byte, deadline int64) {
	if h.large != nil {
		h.large.setDeadline(name, deadline)
		return
	}
	h.AllowDeadlines()
	h.small.setDeadline(name, deadline)
}

// Earliest returns exactly the first deadline of any field, or table.Never.
func (h *Hash) Earliest() int64 {
	switch {
	case h.large != nil:
		return h.large.earliest()
	case h.small.timed && h.small.count > 0:
		if f, _ := h.small.at(0); f.Deadline != 0 {
			return f.Deadline
		}
	}
	return table.Never
}

// Expire removes the fields with the earliest deadlines first.
func (h *Hash) Expire(now int64, limit int) int {
	if h.large != nil {
		return h.large.expire(now, limit)
	}
	return h.small.expire(now, limit)
}

// All yields the fields of the hash, which may be nil and must not change meanwhile.
func (h *Hash) All() iter.Seq[Field] { return h.each }

func (h *Hash) each(yield func(Field) bool) {
	switch {
	case h == nil:
	case h.large != nil:
		for e := range h.large.fields.All() {
			if !yield(fieldOf(&e)) {
				return
			}
		}
	default:
		h.small.each(yield)
	}
}

// Random returns a field of a hash that is not empty.
func (h *Hash) Random(rng *rand.Rand) Field {
	if h.large != nil {
		e := h.large.fields.Random(rng)
		return fieldOf(&e)
	}
	return h.small.nth(rng.IntN(h.Len()))
}

// Scan visits about count fields from cursor on, or all of a compact hash, and returns the
// cursor to continue from. Zero starts a scan and ends one.
func (h *Hash) Scan(cursor uint64, count int, visit func(Field)) (next uint64) {
	if h.large != nil {
		return uint64(h.large.fields.Scan(uint32(cursor), count, func(e hashEntry) { visit(fieldOf(&e)) }))
	}
	for f := range h.All() {
		visit(f)
	}
	return 0
}

// Encode writes the encoding, then either the pack as it is or each name, value and deadline.
func (h *Hash) Encode(e *Encoder) {
	e.Len(h.encoding())
	if h.large == nil {
		e.Bytes(h.small.pack)
		return
	}
	for f := range h.All() {
		e.Boundary()
		e.Bytes(f.Name)
		e.Bytes(f.Value)
		e.Uint(uint64(f.Deadline))
	}
}

func (h *Hash) Decode(r *codec.Reader, first bool, cfg *Config) {
	if first {
		if encoding := r.Below(len(hashEncodingNames)); encoding == hashHashtable {
			h.toHashtable(cfg)
		} else if !h.small.load(slices.Clone(r.Bytes()), encoding == hashListpackEx) {
			r.Fail()
		}
	}
	for h.large != nil && r.More() {
		h.large.put(Field{Name: r.Bytes(), Value: r.Bytes(), Deadline: int64(r.Below(MaxFieldDeadline + 1))})
	}
	if r.More() {
		r.Fail()
	}
}
