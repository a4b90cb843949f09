package rdb

import (
	"encoding/binary"
	"math"
	"strconv"

	"github.com/flotilla-kv/flotilla/fsm/resp"
)

// A packing is one of the encodings that put many elements in one string.
type packing uint8

const (
	listpack packing = iota // u32(bytes)  u16(count)  (element  its length, backwards)...  0xff
	ziplist                 // u32(bytes)  u32(last's offset)  u16(count)  (previous length  element)...  0xff
	zipmap                  // u8(pairs)  (length  name  length  u8(padding)  value  padding)...  0xff
	intset                  // u32(width)  u32(count)  integer...
)

var packingNames = [...]string{"a listpack", "a ziplist", "a zipmap", "an intset"}

const (
	packEnd       = 0xff
	longLength    = 0xfe // In a ziplist or a zipmap, four bytes of length follow.
	listpackStart = 6
)

// A cursor reads the elements of a packed string. It reports what is malformed to its input.
type cursor struct {
	in      *input
	packing packing
	rest    []byte // Without the end mark.
	count   int    // What the header claims, or -1 if there were too many to say.
	seen    int
	width   int    // Of a ziplist's previous element, or of all an intset's.
	digits  []byte // The integers that were returned as text.
}

func (c *cursor) check(ok bool) {
	if !ok {
		c.in.corrupt(packingNames[c.packing] + " is malformed")
	}
}

func (c *cursor) open(in *input, p packing, b []byte) {
	*c = cursor{in: in, packing: p, rest: b, digits: c.digits[:0]}
	if p != intset {
		if c.check(len(b) > 0 && b[len(b)-1] == packEnd); in.err == nil {
			c.rest = b[:len(b)-1]
		}
	}
	switch p {
	case listpack, ziplist:
		c.check(c.unsigned(4) == len(b))
		if p == ziplist {
			c.check(c.unsigned(4) < len(b))
		}
		if c.count = c.unsigned(2); c.count == math.MaxUint16 {
			c.count = -1
		}
	case zipmap:
		if c.count = 2 * c.unsigned(1); c.count >= 2*longLength {
			c.count = -1
		}
	case intset:
		c.width, c.count = c.unsigned(4), c.unsigned(4)
		c.check(c.width == 2 || c.width == 4 || c.width == 8)
	}
}

// more reports whether an element follows. At the end, it checks their number.
func (c *cursor) more() bool {
	if len(c.rest) == 0 {
		c.check(c.count < 0 || c.count == c.seen)
	}
	return len(c.rest) > 0 && c.in.err == nil
}

func (c *cursor) take(n int) []byte {
	if n > len(c.rest) {
		c.check(false)
		return nil
	}
	b := c.rest[:n:n]
	c.rest = c.rest[n:]
	return b
}

// unsigned reads a little-endian integer.
func (c *cursor) unsigned(width int) (n int) {
	for i, b := range c.take(width) {
		n |= int(b) << (8 * i)
	}
	return n
}

func (c *cursor) signed(width int) int64 { return extendSign(c.unsigned(width), 8*width) }

func extendSign(n, bits int) int64 { return int64(n) << (64 - bits) >> (64 - bits) }

// next reads an element, which is n if text is nil.
func (c *cursor) next() (text []byte, n int64) {
	if c.in.err != nil {
		return nil, 0
	}
	c.seen++
	switch before := len(c.rest); c.packing {
	case listpack:
		text, n = c.listpackElement()
		c.skipBackLength(before - len(c.rest))
	case ziplist:
		c.check(c.shortOrLongLength() == c.width)
		text, n = c.ziplistElement()
		c.width = before - len(c.rest)
	case zipmap:
		length, padding := c.shortOrLongLength(), 0
		if c.seen%2 == 0 {
			padding = c.unsigned(1)
		}
		text = c.take(length)
		c.take(padding)
	case intset:
		n = c.signed(c.width)
	}
	return text, n
}

// text reads an element as a string, which stays valid until c.digits is cut.
func (c *cursor) text() []byte {
	text, n := c.next()
	if text == nil {
		start := len(c.digits)
		c.digits = strconv.AppendInt(c.digits, n, 10)
		text = c.digits[start:]
	}
	return text
}

// integer reads an element that must be one.
func (c *cursor) integer() int64 {
	text, n := c.next()
	c.check(text == nil)
	return n
}

func (c *cursor) shortOrLongLength() int {
	n := c.unsigned(1)
	if c.check(n != packEnd); n == longLength {
		return c.unsigned(4)
	}
	return n
}

