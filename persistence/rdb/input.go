package rdb

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"strconv"
)

// segmentBytes is the most of a string that is handled at once.
const segmentBytes = 64 << 10

// An input reads the format's primitives. After its first failure it returns only zeros, so
// its user need check only in loops.
//
// It copies what src has buffered, but consumes that only once it needs more, or is released.
// So it never takes a byte that follows the RDB.
type input struct {
	src    *bufio.Reader // Nil if buf is all there is.
	buf    []byte
	pos    int
	base   int64 // The offset of buf[0].
	peeked int   // How many of buf's last bytes src still holds.
	crc    uint64

	// While holding, the bytes from mark on stay in buf, up to holdBytes of them.
	holding         bool
	mark, holdBytes int

	afford func(bytes int) error // If set, it is asked before a string is decompressed.
	window []byte                // For decompressing.
	err    error
	errAt  int64
}

func (in *input) offset() int64 { return in.base + int64(in.pos) }

// fail records err, if it is the first.
func (in *input) fail(err error) {
	if in.err == nil && err != nil {
		in.err, in.errAt = err, in.offset()
	}
}

func (in *input) corrupt(what string) { in.fail(fmt.Errorf("%w: %s", ErrCorrupt, what)) }

// errTooLong interrupts the reading of a value that cannot be held.
var errTooLong = errors.New("too long to hold")

// fill makes n bytes available, and reports whether it could.
func (in *input) fill(n int) bool {
	done := in.pos
	if in.holding {
		done = in.mark
	}
	switch {
	case in.src == nil:
		in.fail(ErrTruncated)
		return false
	case in.holding && in.pos+n-in.mark > in.holdBytes:
		in.fail(errTooLong)
		return false
	case done > 0:
		in.crc = Checksum(in.crc, in.buf[:done])
		in.buf = in.buf[:copy(in.buf, in.buf[done:])]
		in.base, in.pos, in.mark = in.base+int64(done), in.pos-done, 0
	}
	for len(in.buf)-in.pos < n {
		_, _ = in.src.Discard(in.peeked) // They are buffered, so it cannot fail.
		in.peeked = 0
		if _, err := in.src.Peek(1); err != nil {
			if errors.Is(err, io.EOF) {
				err = ErrTruncated
			}
			in.pos = len(in.buf)
			in.fail(err)
			return false
		}
		arrived, _ := in.src.Peek(min(in.src.Buffered(), segmentBytes))
		in.buf, in.peeked = append(in.buf, arrived...), len(arrived)
	}
	return true
}

var zeros [16]byte

// take consumes n bytes, at most segmentBytes, which are valid until the next read. On failure
// it returns enough zeros for any field of fixed size.
func (in *input) take(n int) []byte {
	if in.err != nil || len(in.buf)-in.pos < n && !in.fill(n) {
		return zeros[:min(n, len(zeros))]
	}
	in.pos += n
	return in.buf[in.pos-n : in.pos]
}

func (in *input) byte() byte { return in.take(1)[0] }

func (in *input) fixed64() uint64 { return binary.LittleEndian.Uint64(in.take(8)) }

// number reads what the format calls a length.
func (in *input) number() uint64 { return in.numberFrom(in.byte()) }

func (in *input) numberFrom(first byte) uint64 {
	switch {
	case first < length14:
		return uint64(first)
	case first < length32:
		return uint64(first-length14)<<8 | uint64(in.byte())
	case first == length32:
		return uint64(binary.BigEndian.Uint32(in.take(4)))
	case first == length64:
		return binary.BigEndian.Uint64(in.take(8))
	}
	in.corrupt("a length is malformed")
	return 0
}

// count reads a number that must not be negative as an int.
func (in *input) count() int {
	n := in.number()
	if n > math.MaxInt {
		in.corrupt("a count is out of range")
		return 0
	}
	return int(n)
}

// times yields n times, or until a failure.
func (in *input) times(n int) func(yield func() bool) {
	return func(yield func() bool) {
		for i := 0; i < n && in.err == nil; i++ {
			if !yield() {
				return
			}
		}
	}
}

func (in *input) stringLength(n uint64) int {
	if n > MaxStringBytes {
		in.fail(fmt.Errorf("%w: a string of %d bytes, which is over 512 MiB", ErrUnsupported, n))
		return 0
	}
	return int(n)
}

// segments reads a string, and passes it to emit in segments of a bounded size.
func (in *input) segments(emit func([]byte)) {
	var n int64
	switch first := in.byte(); first {
	case stringInt8:
		n = int64(int8(in.byte()))
	case stringInt16:
		n = int64(int16(binary.LittleEndian.Uint16(in.take(2))))
	case stringInt32:
		n = int64(int32(binary.LittleEndian.Uint32(in.take(4))))
	case stringLZF:
		in.decompress(emit)
		return
	default:
		for left := in.stringLength(in.numberFrom(first)); left > 0 && in.err == nil; left -= segmentBytes {
			if segment := in.take(min(left, segmentBytes)); in.err == nil {
				emit(segment)
			}
		}
		return
	}
	if in.window = strconv.AppendInt(in.window[:0], n, 10); in.err == nil {
		emit(in.window)
	}
}

// string reads a string into the room of dst.
func (in *input) string(dst []byte) []byte {
	dst = dst[:0]
	in.segments(func(segment []byte) { dst = append(dst, segment...) })
	return dst
}

func (in *input) skipString() { in.segments(func([]byte) {}) }
