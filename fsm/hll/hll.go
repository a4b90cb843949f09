// Package hll implements HyperLogLog sketches in the byte format of Redis, so that a string
// can move between the two servers and give the same estimates.
//
//	"HYLL"  encoding  3 unused bytes  cached count  registers
//
// The cached count takes eight bytes, little-endian, and its top bit marks it as stale. There
// are 16384 registers, each holding the highest rank among the elements that hash to it. The
// dense encoding packs them in six bits each, from the least significant bit of a byte up. The
// sparse one lists runs of equal registers, and becomes dense for good when it outgrows a limit.
package hll

import (
	"encoding/binary"
	"errors"
	"slices"
)

const (
	indexBits     = 14
	registerCount = 1 << indexBits
	registerBits  = 6
	registerMask  = 1<<registerBits - 1

	magic       = "HYLL"
	encodingAt  = 4
	cacheAt     = 8
	staleAt     = 15
	staleFlag   = 0x80
	headerBytes = 16

	encodingDense  = 0
	encodingSparse = 1

	// DenseBytes is the length of a dense sketch.
	DenseBytes = headerBytes + registerCount*registerBits/8
	// MaxBytes is a length that no intact sketch passes.
	MaxBytes = headerBytes + 2*registerCount
)

var (
	// ErrNotSketch means that a string lacks the header or the length of a sketch.
	ErrNotSketch = errors.New("hll: not a sketch")
	// ErrCorrupt means that the runs of a sparse sketch do not add up to its registers.
	ErrCorrupt = errors.New("hll: corrupt sketch")
)

// A Budget limits the work of changing a sparse sketch, where each change scans the runs.
type Budget interface {
	Charge(count, each int) error
}

// Limits bound a sketch and the work on it.
type Limits struct {
	SparseBytes int // The length past which a growing sketch becomes dense.
	Budget      Budget
}

// A Sketch is a string whose header Parse has accepted.
//
// Like append, the methods that change a sketch work in place and return the result. They never
// fail on a dense one, nor move it. A sparse one is of no use after a failure.
type Sketch []byte

// New returns an empty sketch.
func New() Sketch {
	s := make(Sketch, headerBytes)
	copy(s, magic)
	s[encodingAt], s[staleAt] = encodingSparse, staleFlag
	return appendRun(s, run{length: registerCount})
}

// Parse checks b's header and length. Corrupt runs are noticed only when they are used.
func Parse(b []byte) (Sketch, error) {
	switch {
	case len(b) < headerBytes || string(b[:len(magic)]) != magic || b[encodingAt] > encodingSparse:
		return nil, ErrNotSketch
	case b[encodingAt] == encodingDense && len(b) != DenseBytes:
		return nil, ErrNotSketch
	case len(b) > MaxBytes:
		return nil, ErrCorrupt
	}
	return b, nil
}

// Dense reports whether s has the dense encoding.
func (s Sketch) Dense() bool { return s[encodingAt] == encodingDense }

// Count estimates the number of distinct elements. It uses a cached count, but never writes one.
func (s Sketch) Count() (int64, error) {
	if s[staleAt]&staleFlag == 0 {
		return int64(binary.LittleEndian.Uint64(s[cacheAt:])), nil
	}
	var h histogram
	if !s.Dense() {
		err := s.eachRun(func(_ int, r run) { h[r.rank] += r.length })
		return h.estimate(), err
	}
	for packed := s[headerBytes:]; len(packed) >= 3; packed = packed[3:] {
		a, b, c, d := unpackFour(packed)
		h[a]++
		h[b]++
		h[c]++
		h[d]++
	}
	return h.estimate(), nil
}

