package slots

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// A Range is a first and a last slot, both included.
type Range [2]uint16

// String gives the form that CLUSTER NODES uses: "5" or "0-4".
func (r Range) String() string {
	if r[0] == r[1] {
		return strconv.Itoa(int(r[0]))
	}
	return fmt.Sprintf("%d-%d", r[0], r[1])
}

// Ranges is a list of ranges in ascending order.
type Ranges []Range

// Len returns the number of slots.
func (rs Ranges) Len() int {
	n := 0
	for _, r := range rs {
		n += int(r[1]-r[0]) + 1
	}
	return n
}

func (rs Ranges) String() string {
	parts := make([]string, len(rs))
	for i, r := range rs {
		parts[i] = r.String()
	}
	return strings.Join(parts, ",")
}

// Valid reports whether every range is of slots that exist, and has its first slot first.
func (rs Ranges) Valid() bool {
	return !slices.ContainsFunc(rs, func(r Range) bool { return r[0] > r[1] || r[1] >= Count })
}

// Set returns the slots as a set.
func (rs Ranges) Set() *Set {
	s := &Set{}
	s.Add(rs...)
	return s
}

// With returns the slots that are in rs or in other.
func (rs Ranges) With(other Ranges) Ranges {
	s := rs.Set()
	s.Add(other...)
	return s.Ranges()
}

// Without returns the slots that are in rs and not in other.
func (rs Ranges) Without(other Ranges) Ranges {
	s := rs.Set()
	s.Remove(other...)
	return s.Ranges()
}

// Split divides all slots into n contiguous ranges whose sizes differ by at most one.
func Split(n int) Ranges {
	boundary := func(i int) int { return (i*Count + n/2) / n }
	rs := make(Ranges, n)
	for i := range rs {
		rs[i] = Range{uint16(boundary(i)), uint16(boundary(i+1) - 1)}
	}
	return rs
}

// A Set holds any slots. The zero Set is empty.
type Set [Count / 8]byte

// Add puts every slot of rs in the set.
func (s *Set) Add(rs ...Range) {
	for _, r := range rs {
		for slot := r[0]; slot <= r[1]; slot++ {
			s[slot/8] |= 1 << (slot % 8)
		}
	}
}

// Remove takes every slot of rs out of the set.
func (s *Set) Remove(rs ...Range) {
	for _, r := range rs {
		for slot := r[0]; slot <= r[1]; slot++ {
			s[slot/8] &^= 1 << (slot % 8)
		}
	}
}

// Has reports whether slot is in the set.
func (s *Set) Has(slot uint16) bool { return s[slot/8]&(1<<(slot%8)) != 0 }

// EndOfRun returns the last of the slots that follow slot in the set without a gap, or slot.
func (s *Set) EndOfRun(slot uint16) uint16 {
	for slot < Count-1 && s.Has(slot+1) {
		if next := slot + 1; next%8 == 0 && s[next/8] == 0xff {
			slot += 7
		}
		slot++
	}
	return slot
}

// Ranges returns the set as the fewest ranges.
func (s *Set) Ranges() Ranges {
	var rs Ranges
	for slot := uint16(0); slot < Count; slot++ {
		if s[slot/8] == 0 {
			slot |= 7
		} else if s.Has(slot) {
			rs = append(rs, Range{slot, s.EndOfRun(slot)})
			slot = rs[len(rs)-1][1]
		}
	}
	return rs
}
