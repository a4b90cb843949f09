package table

import (
	"bytes"
	"encoding/binary"
	"slices"
)

// A page holds the entries whose hashes share their first depth bits. Records are packed
// in data, in the order written:
//
//	uvarint(len(key)<<1 | hasDeadline)  key  [deadline, 8 bytes]  uvarint(len(value))  value
type page[O Object[O]] struct {
	index    []position // Sorted by hash, then by key.
	data     []byte
	objects  []O    // Parallel to index, or nil if no entry ever had an object.
	borrowed []bool // Parallel to objects, or nil. Set where another table may have the same object.
	marks    marks  // Parallel to index.
	owner    uint64 // The one table that may write to this page.
	earliest int64  // No deadline in the page is before this.
	garbage  uint32 // Bytes of data that index no longer points to.
	depth    uint8
}

type position struct{ hash, offset uint32 }

// insertSparingly is slices.Insert, but grows s by a few elements. Doubling would waste a third of it.
func insertSparingly[T any](s []T, i int, element T) []T {
	const step = 4
	if len(s) == cap(s) {
		s = append(withRoom[T](len(s)+min(len(s)+1, step)), s...)
	}
	return slices.Insert(s, i, element)
}

// live returns the size of the page's records.
func (p *page[O]) live() int { return len(p.data) - int(p.garbage) }

func (p *page[O]) key(i int) []byte {
	record := p.data[p.index[i].offset:]
	head, n := binary.Uvarint(record)
	return record[n : n+int(head>>1)]
}

// entry decodes the i'th entry, and gives the size of its record.
func (p *page[O]) entry(i int) (e Entry[O], size int) {
	record := p.data[p.index[i].offset:]
	head, n := binary.Uvarint(record)
	size = n + int(head>>1)
	e.Key = record[n:size:size]
	if head&1 != 0 {
		e.Deadline = int64(binary.LittleEndian.Uint64(record[size:]))
		size += 8
	}
	length, n := binary.Uvarint(record[size:])
	start := size + n
	size = start + int(length)
	e.Value = record[start:size:size]
	if p.objects != nil {
		e.Object = p.objects[i]
	}
	return e, size
}

func appendRecord[O Object[O]](dst []byte, e *Entry[O]) []byte {
	head := uint64(len(e.Key)) << 1
	if e.Deadline != 0 {
		head |= 1
	}
	dst = append(binary.AppendUvarint(dst, head), e.Key...)
	if e.Deadline != 0 {
		dst = binary.LittleEndian.AppendUint64(dst, uint64(e.Deadline))
	}
	return append(binary.AppendUvarint(dst, uint64(len(e.Value))), e.Value...)
}

func recordSize[O Object[O]](e *Entry[O]) int {
	var scratch [binary.MaxVarintLen64]byte
	size := binary.PutUvarint(scratch[:], uint64(len(e.Key))<<1) + len(e.Key) +
		binary.PutUvarint(scratch[:], uint64(len(e.Value))) + len(e.Value)
	if e.Deadline != 0 {
		size += 8
	}
	return size
}

// guess returns a place near that of hash. Hashes are uniform, so it is within a cache line or two.
func (p *page[O]) guess(hash uint32) int {
	return int(uint64(hash<<p.depth) * uint64(len(p.index)) >> 32)
}

// seek returns the place of the first entry whose hash is at least hash.
func (p *page[O]) seek(hash uint32) int {
	i := p.guess(hash)
	for i > 0 && p.index[i-1].hash >= hash {
		i--
	}
	for i < len(p.index) && p.index[i].hash < hash {
		i++
	}
	return i
}

// find returns the place of key, or where it would go.
func (p *page[O]) find(hash uint32, key []byte) (int, bool) {
	i := p.seek(hash)
	for ; i < len(p.index) && p.index[i].hash == hash; i++ {
		if order := bytes.Compare(p.key(i), key); order >= 0 {
			return i, order == 0
		}
	}
	return i, false
}

// insert adds e at place i.
func (p *page[O]) insert(i int, hash uint32, e *Entry[O], size int) {
	if cap(p.data)-len(p.data) < size {
		p.repack(size)
	}
	p.index = insertSparingly(p.index, i, position{hash, uint32(len(p.data))})
	p.data = appendRecord(p.data, e)
	if p.objects != nil {
		p.objects = insertSparingly(p.objects, i, e.Object)
	}
	if p.borrowed != nil {
		p.borrowed = insertSparingly(p.borrowed, i, false)
	}
	if all := p.marks.Load(); all != nil {
		*all = insertSparingly(*all, i, 0)
	}
	p.attach(i, e)
}

