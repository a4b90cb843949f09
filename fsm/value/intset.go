package value

import (
	"encoding/binary"
	"math"
	"slices"
	"sort"
)

// An intset is a sorted array of distinct little-endian integers. Its first byte is their
// width: 2, 4 or 8 bytes, enough for the widest that it ever held. The zero value is empty.
type intset []byte

func intsetWidth(n int64) int {
	switch {
	case math.MinInt16 <= n && n <= math.MaxInt16:
		return 2
	case math.MinInt32 <= n && n <= math.MaxInt32:
		return 4
	default:
		return 8
	}
}

func (s intset) width() int {
	if len(s) == 0 {
		return 0
	}
	return int(s[0])
}

func (s intset) len() int {
	if len(s) == 0 {
		return 0
	}
	return (len(s) - 1) / s.width()
}

func (s intset) offset(i int) int { return 1 + i*s.width() }

func (s intset) at(i int) int64 {
	switch b := s[s.offset(i):]; s.width() {
	case 2:
		return int64(int16(binary.LittleEndian.Uint16(b)))
	case 4:
		return int64(int32(binary.LittleEndian.Uint32(b)))
	default:
		return int64(binary.LittleEndian.Uint64(b))
	}
}

func (s intset) put(i int, n int64) {
	var b [8]byte
	binary.LittleEndian.PutUint64(b[:], uint64(n))
	copy(s[s.offset(i):], b[:s.width()])
}

// find returns the place of n, or where it would go.
func (s intset) find(n int64) (int, bool) {
	count := s.len()
	i := sort.Search(count, func(i int) bool { return s.at(i) >= n })
	return i, i < count && s.at(i) == n
}

func (s *intset) add(n int64) (added bool) {
	i, found := s.find(n)
	if found {
		return false
	}
	width := max(s.width(), intsetWidth(n))
	size := 1 + (s.len()+1)*width
	if width > s.width() || size > cap(*s) {
		*s = s.resized(width, size)
	}
	*s = (*s)[:size]
	copy((*s)[s.offset(i+1):], (*s)[s.offset(i):])
	s.put(i, n)
	return true
}

func (s *intset) remove(n int64) (found bool) {
	i, found := s.find(n)
	if found {
		*s = slices.Delete(*s, s.offset(i), s.offset(i+1))
		if 2*len(*s)+packSlackBytes < cap(*s) {
			*s = slices.Clone(*s)
		}
	}
	return found
}

// resized returns a copy of the given width, in the smallest allocation with room for size.
func (s intset) resized(width, size int) intset {
	resized := slices.Grow(intset(nil), size)[:1+s.len()*width]
	if resized[0] = byte(width); width == s.width() {
		copy(resized, s)
		return resized
	}
	for i := range s.len() {
		resized.put(i, s.at(i))
	}
	return resized
}

// valid reports whether s, which may be any bytes, is an intset.
func (s intset) valid() bool {
	if width := s.width(); len(s) > 0 && (width != 2 && width != 4 && width != 8 || (len(s)-1)%width != 0) {
		return false
	}
	for i := 1; i < s.len(); i++ {
		if s.at(i-1) >= s.at(i) {
			return false
		}
	}
	return true
}
