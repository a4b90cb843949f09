package value

import (
	"bytes"
	"encoding/binary"
	"math/bits"
)

// This file treats a String as a row of bits. Bit 0 is the most significant one of byte 0, and
// bits past the end read as zero.

// Bit returns the bit at an offset.
func (s *String) Bit(offset int) bool {
	data, at := s.blockData(offset/8/StringBlockBytes), offset/8%StringBlockBytes
	return at < len(data) && data[at]&bitMask(offset) != 0
}

// FlipBit inverts a bit that lies within the string.
func (s *String) FlipBit(offset int) { s.Writable(offset/8, 1)[0] ^= bitMask(offset) }

func bitMask(offset int) byte { return 0x80 >> (offset & 7) }

func (s *String) blockData(index int) []byte {
	if index >= len(s.blocks) {
		return nil
	}
	return s.blocks[index].data
}

// Field returns the number that the 1 to 64 bits from offset on spell.
func (s *String) Field(offset, width int) uint64 {
	var window [9]byte
	s.ReadAt(window[:], offset/8)
	skip := offset % 8
	return (binary.BigEndian.Uint64(window[:])<<skip | uint64(window[8])>>(8-skip)) >> (64 - width)
}

// SetField stores the low width bits of n at offset, and reports whether any bit changed.
// The field must lie within the string.
func (s *String) SetField(offset, width int, n uint64) bool {
	flips := (s.Field(offset, width) ^ n) << (64 - width)
	changed := flips != 0
	for at, skip := offset/8, offset%8; flips != 0; at, skip = at+1, 0 {
		s.Writable(at, 1)[0] ^= byte(flips >> (56 + skip))
		flips <<= 8 - skip
	}
	return changed
}

// CountBits counts the ones from bit start up to bit end, which lies within the string.
func (s *String) CountBits(start, end int) int {
	count := 0
	for piece := range s.Range(start/8, end/8) {
		for ; len(piece) >= 8; piece = piece[8:] {
			count += bits.OnesCount64(binary.LittleEndian.Uint64(piece))
		}
		for _, b := range piece {
			count += bits.OnesCount8(b)
		}
	}
	return count - s.onesAheadInByte(start) + s.onesAheadInByte(end)
}

// onesAheadInByte counts the ones that come before a bit in its own byte.
func (s *String) onesAheadInByte(offset int) int {
	return bits.OnesCount64(s.Field(offset&^7, 8) >> (8 - offset%8))
}

// FindBit returns the first offset from start up to end that holds bit, or -1. The end lies
// within the string.
func (s *String) FindBit(bit bool, start, end int) int {
	var skipped uint64
	if !bit {
		skipped = ^skipped
	}
	for ; start < end; start++ {
		if start%8 == 0 {
			start = 8 * s.skipWords(skipped, start/8, end/8)
		}
		if start < end && s.Bit(start) == bit {
			return start
		}
	}
	return -1
}

// skipWords returns a byte offset from start to end, before which every word equals word.
func (s *String) skipWords(word uint64, start, end int) int {
	for piece := range s.Range(start, end) {
		for ; len(piece) >= 8 && binary.LittleEndian.Uint64(piece) == word; piece = piece[8:] {
			start += 8
		}
		if len(piece) > 0 {
			break
		}
	}
	return start
}

// A BitOp is a way to combine strings.
type BitOp uint8

// The operations of BITOP. BitNot takes one string.
const (
	BitAnd BitOp = iota
	BitOr
	BitXor
	BitNot
)

var onesBlock = bytes.Repeat([]byte{0xff}, StringBlockBytes)

// CombineBits applies op to one string or more, padded with zeros to the longest. Runs of zeros
// take no more memory in the result than in a string that was written bit by bit.
func CombineBits(op BitOp, sources []*String) *String {
	result := &String{}
	for _, source := range sources {
		result.Extend(source.length)
	}
	block := make([]byte, 0, min(result.length, StringBlockBytes))
	for i := range result.blocks {
		block = append(block[:0], sources[0].blockData(i)...)
		if op == BitNot {
			block = BitXor.combine(block, onesBlock[:min(StringBlockBytes, result.length-i*StringBlockBytes)])
		}
		for _, source := range sources[1:] {
			block = op.combine(block, source.blockData(i))
		}
		result.WriteAt(bytes.TrimRight(block, "\x00"), i*StringBlockBytes)
	}
	return result
}

// combine changes dst in place. Both slices, and the result, stand for themselves and then zeros.
func (op BitOp) combine(dst, src []byte) []byte {
	common := min(len(dst), len(src))
	order, i := binary.LittleEndian, 0
	for ; i+8 <= common; i += 8 {
		order.PutUint64(dst[i:], op.apply(order.Uint64(dst[i:]), order.Uint64(src[i:])))
	}
	for ; i < common; i++ {
		dst[i] = byte(op.apply(uint64(dst[i]), uint64(src[i])))
	}
	if op == BitAnd {
		return dst[:common]
	}
	return append(dst, src[common:]...)
}

func (op BitOp) apply(a, b uint64) uint64 {
	switch op {
	case BitAnd:
		return a & b
	case BitOr:
		return a | b
	default:
		return a ^ b
	}
}
