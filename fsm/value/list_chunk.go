package value

import "bytes"

// listWeight returns ListpackSize of an element, given its stored form.
func listWeight(stored []byte) int {
	switch {
	case isSqueezedNumber(stored):
		return ListpackIntSize(squeezedNumber(stored))
	case isEscaped(stored):
		return ListpackSize(stored[1:])
	}
	return ListpackSize(stored)
}

// A listChunk is a run of a list's elements, in their stored form.
type listChunk struct {
	pack   Pack
	count  int32
	weight int32 // The sum of the elements' ListpackSize.
	lone   bool  // It holds one element that is longer than a whole chunk may be.
	shared bool  // Another list may be reading pack.
}

// listpackBytes returns the size that the chunk would have in Redis.
func (c *listChunk) listpackBytes() int { return ListpackOverhead + int(c.weight) }

// accepts reports whether an element of the given length may be added.
func (c *listChunk) accepts(length int, cfg *Config) bool {
	const headerAllowance = 8
	return !c.lone && cfg.listFits(int(c.count)+1, c.listpackBytes()+length+headerAllowance)
}

// offset returns where element i starts, walking from the nearer end.
func (c *listChunk) offset(i int) int {
	if count := int(c.count); i > count/2 {
		return c.pack.Skip(len(c.pack), i-count)
	}
	return c.pack.Skip(0, i)
}

// insert makes elem the chunk's element i.
func (c *listChunk) insert(i int, elem []byte) {
	var scratch squeezer
	stored := scratch.store(elem)
	c.pack.Insert(c.offset(i), stored)
	c.count++
	c.weight += int32(listWeight(stored))
}

// replace overwrites element i.
func (c *listChunk) replace(i int, elem []byte) {
	var scratch squeezer
	stored, offset := scratch.store(elem), c.offset(i)
	old, next := c.pack.Next(offset)
	c.weight += int32(listWeight(stored) - listWeight(old))
	c.pack.Splice(offset, next, stored)
}

// delete removes n elements, from element i on.
func (c *listChunk) delete(i, n int) {
	from := c.offset(i)
	to := from
	for range n {
		var stored []byte
		stored, to = c.pack.Next(to)
		c.weight -= int32(listWeight(stored))
	}
	c.pack.Splice(from, to)
	c.count -= int32(n)
}

// split removes the elements from i on, and returns them.
func (c *listChunk) split(i int) listChunk {
	rest := listChunk{pack: c.pack[c.offset(i):].Clone(), count: c.count - int32(i), weight: c.weight}
	c.delete(i, int(rest.count))
	rest.weight -= c.weight
	return rest
}

// absorb appends a copy of other's elements.
func (c *listChunk) absorb(other *listChunk) {
	c.pack = append(append(make(Pack, 0, len(c.pack)+len(other.pack)), c.pack...), other.pack...)
	c.count += other.count
	c.weight += other.weight
}

// matches counts the elements whose stored form is stored.
func (c *listChunk) matches(stored []byte) int {
	n := 0
	for candidate := range c.pack.All() {
		if bytes.Equal(candidate, stored) {
			n++
		}
	}
	return n
}

// deleteMatches removes n of the elements whose stored form is stored, after the first skip.
func (c *listChunk) deleteMatches(stored []byte, skip, n int) {
	kept := 0
	for offset, match := 0, 0; offset < len(c.pack); {
		candidate, next := c.pack.Next(offset)
		drop := false
		if bytes.Equal(candidate, stored) {
			drop = skip <= match && match < skip+n
			match++
		}
		if !drop {
			kept += copy(c.pack[kept:], c.pack[offset:next])
		}
		offset = next
	}
	c.pack.Splice(kept, len(c.pack))
	c.count -= int32(n)
	c.weight -= int32(n * listWeight(stored))
}
