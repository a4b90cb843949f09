package hll

import (
	"errors"
	"slices"
)

// A sparse sketch is a series of runs in three forms. Lengths and ranks are stored less one.
//
//	00llllll           up to 64 empty registers
//	01llllll llllllll  up to 16384 empty registers
//	1rrrrrll           up to 4 registers of one rank, which is at most 32
//
// The same registers can be written in many ways. Runs are split and joined here exactly when
// Redis does it, since that decides the bytes, and when the sketch becomes dense.
const (
	longEmptyFlag = 0x40
	rankFlag      = 0x80

	maxShortEmptyRun = 64
	maxRankRun       = 4
	maxSparseRank    = 32

	// joinSteps is how far the search for runs to join goes after a change.
	joinSteps = 5
)

// errOutgrown means that a change needs the dense encoding, and has not been made.
var errOutgrown = errors.New("hll: too large for the sparse encoding")

// A run is some neighbouring registers of equal rank.
type run struct {
	length int
	rank   uint8
}

// runAt decodes the run that starts at a byte, and returns where the next one starts.
func (s Sketch) runAt(at int) (r run, next int) {
	b := s[at]
	switch {
	case b >= rankFlag:
		return run{length: int(b&3) + 1, rank: b>>2&31 + 1}, at + 1
	case b < longEmptyFlag:
		return run{length: int(b) + 1}, at + 1
	case at+1 == len(s): // Redis reads the missing byte as zero.
		return run{length: int(b&63)<<8 + 1}, at + 1
	}
	return run{length: int(b&63)<<8 + int(s[at+1]) + 1}, at + 2
}

func appendRun(dst []byte, r run) []byte {
	switch n := r.length - 1; {
	case r.length == 0:
		return dst
	case r.rank > 0:
		return append(dst, rankFlag|(r.rank-1)<<2|byte(n))
	case r.length <= maxShortEmptyRun:
		return append(dst, byte(n))
	default:
		return append(dst, longEmptyFlag|byte(n>>8), byte(n))
	}
}

// eachRun visits the runs, each with the index of its first register, while they stay in range.
func (s Sketch) eachRun(visit func(first int, r run)) error {
	first := 0
	for at := headerBytes; at < len(s); {
		var r run
		if r, at = s.runAt(at); first+r.length > registerCount {
			return ErrCorrupt
		}
		visit(first, r)
		first += r.length
	}
	if first != registerCount {
		return ErrCorrupt
	}
	return nil
}

func (s Sketch) toDense() (Sketch, error) {
	dense := make(Sketch, DenseBytes)
	copy(dense, s[:headerBytes])
	dense[encodingAt] = encodingDense
	return dense, s.eachRun(func(first int, r run) {
		for i := first; r.rank > 0 && i < first+r.length; i++ {
			dense.raiseDense(i, r.rank)
		}
	})
}

func (s Sketch) raiseSparse(index int, rank uint8, maxBytes int) (_ Sketch, raised bool, err error) {
	if rank > maxSparseRank {
		return s, false, errOutgrown
	}
	// Find the register's run, and make index count from its start.
	previous, at := headerBytes, headerBytes
	var old run
	var next int
	for ; ; previous, at, index = at, next, index-old.length {
		if at == len(s) {
			return s, false, ErrCorrupt
		}
		if old, next = s.runAt(at); index < old.length {
			break
		}
	}
	if old.rank >= rank {
		return s, false, nil
	}
	var scratch [5]byte
	split := appendRun(scratch[:0], run{index, old.rank})
	split = appendRun(split, run{1, rank})
	split = appendRun(split, run{old.length - index - 1, old.rank})
	if growth := len(split) - (next - at); growth > 0 && len(s)+growth > maxBytes {
		return s, false, errOutgrown
	}
	return slices.Replace(s, at, next, split...).joinRuns(previous), true, nil
}

// joinRuns makes one of neighbouring runs that have the same rank, from a byte on.
func (s Sketch) joinRuns(at int) Sketch {
	for step := 0; step < joinSteps && at+1 < len(s); step++ {
		r, next := s.runAt(at)
		if r.rank > 0 {
			if after, _ := s.runAt(next); after.rank == r.rank && r.length+after.length <= maxRankRun {
				s[at] += byte(after.length)
				s = slices.Delete(s, next, next+1)
				continue
			}
		}
		at = next
	}
	return s
}
