package keyspace

import (
	"github.com/flotilla-kv/flotilla/fsm/codec"
	"github.com/flotilla-kv/flotilla/fsm/resp"
	"github.com/flotilla-kv/flotilla/fsm/table"
	"github.com/flotilla-kv/flotilla/fsm/value"
)

const (
	// maxPackedBytes is the longest string that is stored beside its key.
	maxPackedBytes = 256
	// maxEmbstrBytes is the longest string that Redis calls embstr.
	maxEmbstrBytes = 44
	// objectOverhead is what a table spends on holding an object.
	objectOverhead = 24
)

// An Item is what a key holds: a packed string, or an object.
type Item struct {
	Packed   []byte      // The string, if Object is nil. Read-only, and valid until the key is next written.
	Object   value.Value // Nil for a packed string.
	ExpireAt int64       // In Unix milliseconds, or zero. The key is gone once the time is past this.
	Textual  bool        // A packed string that is not to be called int, even if it reads as one.
	Raw      bool        // A packed string that is to be called raw, however short.

	version uint64 // The request that last changed the key.
}

// StringItem returns an item holding b, in the form that suits its length.
func StringItem(b []byte, expireAt int64) Item {
	if len(b) > maxPackedBytes {
		return Item{Object: value.NewString(b), ExpireAt: expireAt}
	}
	return Item{Packed: b, ExpireAt: expireAt}
}

// RawItem returns an item holding s, which is packed if it is short but is still called raw.
func RawItem(s *value.String, expireAt int64) Item {
	if s.Len() > maxPackedBytes {
		return Item{Object: s, ExpireAt: expireAt}
	}
	return Item{Packed: s.Bytes(), ExpireAt: expireAt, Raw: true}
}

// Type returns the type of the item's value.
func (it *Item) Type() value.Type {
	if it.Object == nil {
		return value.TypeString
	}
	return it.Object.Type()
}

// Encoding returns the name that OBJECT ENCODING gives.
func (it *Item) Encoding() string {
	if it.Object != nil {
		return it.Object.Encoding()
	}
	if _, isInt := resp.ParseInt(it.Packed); isInt && !it.Textual && !it.Raw {
		return "int"
	}
	if len(it.Packed) <= maxEmbstrBytes && !it.Raw {
		return "embstr"
	}
	return "raw"
}

// Size estimates the bytes that the item takes when it is stored under key.
func (it *Item) Size(key []byte) int {
	e := it.pack(key, &codec.Writer{})
	return table.EntrySize(&e) + it.objectSize()
}

func (it *Item) objectSize() int {
	if it.Object == nil {
		return 0
	}
	return objectOverhead + it.Object.Size()
}

type entry = table.Entry[value.Value]

// An item's entry has the value
//
//	uvarint(version<<2 | flags)  [varint(ExpireAt)]  Packed
//
// and its deadline is when the key next needs attention. That is ExpireAt, unless the
// object is an Expirer: then it may be an element's, and ExpireAt is stored in the value.
const (
	flagTextual = 1 << iota
	flagRaw
	flagExpirer
	flagBits = iota
)

// pack returns the item as an entry whose value is in scratch.
func (it *Item) pack(key []byte, scratch *codec.Writer) entry {
	e := entry{Key: key, Deadline: it.ExpireAt, Object: it.Object}
	head := it.version << flagBits
	if it.Textual {
		head |= flagTextual
	}
	if it.Raw {
		head |= flagRaw
	}
	scratch.Buf = scratch.Buf[:0]
	if expirer, ok := it.Object.(value.Expirer); ok {
		// Always a deadline, even Never, so that the entry's size does not depend on a bound.
		if earliest := expirer.Earliest(); e.Deadline == 0 || earliest < e.Deadline {
			e.Deadline = earliest
		}
		scratch.Uint(head | flagExpirer)
		scratch.Int(it.ExpireAt)
	} else {
		scratch.Uint(head)
	}
	scratch.Buf = append(scratch.Buf, it.Packed...)
	e.Value = scratch.Buf
	return e
}

func unpack(e *entry) Item {
	r := codec.NewReader(e.Value)
	head := r.Uint()
	it := Item{Object: e.Object, ExpireAt: e.Deadline, Textual: head&flagTextual != 0, Raw: head&flagRaw != 0, version: head >> flagBits}
	if head&flagExpirer != 0 {
		it.ExpireAt = r.Int()
	}
	it.Packed = r.Rest()
	return it
}

func (it *Item) expired(now int64) bool { return it.ExpireAt != 0 && it.ExpireAt < now }
