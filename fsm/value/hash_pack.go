package value

import (
	"encoding/binary"
	"slices"
)

// A hashPack is the compact form of a hash. Each field is a name and a value, in order of
// arrival. Once the pack is timed, each also has a deadline, which is a uvarint or empty,
// and the fields that have one come first, the earliest leading. Names and values are
// stored squeezed.
type hashPack struct {
	pack  Pack
	count uint32
	timed bool
}

// stride returns the number of elements that a field takes.
func (p *hashPack) stride() int {
	if p.timed {
		return 3
	}
	return 2
}

// find returns the offset of the named field, or -1.
func (p *hashPack) find(name []byte) int {
	var scratch squeezer
	return p.pack.Find(scratch.storeIfShorter(name), p.stride())
}

// at returns the field at offset as it is stored, and the offset after it.
func (p *hashPack) at(offset int) (f Field, next int) {
	f.Name, next = p.pack.Next(offset)
	f.Value, next = p.pack.Next(next)
	if p.timed {
		var encoded []byte
		encoded, next = p.pack.Next(next)
		deadline, _ := binary.Uvarint(encoded)
		f.Deadline = int64(deadline)
	}
	return f, next
}

func (p *hashPack) each(yield func(Field) bool) {
	u := unsqueezer{batch: int(p.count)}
	for offset := 0; offset < len(p.pack); {
		var f Field
		if f, offset = p.at(offset); !yield(u.field(f)) {
			return
		}
	}
}

func (p *hashPack) get(name []byte) (Field, bool) {
	offset := p.find(name)
	if offset < 0 {
		return Field{}, false
	}
	f, _ := p.at(offset)
	u := unsqueezer{batch: 1}
	return Field{Name: name, Value: u.text(f.Value), Deadline: f.Deadline}, true
}

// nth returns the field that has n others before it.
func (p *hashPack) nth(n int) Field {
	f, _ := p.at(p.pack.Skip(0, n*p.stride()))
	u := unsqueezer{batch: 2}
	return u.field(f)
}

// put moves a field that exists only if its deadline changes.
func (p *hashPack) put(f Field) (added bool) {
	var name, value squeezer
	f.Name, f.Value = name.storeIfShorter(f.Name), value.storeIfShorter(f.Value)
	offset := p.pack.Find(f.Name, p.stride())
	if offset >= 0 {
		if old, _ := p.at(offset); old.Deadline == f.Deadline {
			p.pack.Replace(p.pack.Skip(offset, 1), f.Value)
			return false
		}
		p.deleteAt(offset)
	}
	p.insert(f)
	return offset < 0
}

// insert adds a squeezed field ahead of all that are due no sooner, or last if it has no deadline.
func (p *hashPack) insert(f Field) {
	p.count++
	switch {
	case !p.timed:
		p.pack.Append(f.Name, f.Value)
	case f.Deadline == 0:
		p.pack.Append(f.Name, f.Value, nil)
	default:
		var scratch [binary.MaxVarintLen64]byte
		offset, _ := p.dueBefore(f.Deadline, int(p.count))
		p.pack.Insert(offset, f.Name, f.Value, binary.AppendUvarint(scratch[:0], uint64(f.Deadline)))
	}
}

// dueBefore counts up to limit fields whose deadline is before t, and finds their end.
func (p *hashPack) dueBefore(t int64, limit int) (end, count int) {
	for ; count < limit && end < len(p.pack); count++ {
		f, next := p.at(end)
		if f.Deadline == 0 || f.Deadline >= t {
			break
		}
		end = next
	}
	return end, count
}

func (p *hashPack) delete(name []byte) bool {
	offset := p.find(name)
	if offset >= 0 {
		p.deleteAt(offset)
	}
	return offset >= 0
}

func (p *hashPack) deleteAt(offset int) {
	p.pack.Delete(offset, p.stride())
	p.count--
}

func (p *hashPack) setDeadline(name []byte, deadline int64) {
	offset := p.find(name)
	old, _ := p.at(offset)
	var nameCopy, valueCopy [64]byte
	moved := Field{Name: append(nameCopy[:0], old.Name...), Value: append(valueCopy[:0], old.Value...), Deadline: deadline}
	p.deleteAt(offset)
	p.insert(moved)
}

func (p *hashPack) expire(now int64, limit int) int {
	end, count := p.dueBefore(now, limit)
	p.pack.Splice(0, end)
	p.count -= uint32(count)
	return count
}

// addDeadlines makes a pack timed that is not yet.
func (p *hashPack) addDeadlines() {
	timed := slices.Grow(Pack(nil), len(p.pack)+int(p.count)*PackedSize(0))
	for offset := 0; offset < len(p.pack); {
		var f Field
		f, offset = p.at(offset)
		timed.Append(f.Name, f.Value, nil)
	}
	p.pack, p.timed = timed, true
}

// load adopts bytes from a snapshot, and reports whether they are a pack of whole fields.
func (p *hashPack) load(pack Pack, timed bool) bool {
	p.timed = timed
	elements, ok := pack.Validate()
	if !ok || elements%p.stride() != 0 {
		return false
	}
	p.pack, p.count = pack, uint32(elements/p.stride())
	return true
}