// Add records elements, and reports whether that changed any register.
func (s Sketch) Add(elements [][]byte, limits Limits) (_ Sketch, changed bool, err error) {
	// Many elements are first checked against a table, to spare most of them a scan of the runs.
	const fewElements = 16
	var known *Union
	if len(elements) > fewElements && !s.Dense() {
		if known = new(Union); known.Include(s) != nil {
			known = nil
		}
	}
	for _, element := range elements {
		index, rank := locate(element)
		if known != nil {
			if known.ranks[index] >= rank {
				continue
			}
			known.ranks[index] = rank
		}
		raised := false
		if s, raised, err = s.raise(index, rank, limits); err != nil {
			return nil, false, err
		}
		changed = changed || raised
	}
	if changed {
		s[staleAt] |= staleFlag
	}
	return s, changed, nil
}

// Merge records all the elements of a union. The result is dense if any part of that was.
func (s Sketch) Merge(u *Union, limits Limits) (_ Sketch, err error) {
	if u.dense && !s.Dense() {
		s, err = s.toDense()
	}
	for index := 0; index < registerCount && err == nil; index++ {
		if rank := u.ranks[index]; rank > 0 {
			s, _, err = s.raise(index, rank, limits)
		}
	}
	if err != nil {
		return nil, err
	}
	s[staleAt] |= staleFlag
	return s, nil
}

// raise makes a register at least rank, and reports whether it was less.
func (s Sketch) raise(index int, rank uint8, limits Limits) (_ Sketch, raised bool, err error) {
	if s.Dense() {
		return s, s.raiseDense(index, rank), nil
	}
	if err := limits.Budget.Charge(len(s), 1); err != nil {
		return nil, false, err
	}
	s, raised, err = s.raiseSparse(index, rank, limits.SparseBytes)
	if !errors.Is(err, errOutgrown) {
		return s, raised, err
	}
	if s, err = s.toDense(); err != nil {
		return nil, false, err
	}
	return s, s.raiseDense(index, rank), nil
}

// Covers reports whether s is dense, and adding the elements would leave it as it is.
func (s Sketch) Covers(elements [][]byte) bool {
	return s.Dense() && !slices.ContainsFunc(elements, func(element []byte) bool {
		index, rank := locate(element)
		pair, shift := s.denseRegister(index)
		return uint8(binary.LittleEndian.Uint16(pair)>>shift)&registerMask < rank
	})
}

// denseRegister returns the two bytes that hold a register. The last ends where the sketch does.
func (s Sketch) denseRegister(index int) (pair []byte, shift int) {
	at := min(index*registerBits/8, DenseBytes-headerBytes-2)
	return s[headerBytes+at:], index*registerBits - 8*at
}

func (s Sketch) raiseDense(index int, rank uint8) bool {
	pair, shift := s.denseRegister(index)
	word := binary.LittleEndian.Uint16(pair)
	if uint8(word>>shift)&registerMask >= rank {
		return false
	}
	binary.LittleEndian.PutUint16(pair, word&^(registerMask<<shift)|uint16(rank)<<shift)
	return true
}

// unpackFour returns the dense registers that the first three bytes hold.
func unpackFour(packed []byte) (a, b, c, d uint8) {
	x, y, z := packed[0], packed[1], packed[2]
	return x & registerMask, (x>>6 | y<<2) & registerMask, (y>>4 | z<<4) & registerMask, z >> 2
}

// A Union is the registers of any number of sketches together. Its zero value is empty.
type Union struct {
	ranks [registerCount]uint8
	dense bool
}

// Include adds a sketch's elements to the union.
func (u *Union) Include(s Sketch) error {
	if !s.Dense() {
		return s.eachRun(func(first int, r run) {
			for i := first; r.rank > 0 && i < first+r.length; i++ {
				u.ranks[i] = max(u.ranks[i], r.rank)
			}
		})
	}
	u.dense = true
	for packed, r := s[headerBytes:], u.ranks[:]; len(r) >= 4; packed, r = packed[3:], r[4:] {
		a, b, c, d := unpackFour(packed)
		r[0], r[1], r[2], r[3] = max(r[0], a), max(r[1], b), max(r[2], c), max(r[3], d)
	}
	return nil
}

// Count estimates the number of distinct elements.
func (u *Union) Count() int64 {
	var h histogram
	for _, rank := range &u.ranks {
		h[rank]++
	}
	return h.estimate()
}