// overwrite replaces the i'th entry by one whose record has the same size.
func (p *page[O]) overwrite(i int, e *Entry[O]) {
	appendRecord(p.data[:p.index[i].offset], e)
	p.attach(i, e)
}

// attach stores the parts of the i'th entry that live outside its record.
func (p *page[O]) attach(i int, e *Entry[O]) {
	var none O
	if p.objects == nil && e.Object != none {
		p.objects = make([]O, len(p.index))
	}
	if p.objects != nil {
		p.objects[i] = e.Object
	}
	if p.borrowed != nil {
		p.borrowed[i] = false
	}
	p.earliest = sooner(p.earliest, e.Deadline)
}

// remove drops the i'th entry, whose record has the given size.
func (p *page[O]) remove(i, size int) {
	p.index = slices.Delete(p.index, i, i+1)
	if p.objects != nil {
		p.objects = slices.Delete(p.objects, i, i+1)
	}
	if p.borrowed != nil {
		p.borrowed = slices.Delete(p.borrowed, i, i+1)
	}
	if all := p.marks.Load(); all != nil {
		*all = slices.Delete(*all, i, i+1)
	}
	if p.garbage += uint32(size); int(p.garbage) > len(p.data)/2 {
		p.repack(0)
	}
}

// repack moves the live records to a new array, with room for extra bytes and some slack.
// The old array is left as it was, since callers may still hold slices of it.
func (p *page[O]) repack(extra int) {
	live := p.live()
	data := withRoom[byte](live + live/4 + extra)
	if p.garbage == 0 {
		p.data = append(data, p.data...)
		return
	}
	for i := range p.index {
		data = p.moveRecord(i, data, &p.index[i])
	}
	p.data, p.garbage = data, 0
}

// moveRecord appends the i'th record to data, and notes its new place in at.
func (p *page[O]) moveRecord(i int, data []byte, at *position) []byte {
	_, size := p.entry(i)
	record := p.data[p.index[i].offset:][:size]
	*at = position{p.index[i].hash, uint32(len(data))}
	return append(data, record...)
}

// adopt appends the entries from first up to end of src, which sort after all of p's.
func (p *page[O]) adopt(src *page[O], first, end int) {
	size := 0
	for i := first; i < end; i++ {
		_, n := src.entry(i)
		size += n
	}
	p.repack(size)
	p.objects = joinParallel(p.objects, len(p.index), src.objects, first, end)
	p.borrowed = joinParallel(p.borrowed, len(p.index), src.borrowed, first, end)
	p.marks.set(joinParallel(p.marks.all(), len(p.index), src.marks.all(), first, end))
	p.index = slices.Grow(p.index, end-first)
	for i := first; i < end; i++ {
		p.index = append(p.index, position{})
		p.data = src.moveRecord(i, p.data, &p.index[len(p.index)-1])
	}
	p.earliest = min(p.earliest, src.earliest)
}

// joinParallel appends src[first:end] to dst, of length n. A nil slice stands for all zeros.
func joinParallel[T any](dst []T, n int, src []T, first, end int) []T {
	if dst == nil && src == nil {
		return nil
	}
	joined := make([]T, n+end-first)
	if copy(joined, dst); src != nil {
		copy(joined[n:], src[first:end])
	}
	return joined
}

// cloneFor returns a copy of the page that belongs to owner. Its objects are only borrowed.
func (p *page[O]) cloneFor(owner uint64) *page[O] {
	clone := page[O]{owner: owner, earliest: p.earliest, garbage: p.garbage, depth: p.depth}
	clone.marks.set(slices.Clone(p.marks.all()))
	clone.index, clone.data, clone.objects = slices.Clone(p.index), slices.Clone(p.data), slices.Clone(p.objects)
	if p.objects != nil {
		clone.borrowed = slices.Repeat([]bool{true}, len(p.objects))
	}
	return &clone
}

// ownObject clones the i'th object if it is borrowed.
func (p *page[O]) ownObject(i int) {
	var none O
	if p.borrowed != nil && p.borrowed[i] && p.objects[i] != none {
		p.objects[i], p.borrowed[i] = p.objects[i].Clone(), false
	}
}

// withRoom returns an empty slice whose capacity is n, rounded up to what the allocator
// would set aside anyway.
func withRoom[T any](n int) []T { return slices.Grow([]T(nil), n) }
