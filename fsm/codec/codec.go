// Package codec holds the primitives of Flotilla's binary formats: varints and
// length-prefixed strings, with a reader that is safe on any input.
package codec

import (
	"encoding/binary"
	"errors"
	"math"
)

// ErrCorrupt means that the bytes are not what their writer would have written.
var ErrCorrupt = errors.New("corrupt encoding")

// A Writer appends fields to Buf.
type Writer struct{ Buf []byte }

func (w *Writer) Byte(b byte)   { w.Buf = append(w.Buf, b) }
func (w *Writer) Uint(n uint64) { w.Buf = binary.AppendUvarint(w.Buf, n) }
func (w *Writer) Int(n int64)   { w.Buf = binary.AppendVarint(w.Buf, n) }

// Len writes a length, a count or an index.
func (w *Writer) Len(n int) { w.Uint(uint64(n)) }

// Fixed writes n in exactly eight bytes.
func (w *Writer) Fixed(n uint64) { w.Buf = binary.LittleEndian.AppendUint64(w.Buf, n) }

func (w *Writer) Float(f float64) { w.Fixed(math.Float64bits(f)) }

func (w *Writer) Bool(b bool) {
	if b {
		w.Byte(1)
	} else {
		w.Byte(0)
	}
}

// Bytes writes b after its length.
func (w *Writer) Bytes(b []byte) {
	w.Len(len(b))
	w.Buf = append(w.Buf, b...)
}

// Text writes s after its length.
func (w *Writer) Text(s string) {
	w.Len(len(s))
	w.Buf = append(w.Buf, s...)
}

// A Reader reads what a Writer wrote. After its first failure it returns only zero
// values, so that a caller can read a whole message and check Err once.
type Reader struct {
	rest []byte
	err  error
}

// NewReader returns a reader of b.
func NewReader(b []byte) *Reader { return &Reader{rest: b} }

// Err returns ErrCorrupt if a read has failed.
func (r *Reader) Err() error { return r.err }

// Fail marks the input as corrupt, for a caller that finds a field invalid.
func (r *Reader) Fail() { r.rest, r.err = nil, ErrCorrupt }

// More reports whether there are bytes left to read.
func (r *Reader) More() bool { return len(r.rest) > 0 }

// Skip consumes the next byte if it is b, and reports whether it was.
func (r *Reader) Skip(b byte) bool {
	found := len(r.rest) > 0 && r.rest[0] == b
	if found {
		r.rest = r.rest[1:]
	}
	return found
}

// Rest consumes all that is left.
func (r *Reader) Rest() []byte { return r.Take(len(r.rest)) }

// Take consumes n bytes. They are not copied.
func (r *Reader) Take(n int) []byte {
	if n > len(r.rest) {
		r.Fail()
		return nil
	}
	b := r.rest[:n:n]
	r.rest = r.rest[n:]
	return b
}

func (r *Reader) Byte() byte {
	if b := r.Take(1); b != nil {
		return b[0]
	}
	return 0
}

func (r *Reader) Bool() bool { return r.Byte() != 0 }

func (r *Reader) Uint() uint64 {
	n, size := binary.Uvarint(r.rest)
	if size <= 0 {
		r.Fail()
		return 0
	}
	r.rest = r.rest[size:]
	return n
}

func (r *Reader) Int() int64 {
	zigzag := r.Uint()
	return int64(zigzag>>1) ^ -int64(zigzag&1)
}

func (r *Reader) Fixed() uint64 {
	if b := r.Take(8); b != nil {
		return binary.LittleEndian.Uint64(b)
	}
	return 0
}

func (r *Reader) Float() float64 { return math.Float64frombits(r.Fixed()) }

// Below reads a number written by Len, which must be less than limit.
func (r *Reader) Below(limit int) int {
	n := r.Uint()
	if n >= uint64(limit) {
		r.Fail()
		return 0
	}
	return int(n)
}

// Count reads the number of items that follow. As each takes at least a byte, a corrupt
// count cannot make the caller allocate more than the input's size.
func (r *Reader) Count() int { return r.Below(len(r.rest)) }

// Bytes reads a length-prefixed string. It is not copied.
func (r *Reader) Bytes() []byte { return r.Take(r.Count()) }

// Text reads a length-prefixed string.
func (r *Reader) Text() string { return string(r.Bytes()) }
