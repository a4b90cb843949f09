package value

import (
	"encoding/binary"
	"math/bits"
	"slices"
	"strconv"

	"github.com/flotilla-kv/flotilla/fsm/resp"
)

// Compact hashes are often full of ids and timestamps, which take half the room in binary.
// So their names and values are squeezed, each into exactly one of these forms:
//
//	squeezeMark  number      a positive decimal integer, big-endian without leading zeros
//	squeezeMark  0  text     text that itself starts with the mark
//	text                     anything else
const (
	squeezeMark = 0xff
	// minSqueezedDigits is the length from which a number gets shorter.
	minSqueezedDigits = 4
)

// squeezeScratch has room for any squeezed number.
type squeezeScratch [9]byte

// squeeze returns the form in which text is stored, which may be text or part of scratch.
func squeeze(text []byte, scratch *squeezeScratch) []byte {
	if len(text) > 0 && text[0] == squeezeMark {
		return append([]byte{squeezeMark, 0}, text...)
	}
	if len(text) < minSqueezedDigits || text[0] < '1' || text[0] > '9' {
		return text
	}
	n, ok := resp.ParseInt(text)
	if !ok {
		return text
	}
	binary.BigEndian.PutUint64(scratch[1:], uint64(n))
	squeezed := scratch[bits.LeadingZeros64(uint64(n))/8:]
	squeezed[0] = squeezeMark
	return squeezed
}

// An unsqueezer undoes squeeze. It holds room for the digits of up to batch numbers at a
// time, and never reuses what it has returned.
type unsqueezer struct {
	batch int
	room  []byte
}

func (u *unsqueezer) text(stored []byte) []byte {
	if len(stored) < 2 || stored[0] != squeezeMark {
		return stored
	}
	if stored[1] == 0 {
		return stored[2:]
	}
	var n uint64
	for _, b := range stored[1:] {
		n = n<<8 | uint64(b)
	}
	const maxDigits = 20
	if cap(u.room) < maxDigits {
		u.room = make([]byte, 0, u.batch*maxDigits)
	}
	digits := strconv.AppendUint(u.room, n, 10)
	u.room = digits[len(digits):]
	return slices.Clip(digits)
}

func (u *unsqueezer) field(stored Field) Field {
	return Field{Name: u.text(stored.Name), Value: u.text(stored.Value), Deadline: stored.Deadline}
}
