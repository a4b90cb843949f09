package value

import (
	"bytes"
	"iter"
	"slices"

	"github.com/flotilla-kv/flotilla/fsm/codec"
)

const (
	// MaxStringBytes is the length of the longest string, as in Redis.
	MaxStringBytes = 512 << 20
	// StringBlockBytes is the unit in which a string is allocated and copied on write.
	StringBlockBytes = 16 << 10
)

// A String is a string that is long, or that is changed in place. It is sparse: bytes that
// were never written take no memory, so a far offset in a short command costs little.
type String struct {
	blocks []stringBlock
	length int
	first  [1]stringBlock // Backs blocks while there is only one, which saves an allocation and a cache miss.
}

type stringBlock struct {
	data   []byte // The block's start. What lies beyond it is zero.
	shared bool
}

var zeroBlock [StringBlockBytes]byte

// NewString returns a string holding a copy of b.
func NewString(b []byte) *String {
	s := &String{}
	s.Extend(len(b))
	for i := range s.blocks { // Unlike WriteAt, this does not clear the memory first.
		s.blocks[i].data = bytes.Clone(b[i*StringBlockBytes : min(len(b), (i+1)*StringBlockBytes)])
	}
	return s
}

func (s *String) Type() Type       { return TypeString }
func (s *String) Encoding() string { return "raw" }
func (s *String) Empty() bool      { return false }
func (s *String) Size() int        { return 48 + 32*len(s.blocks) + s.length }

// Len returns the length in bytes.
func (s *String) Len() int { return s.length }

func (s *String) Clone() Value {
	clone := &String{}
	clone.Extend(s.length)
	for i := range s.blocks {
		s.blocks[i].shared = true
		clone.blocks[i] = s.blocks[i]
	}
	return clone
}

// Extend pads the string with zeros if it is shorter than length.
func (s *String) Extend(length int) {
	s.length = max(s.length, length)
	missing := (s.length+StringBlockBytes-1)/StringBlockBytes - len(s.blocks)
	if s.blocks == nil {
		s.blocks = s.first[:0]
	}
	if s.blocks = append(s.blocks, make([]stringBlock, missing)...); len(s.blocks) > 1 {
		s.first[0] = stringBlock{}
	}
}

// WriteAt copies b to offset, extending the string as needed.
func (s *String) WriteAt(b []byte, offset int) {
	s.Extend(offset + len(b))
	for len(b) > 0 {
		n := copy(s.Writable(offset, min(len(b), StringBlockBytes-offset%StringBlockBytes)), b)
		b, offset = b[n:], offset+n
	}
}

// Writable returns the n bytes at offset, to be changed in place before any other call. They
// must lie within the string, and within one block.
func (s *String) Writable(offset, n int) []byte {
	block, start := &s.blocks[offset/StringBlockBytes], offset%StringBlockBytes
	length := max(len(block.data), start+n)
	if block.shared || length > cap(block.data) {
		// Grow by an eighth, and never past the block: doubling would waste too much.
		room := min(max(length, len(block.data)*9/8), StringBlockBytes)
		*block = stringBlock{data: append(slices.Grow([]byte(nil), room), block.data...)}
	}
	block.data = block.data[:length]
	return block.data[start : start+n]
}

// Range yields the bytes from start up to end, which is at most Len, in read-only pieces.
func (s *String) Range(start, end int) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for start < end {
			data, at := s.blocks[start/StringBlockBytes].data, start%StringBlockBytes
			if at >= len(data) {
				data = zeroBlock[:]
			}
			piece := data[at:min(len(data), at+end-start)]
			if !yield(piece) {
				return
			}
			start += len(piece)
		}
	}
}

// ReadAt fills dst from offset on. Bytes past the end of the string read as zero.
func (s *String) ReadAt(dst []byte, offset int) {
	for piece := range s.Range(offset, min(offset+len(dst), s.length)) {
		dst = dst[copy(dst, piece):]
	}
	clear(dst)
}

// Bytes returns the whole string, read-only. It is a copy unless it fits one block.
func (s *String) Bytes() []byte {
	if len(s.blocks) == 1 && len(s.blocks[0].data) == s.length {
		return s.blocks[0].data
	}
	flat := make([]byte, s.length)
	s.ReadAt(flat, 0)
	return flat
}

// Encode writes the length, then the offset and bytes of each block that is not all zero.
func (s *String) Encode(e *Encoder) {
	e.Len(s.length)
	for i := range s.blocks {
		if data := bytes.TrimRight(s.blocks[i].data, "\x00"); len(data) > 0 {
			e.Boundary()
			e.Len(i * StringBlockBytes)
			e.Bytes(data)
		}
	}
}

func (s *String) Decode(r *codec.Reader, first bool, _ *Config) {
	if first {
		s.Extend(r.Below(MaxStringBytes + 1))
	}
	for r.More() {
		offset, data := r.Below(s.length), r.Bytes()
		if offset+len(data) > s.length {
			r.Fail()
			return
		}
		s.WriteAt(data, offset)
	}
}
