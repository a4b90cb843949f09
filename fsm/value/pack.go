package value

import (
	"bytes"
	"encoding/binary"
	"iter"
	"math/bits"
	"slices"

	"github.com/flotilla-kv/flotilla/fsm/resp"
)

// A Pack is a sequence of strings in one allocation. Each element is laid out as
//
//	length (uvarint) | bytes | length (uvarint, back to front)
//
// so it costs two bytes more than its content, if that is below 128 bytes, and equal
// sequences are equal packs. The zero value is empty.
//
// An element is addressed by its offset: the first is at 0, and len(p) is the end.
// Returned elements are read-only slices of the pack, valid until it changes. Changes are
// made in place, so elements that are passed in must not be slices of the same pack.
type Pack []byte

// Next returns the element at offset, which is before the end, and the offset after it.
func (p Pack) Next(offset int) (elem []byte, next int) {
	length, width := int(p[offset]), 1
	if length >= 0x80 {
		long, n := binary.Uvarint(p[offset:])
		length, width = int(long), n
	}
	end := offset + width + length
	return p[offset+width : end : end], end + width
}

// Prev returns the element that ends at offset, which is above 0, and its own offset.
func (p Pack) Prev(offset int) (elem []byte, prev int) {
	length, width := int(p[offset-1]&0x7f), 1
	for ; p[offset-width] >= 0x80; width++ {
		length |= int(p[offset-width-1]&0x7f) << (7 * width)
	}
	end := offset - width
	return p[end-length : end : end], end - length - width
}

// Skip returns the offset n elements after offset, or before it if n is negative.
// There must be that many.
func (p Pack) Skip(offset, n int) int {
	for ; n > 0; n-- {
		_, offset = p.Next(offset)
	}
	for ; n < 0; n++ {
		_, offset = p.Prev(offset)
	}
	return offset
}

// All yields the elements in order.
func (p Pack) All() iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for offset := 0; offset < len(p); {
			var elem []byte
			if elem, offset = p.Next(offset); !yield(elem) {
				return
			}
		}
	}
}

// Find returns the offset of the first element that equals elem, or -1. It compares the
// first element and every stride-th after it: a stride of 2 finds the fields among pairs.
func (p Pack) Find(elem []byte, stride int) int {
	last := len(elem) - 1
	for offset, skip := 0, 0; offset < len(p); skip-- {
		length := int(p[offset])
		next := offset + length + 2
		if length >= 0x80 {
			_, next = p.Next(offset)
		}
		if skip == 0 {
			skip = stride
			// Names tend to share a prefix, so their last byte tells most of them apart.
			if length >= 0x80 || length == len(elem) && (length == 0 || p[next-2] == elem[last]) {
				if candidate, _ := p.Next(offset); bytes.Equal(candidate, elem) {
					return offset
				}
			}
		}
		offset = next
	}
	return -1
}

// Append adds elems at the end.
func (p *Pack) Append(elems ...[]byte) { p.Splice(len(*p), len(*p), elems...) }

// Insert adds elems before the element at offset, or at the end.
func (p *Pack) Insert(offset int, elems ...[]byte) { p.Splice(offset, offset, elems...) }

// Replace overwrites the element at offset.
func (p *Pack) Replace(offset int, elem []byte) { p.Splice(offset, p.Skip(offset, 1), elem) }

// Delete removes n elements, from the one at offset on.
func (p *Pack) Delete(offset, n int) { p.Splice(offset, p.Skip(offset, n)) }

// Splice replaces the elements between two offsets with elems. A pack grows only to the
// allocator's next size class, and gives memory back once a third of it is unused.
func (p *Pack) Splice(from, to int, elems ...[]byte) {
	old, end := *p, from
	for _, elem := range elems {
		end += PackedSize(len(elem))
	}
	size := end + len(old) - to
	var pack Pack
	if size > cap(old) || size < len(old) && size+size/2+packSlackBytes < cap(old) {
		pack = slices.Grow(pack, size)[:size]
		copy(pack, old[:from])
		copy(pack[end:], old[to:])
	} else if pack = old[:size]; end != to {
		copy(pack[end:], old[to:])
	}
	for _, elem := range elems {
		from += putPacked(pack[from:], elem)
	}
	*p = pack
}

// packSlackBytes is unused room that is never worth a reallocation.
const packSlackBytes = 64

// putPacked writes one element at the start of dst, and returns its size.
func putPacked(dst, elem []byte) int {
	width := binary.PutUvarint(dst, uint64(len(elem)))
	size := copy(dst[width:], elem) + 2*width
	for i := range width {
		dst[size-1-i] = dst[i]
	}
	return size
}

// Clone returns a copy that shares nothing with p.
func (p Pack) Clone() Pack { return append(Pack(nil), p...) }

// Validate reports whether p, which may be any bytes, is a pack, and of how many elements.
// The other methods may panic on bytes that are not.
func (p Pack) Validate() (count int, ok bool) {
	for ; len(p) > 0; count++ {
		length, width := binary.Uvarint(p)
		if width <= 0 || length > uint64(len(p)) {
			return 0, false
		}
		size := int(length) + 2*width
		if size > len(p) || size != PackedSize(int(length)) {
			return 0, false
		}
		for i := range width {
			if p[size-1-i] != p[i] {
				return 0, false
			}
		}
		p = p[size:]
	}
	return count, true
}

// PackedSize returns the bytes that an element of the given length takes in a Pack.
func PackedSize(length int) int { return length + 2*uvarintSize(length) }

func uvarintSize(n int) int { return (bits.Len(uint(n)|1) + 6) / 7 }

// ListpackOverhead is the size of an empty listpack in Redis.
const ListpackOverhead = 7

// ListpackSize returns the bytes that elem would take in a listpack in Redis, which is
// what the thresholds that are given in bytes measure.
func ListpackSize(elem []byte) int {
	if n, ok := resp.ParseInt(elem); ok {
		return ListpackIntSize(n)
	}
	size := len(elem)
	switch {
	case size < 1<<6:
		size++
	case size < 1<<12:
		size += 2
	default:
		size += 5
	}
	return size + uvarintSize(size)
}

// ListpackIntSize is ListpackSize for an element that is the decimal form of n.
func ListpackIntSize(n int64) int {
	switch magnitude := bits.Len64(uint64(n ^ n>>63)); {
	case n >= 0 && magnitude <= 7:
		return 2
	case magnitude < 13:
		return 3
	case magnitude < 16:
		return 4
	case magnitude < 24:
		return 5
	case magnitude < 32:
		return 6
	default:
		return 10
	}
}
