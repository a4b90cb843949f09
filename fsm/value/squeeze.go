package value

import (
	"math/bits"
	"slices"
	"strconv"

	"github.com/flotilla-kv/flotilla/fsm/resp"
)

// Lists and compact hashes are often full of ids and timestamps, which take half the room in
// binary. They store an element as it is, unless it is a number or could be taken for one:
//
//	10xxxxxx xxxxxxxx...  a natural number, big-endian, in as few bytes as it needs
//	11000000 element      an element that would otherwise read as either of these forms
//
// UTF-8 text starts with neither.
const (
	numberTag      = 0x80
	escapeTag      = 0xc0
	maxNumberBytes = 8
)

// A squeezer has room for either form of a number.
type squeezer [20]byte

func isSqueezedNumber(stored []byte) bool {
	return len(stored) > 0 && len(stored) <= maxNumberBytes && stored[0]&0xc0 == numberTag
}

func isEscaped(stored []byte) bool { return len(stored) > 0 && stored[0] == escapeTag }

// store returns the stored form of elem.
func (s *squeezer) store(elem []byte) []byte {
	if n, ok := resp.ParseInt(elem); ok && n >= 0 && n < 1<<62 {
		stored := s[:(bits.Len64(uint64(n))+2+7)/8]
		for i := len(stored) - 1; i >= 0; i, n = i-1, n>>8 {
			stored[i] = byte(n)
		}
		stored[0] |= numberTag
		return stored
	}
	if isSqueezedNumber(elem) || isEscaped(elem) {
		return append(append(s[:0], escapeTag), elem...)
	}
	return elem
}

// load undoes store.
func (s *squeezer) load(stored []byte) []byte {
	switch {
	case isSqueezedNumber(stored):
		return strconv.AppendInt(s[:0], squeezedNumber(stored), 10)
	case isEscaped(stored):
		return stored[1:]
	}
	return stored
}

func squeezedNumber(stored []byte) int64 {
	n := int64(stored[0] &^ numberTag)
	for _, b := range stored[1:] {
		n = n<<8 | int64(b)
	}
	return n
}

// storeIfShorter is store, but leaves a number of a few digits as text, which is quicker to read.
func (s *squeezer) storeIfShorter(elem []byte) []byte {
	const minDigits = 4
	if 0 < len(elem) && len(elem) < minDigits && elem[0] < numberTag {
		return elem
	}
	return s.store(elem)
}

// An unsqueezer is load for results that must stay valid. It holds room for the digits of
// up to batch numbers at a time, and never reuses what it has returned.
type unsqueezer struct {
	batch int
	room  []byte
}

func (u *unsqueezer) text(stored []byte) []byte {
	if isEscaped(stored) {
		return stored[1:]
	}
	if !isSqueezedNumber(stored) {
		return stored
	}
	const maxDigits = 20
	if cap(u.room) < maxDigits {
		u.room = make([]byte, 0, u.batch*maxDigits)
	}
	digits := strconv.AppendInt(u.room, squeezedNumber(stored), 10)
	u.room = digits[len(digits):]
	return slices.Clip(digits)
}

func (u *unsqueezer) field(stored Field) Field {
	return Field{Name: u.text(stored.Name), Value: u.text(stored.Value), Deadline: stored.Deadline}
}
