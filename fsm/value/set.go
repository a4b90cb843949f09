package value

import (
	"iter"
	"math/rand/v2"
	"slices"
	"strconv"

	"github.com/flotilla-kv/flotilla/fsm/codec"
	"github.com/flotilla-kv/flotilla/fsm/resp"
	"github.com/flotilla-kv/flotilla/fsm/table"
)

// The numbers are stored in snapshots.
type setEncoding uint8

const (
	setIntset setEncoding = iota
	setListpack
	setHashtable
)

var setEncodingNames = [...]string{"intset", "listpack", "hashtable"}

const (
	setOverhead = 48
	// emptyTableBytes is what a table and its first page take.
	emptyTableBytes = 176
)

// A Set holds distinct strings. It changes encoding when a set in Redis would, and lists an
// intset in ascending order and a listpack in order of arrival. The zero value is empty.
//
// Members that it returns are read-only, and valid until it changes.
type Set struct {
	compact  []byte // An intset or a Pack.
	large    *table.Table[table.None]
	packed   uint32 // The number of members in the Pack.
	encoding setEncoding
}

// NewSet returns an empty set.
func NewSet() *Set { return &Set{} }

// SetOf returns a set of distinct members, in the smallest encoding that holds them.
func SetOf(members [][]byte, cfg *Config) *Set {
	s := &Set{}
	if len(members) > cfg.SetMaxIntsetEntries || slices.ContainsFunc(members, func(m []byte) bool { return !isInteger(m) }) {
		s.encoding = setListpack
	}
	s.Reserve(members, cfg)
	for _, member := range members {
		s.Add(member, cfg)
	}
	return s
}

func isInteger(b []byte) bool {
	_, ok := resp.ParseInt(b)
	return ok
}

func (s *Set) Type() Type       { return TypeSet }
func (s *Set) Encoding() string { return setEncodingNames[s.encoding] }
func (s *Set) Empty() bool      { return s.Len() == 0 }

func (s *Set) Size() int {
	if s.large != nil {
		return setOverhead + emptyTableBytes + s.large.Size()
	}
	return setOverhead + len(s.compact)
}

func (s *Set) Clone() Value {
	clone := &Set{compact: slices.Clone(s.compact), packed: s.packed, encoding: s.encoding}
	if s.large != nil {
		clone.large = s.large.Clone()
	}
	return clone
}

// Compact reports whether the set is an intset or a listpack.
func (s *Set) Compact() bool { return s.large == nil }

// Len returns the number of members. A nil set has none.
func (s *Set) Len() int {
	switch {
	case s == nil:
		return 0
	case s.encoding == setIntset:
		return intset(s.compact).len()
	case s.encoding == setListpack:
		return int(s.packed)
	default:
		return s.large.Len()
	}
}

// Has reports whether member is in the set, which may be nil.
func (s *Set) Has(member []byte) (found bool) {
	switch {
	case s == nil:
	case s.encoding == setIntset:
		if n, ok := resp.ParseInt(member); ok {
			_, found = intset(s.compact).find(n)
		}
	case s.encoding == setListpack:
		found = Pack(s.compact).Find(member, 1) >= 0
	default:
		_, found = s.large.Get(member)
	}
	return found
}

// Reserve picks the encoding for a set that is about to be given members. Like Redis, it
// goes by their number even if some are repeats or already present.
func (s *Set) Reserve(members [][]byte, cfg *Config) {
	if s.Empty() && s.encoding == setIntset && len(members) > 0 &&
		(len(members) > cfg.SetMaxIntsetEntries || !isInteger(members[0])) {
		*s = Set{encoding: setListpack}
	}
	if s.encoding == setIntset && len(members) > cfg.SetMaxIntsetEntries ||
		s.encoding == setListpack && len(members) > cfg.SetMaxListpackEntries {
		s.toHashtable(cfg)
	}
}

// Add puts a copy of member in the set, and reports whether it is new.
func (s *Set) Add(member []byte, cfg *Config) (added bool) {
	if s.encoding == setIntset {
		if n, ok := resp.ParseInt(member); ok {
			added = (*intset)(&s.compact).add(n)
			if added && s.Len() > cfg.SetMaxIntsetEntries {
				s.toHashtable(cfg)
			}
			return added
		}
		if !s.Repack(cfg) {
			s.toHashtable(cfg)
		}
	}
	if s.encoding == setListpack {
		if s.Has(member) {
			return false
		}
		if s.Len() < cfg.SetMaxListpackEntries && len(member) <= cfg.SetMaxListpackValue && !overfills(s.compact, len(member)) {
			(*Pack)(&s.compact).Append(member)
			s.packed++
			return true
		}
		s.toHashtable(cfg)
	}
	return s.large.Put(table.Entry[table.None]{Key: member})
}

