package value

import (
	"bytes"
	"iter"
	"math"

	"github.com/flotilla-kv/flotilla/fsm/codec"
)

// An End is one end of a list, or the side of an element that faces it.
type End bool

// The ends, which commands call LEFT and RIGHT.
const (
	Head End = false
	Tail End = true
)

// A List is a sequence of strings: one chunk while it is short, and then a chain of them.
//
// Redis calls a list listpack again only once it has shrunk to a single node. So chunks begin
// and end where Redis's nodes would, and their bounds are part of the encoding.
//
// A command calls Expect before it adds or replaces elements, and Shrink when it has finished
// removing or replacing them. The zero value is an empty list.
type List struct {
	small listChunk  // Empty if there is a chain.
	chain *listChain // Nil for a listpack.
}

// BuildList returns a list of copies of the elements that fill pushes.
func BuildList(cfg *Config, fill func(push func(elem []byte))) *List {
	l := &List{chain: &listChain{}}
	fill(func(elem []byte) { l.Push(Tail, elem, cfg) })
	l.unchain(cfg, 1)
	return l
}

func (l *List) Type() Type  { return TypeList }
func (l *List) Empty() bool { return l.Len() == 0 }

func (l *List) Encoding() string {
	if l.chain == nil {
		return "listpack"
	}
	return "quicklist"
}

func (l *List) Size() int {
	const listBytes, chainBytes, bytesPerChunk = 48, 96, 64
	if l.chain == nil {
		return listBytes + len(l.small.pack)
	}
	return listBytes + chainBytes + bytesPerChunk*l.chain.chunks + l.chain.bytes
}

func (l *List) Clone() Value {
	if l.chain != nil {
		return &List{chain: l.chain.clone()}
	}
	clone := &List{small: l.small}
	clone.small.pack = l.small.pack.Clone()
	return clone
}

// Len returns the number of elements.
func (l *List) Len() int {
	if l.chain == nil {
		return int(l.small.count)
	}
	return l.chain.length
}

// Expect makes the list a quicklist if count more elements, of size bytes in all, would not
// fit a listpack.
func (l *List) Expect(count, size int, cfg *Config) {
	// The count matters only for empty strings, which would otherwise fit in any number.
	if l.chain == nil && !cfg.listFits(l.Len()+count, max(count, l.small.listpackBytes()+size)) {
		l.chain = &listChain{}
		if l.small.count > 0 {
			l.chain.insert(0, l.small)
		}
		l.small = listChunk{}
	}
}

// Shrink makes the list a listpack if it is down to half of one.
func (l *List) Shrink(cfg *Config) { l.unchain(cfg, 2) }

// unchain makes the list a listpack if it has one chunk, which would fit so many times over.
// A limit on the elements counts alone, as in Redis.
func (l *List) unchain(cfg *Config, times int) {
	if l.chain == nil || l.chain.chunks != 1 {
		return
	}
	only := l.chain.at(0)
	size, limit := only.listpackBytes(), cfg.ListMaxListpackBytes
	if cfg.ListMaxListpackEntries > 0 {
		size, limit = int(only.count), cfg.ListMaxListpackEntries
	}
	if !only.lone && size*times <= limit {
		*l = List{small: listChunk{pack: only.pack.Clone(), count: only.count, weight: only.weight}}
	}
}

// Push adds elem at an end.
func (l *List) Push(end End, elem []byte, cfg *Config) {
	switch {
	case l.chain == nil && end == Head:
		l.small.insert(0, elem)
	case l.chain == nil:
		l.small.insert(l.Len(), elem)
	case end == Head:
		l.chain.insertBetween(0, elem, Tail, cfg)
	default:
		l.chain.insertBetween(l.chain.chunks, elem, Head, cfg)
	}
}

// Insert adds elem next to the element at index, on the given side.
func (l *List) Insert(index int, side End, elem []byte, cfg *Config) {
	switch {
	case l.chain != nil:
		l.chain.insertBeside(index, side, elem, cfg)
	case side == Head:
		l.small.insert(index, elem)
	default:
		l.small.insert(index+1, elem)
	}
}

// Set replaces the element at index.
func (l *List) Set(index int, elem []byte, cfg *Config) {
	if l.chain == nil {
		l.small.replace(index, elem)
	} else {
		l.chain.set(index, elem, cfg)
	}
}

// Drop removes count elements, at most Len, from an end.
func (l *List) Drop(end End, count int) {
	index := 0
	if end == Tail {
		index = l.Len() - count
	}
	if l.chain == nil {
		l.small.delete(index, count)
	} else {
		l.chain.delete(index, count)
	}
}