// The first byte of a listpack's element. Below listpackText6 it is the integer itself.
const (
	listpackText6  = 0x80
	listpackInt13  = 0xc0
	listpackText12 = 0xe0
	listpackText32 = 0xf0
	listpackInt16  = 0xf1 // The next three are for the other listpackIntWidths.
)

var listpackIntWidths = [...]int{2, 3, 4, 8}

func (c *cursor) listpackElement() (text []byte, n int64) {
	switch head := c.unsigned(1); {
	case head < listpackText6:
		return nil, int64(head)
	case head < listpackInt13:
		return c.take(head - listpackText6), 0
	case head < listpackText12:
		return nil, extendSign((head-listpackInt13)<<8|c.unsigned(1), 13)
	case head < listpackText32:
		return c.take((head-listpackText12)<<8 | c.unsigned(1)), 0
	case head == listpackText32:
		return c.take(c.unsigned(4)), 0
	case head-listpackInt16 < len(listpackIntWidths):
		return nil, c.signed(listpackIntWidths[head-listpackInt16])
	}
	c.check(false)
	return nil, 0
}

// skipBackLength passes an element's length, which is in groups of seven bits, highest first.
// Releases differ in whether a length of all ones has an empty group before it.
func (c *cursor) skipBackLength(length int) {
	n := c.unsigned(1)
	for groups := 1; n < length && groups < 5; groups++ {
		n = n<<7 | c.unsigned(1)&0x7f
	}
	c.check(n == length)
}

func (c *cursor) ziplistElement() (text []byte, n int64) {
	switch head := c.unsigned(1); {
	case head < length14:
		return c.take(head), 0
	case head < length32:
		return c.take((head-length14)<<8 | c.unsigned(1)), 0
	case head == length32 && len(c.rest) >= 4:
		return c.take(int(binary.BigEndian.Uint32(c.take(4)))), 0
	case head == 0xc0 || head == 0xd0 || head == 0xe0:
		return nil, c.signed(2 << (head>>4 - 0xc))
	case head == 0xf0:
		return nil, c.signed(3)
	case head == 0xfe:
		return nil, c.signed(1)
	case 0xf0 < head && head < 0xfe:
		return nil, int64(head - 0xf1)
	}
	c.check(false)
	return nil, 0
}

// A packer builds a listpack.
type packer struct {
	buf   []byte
	count int
}

func (p *packer) reset() { p.buf, p.count = append(p.buf[:0], zeros[:listpackStart]...), 0 }

func (p *packer) finish() []byte {
	p.buf = append(p.buf, packEnd)
	binary.LittleEndian.PutUint32(p.buf, uint32(len(p.buf)))
	binary.LittleEndian.PutUint16(p.buf[4:], uint16(min(p.count, math.MaxUint16)))
	return p.buf
}

func (p *packer) integer(n int64) {
	start := len(p.buf)
	switch {
	case 0 <= n && n < listpackText6:
		p.buf = append(p.buf, byte(n))
	case extendSign(int(n), 13) == n:
		p.buf = append(p.buf, listpackInt13|byte(n>>8)&0x1f, byte(n))
	default:
		i := 0
		for extendSign(int(n), 8*listpackIntWidths[i]) != n {
			i++
		}
		p.buf = binary.LittleEndian.AppendUint64(append(p.buf, byte(listpackInt16+i)), uint64(n))
		p.buf = p.buf[:start+1+listpackIntWidths[i]]
	}
	p.endElement(start)
}

func (p *packer) text(b []byte) {
	start := len(p.buf)
	switch n, isInt := resp.ParseInt(b); {
	case isInt:
		p.integer(n)
		return
	case len(b) < 1<<6:
		p.buf = append(p.buf, listpackText6|byte(len(b)))
	case len(b) < 1<<12:
		p.buf = append(p.buf, listpackText12|byte(len(b)>>8), byte(len(b)))
	default:
		p.buf = binary.LittleEndian.AppendUint32(append(p.buf, listpackText32), uint32(len(b)))
	}
	p.buf = append(p.buf, b...)
	p.endElement(start)
}

// endElement appends the length of the element at start, in as many groups as Redis 7.4 expects.
func (p *packer) endElement(start int) {
	length, shift := len(p.buf)-start, 0
	for length > 0x7f && length >= 1<<(shift+7)-1 {
		shift += 7
	}
	p.buf = append(p.buf, byte(length>>shift))
	for shift -= 7; shift >= 0; shift -= 7 {
		p.buf = append(p.buf, byte(length>>shift)|0x80)
	}
	p.count++
}