// Remove takes member out, and reports whether it was there.
func (s *Set) Remove(member []byte) bool {
	switch s.encoding {
	case setIntset:
		n, ok := resp.ParseInt(member)
		return ok && (*intset)(&s.compact).remove(n)
	case setListpack:
		offset := Pack(s.compact).Find(member, 1)
		if offset >= 0 {
			(*Pack)(&s.compact).Delete(offset, 1)
			s.packed--
		}
		return offset >= 0
	default:
		return s.large.Delete(member)
	}
}

// Repack makes the set a listpack if its members fit one, and reports whether they do.
func (s *Set) Repack(cfg *Config) bool {
	if s.Len() > cfg.SetMaxListpackEntries {
		return false
	}
	members := slices.Collect(s.All())
	if slices.ContainsFunc(members, func(m []byte) bool { return len(m) > cfg.SetMaxListpackValue }) {
		return false
	}
	var pack Pack
	if pack.Append(members...); overfills(pack, 0) {
		return false
	}
	*s = Set{compact: pack, packed: uint32(len(members)), encoding: setListpack}
	return true
}

func (s *Set) toHashtable(cfg *Config) {
	large := table.New[table.None](cfg.Seed)
	for member := range s.All() {
		large.Put(table.Entry[table.None]{Key: member})
	}
	*s = Set{large: large, encoding: setHashtable}
}

// All yields the members of the set, which may be nil and must not change meanwhile.
func (s *Set) All() iter.Seq[[]byte] { return s.each }

func (s *Set) each(yield func([]byte) bool) {
	switch {
	case s == nil:
	case s.encoding == setIntset:
		const digitsPerByte = 3
		ints := intset(s.compact)
		digits := make([]byte, 0, digitsPerByte*len(ints))
		for i := range ints.len() {
			digits = strconv.AppendInt(digits[len(digits):], ints.at(i), 10)
			if !yield(slices.Clip(digits)) {
				return
			}
		}
	case s.encoding == setListpack:
		Pack(s.compact).All()(yield)
	default:
		for e := range s.large.All() {
			if !yield(e.Key) {
				return
			}
		}
	}
}

// Random returns a member of a set that is not empty.
func (s *Set) Random(rng *rand.Rand) []byte {
	switch s.encoding {
	case setIntset:
		return strconv.AppendInt(nil, intset(s.compact).at(rng.IntN(s.Len())), 10)
	case setListpack:
		pack := Pack(s.compact)
		member, _ := pack.Next(pack.Skip(0, rng.IntN(s.Len())))
		return member
	default:
		return s.large.Random(rng).Key
	}
}

// Scan visits about count members from cursor on, or all of a compact set, and returns the
// cursor to continue from. Zero starts a scan and ends one.
func (s *Set) Scan(cursor uint64, count int, visit func(member []byte)) (next uint64) {
	if s.large != nil {
		return uint64(s.large.Scan(uint32(cursor), count, func(e table.Entry[table.None]) { visit(e.Key) }))
	}
	for member := range s.All() {
		visit(member)
	}
	return 0
}

// Encode writes the encoding, then either the compact form as it is or each member.
func (s *Set) Encode(e *Encoder) {
	e.Len(int(s.encoding))
	if s.large == nil {
		e.Bytes(s.compact)
		return
	}
	for member := range s.All() {
		e.Boundary()
		e.Bytes(member)
	}
}

func (s *Set) Decode(r *codec.Reader, first bool, cfg *Config) {
	if first {
		if encoding := setEncoding(r.Below(len(setEncodingNames))); encoding == setHashtable {
			s.toHashtable(cfg)
		} else {
			s.decodeCompact(r, encoding)
		}
	}
	for s.large != nil && r.More() {
		s.Add(r.Bytes(), cfg)
	}
	if r.More() {
		r.Fail()
	}
}

func (s *Set) decodeCompact(r *codec.Reader, encoding setEncoding) {
	compact, packed, ok := r.Bytes(), 0, false
	if encoding == setIntset {
		ok = intset(compact).valid()
	} else {
		packed, ok = Pack(compact).Validate()
	}
	if !ok {
		r.Fail()
		return
	}
	*s = Set{compact: slices.Clone(compact), packed: uint32(packed), encoding: encoding}
}