// Remove deletes the limit elements equal to elem that are nearest to an end, or as many as
// there are, and returns their number and how many it looked at.
func (l *List) Remove(elem []byte, from End, limit int) (removed, compared int) {
	var scratch squeezer
	stored := scratch.store(elem)
	for left := l.chunks(); left > 0 && removed < limit; left-- {
		n := left - 1
		if from == Head {
			n = l.chunks() - left
		}
		chunk := l.chunk(n)
		matches := chunk.matches(stored)
		compared += int(chunk.count)
		skip, count := 0, min(matches, limit-removed)
		if from == Tail {
			skip = matches - count
		}
		switch {
		case count == 0:
		case l.chain == nil:
			l.small.deleteMatches(stored, skip, count)
		default:
			l.chain.edit(n, func(c *listChunk) { c.deleteMatches(stored, skip, count) })
		}
		removed += count
	}
	return removed, compared
}

// Positions yields the indexes at which elem is, among the limit elements nearest to an end.
func (l *List) Positions(elem []byte, from End, limit int) iter.Seq[int] {
	return func(yield func(int) bool) {
		var scratch squeezer
		stored, cursor := scratch.store(elem), l.Cursor(from, 0)
		for passed := range min(limit, l.Len()) {
			if bytes.Equal(cursor.nextStored(), stored) && !yield(l.Distance(from, passed)) {
				return
			}
		}
	}
}

// Distance turns an element's index into how far it is from an end, and the other way round.
func (l *List) Distance(from End, index int) int {
	if from == Tail {
		return l.Len() - 1 - index
	}
	return index
}

func (l *List) chunks() int {
	if l.chain == nil {
		return 1
	}
	return l.chain.chunks
}

func (l *List) chunk(n int) *listChunk {
	if l.chain == nil {
		return &l.small
	}
	return l.chain.at(n)
}

// A ListCursor reads a list from one end towards the other, until the list changes.
type ListCursor struct {
	list    *List
	pack    Pack
	chunk   int
	offset  int
	from    End
	scratch squeezer
}

// Cursor returns a cursor that has passed the skip elements nearest to an end.
func (l *List) Cursor(from End, skip int) ListCursor {
	if skip >= l.Len() {
		return ListCursor{}
	}
	n, i := 0, l.Distance(from, skip)
	if l.chain != nil {
		n, i = l.chain.find(i)
	}
	if from == Tail {
		i++
	}
	c := l.chunk(n)
	return ListCursor{list: l, pack: c.pack, chunk: n, offset: c.offset(i), from: from}
}

// Next returns the next element, which must exist. It is read-only, and valid until the next call.
func (c *ListCursor) Next() []byte { return c.scratch.load(c.nextStored()) }

func (c *ListCursor) nextStored() (stored []byte) {
	if c.from == Head {
		if c.offset == len(c.pack) {
			c.chunk++
			c.pack, c.offset = c.list.chunk(c.chunk).pack, 0
		}
		stored, c.offset = c.pack.Next(c.offset)
		return stored
	}
	if c.offset == 0 {
		c.chunk--
		c.pack = c.list.chunk(c.chunk).pack
		c.offset = len(c.pack)
	}
	stored, c.offset = c.pack.Prev(c.offset)
	return stored
}

// Encode writes whether the list is a quicklist, and then the pack of each chunk. After a pack of
// one element comes whether it is lone, which depends on the thresholds when it was made.
func (l *List) Encode(e *Encoder) {
	e.Bool(l.chain != nil)
	for n := range l.chunks() {
		e.Boundary()
		c := l.chunk(n)
		if e.Bytes(c.pack); c.count == 1 {
			e.Bool(c.lone)
		}
	}
}

func (l *List) Decode(r *codec.Reader, first bool, _ *Config) {
	if first && r.Bool() {
		l.chain = &listChain{}
	}
	for r.More() {
		switch c, ok := decodeListChunk(r); {
		case ok && l.chain != nil:
			l.chain.insert(l.chain.chunks, c)
		case ok && l.Empty() && !c.lone:
			l.small = c
		default:
			r.Fail()
		}
	}
}

func decodeListChunk(r *codec.Reader) (c listChunk, ok bool) {
	pack := Pack(r.Bytes())
	count, ok := pack.Validate()
	if !ok || count == 0 || len(pack) > math.MaxInt32/2 {
		return c, false
	}
	var loading, storing squeezer
	for stored := range pack.All() {
		elem := loading.load(stored)
		if !bytes.Equal(storing.store(elem), stored) {
			return c, false
		}
		c.weight += int32(listWeight(stored))
	}
	c.pack, c.count, c.lone = pack.Clone(), int32(count), count == 1 && r.Bool()
	return c, true
}
