package dump

import (
	"fmt"

	"github.com/flotilla-kv/flotilla/fsm/value"
)

// A Hold puts deadlines out of reach while a Redis's commands are being replayed. Those come
// late, and must find the keys that they found there. Redis itself says when a key has expired.
type Hold int64

// The holds for the deadlines of keys and of hash fields. Each takes the upper half of the range.
const (
	KeyHold   Hold = 1 << 62
	FieldHold Hold = (value.MaxFieldDeadline + 1) / 2
)

// Apply moves a deadline out of reach, keeping its order among others. Zero, for none, stays.
func (h Hold) Apply(deadline int64) int64 {
	if deadline == 0 {
		return 0
	}
	return int64(h) + min(max(deadline, 1), int64(h)-1)
}

// Release undoes Apply, and reports whether the deadline was held.
func (h Hold) Release(deadline int64) (int64, bool) {
	if deadline <= int64(h) {
		return deadline, false
	}
	return deadline - int64(h), true
}

// MarkerKey names the key of database 0 in which FLOTILLA APPLY counts a slot's steps.
func MarkerKey(slot uint16) []byte {
	return fmt.Appendf(nil, "%s{%d}:follow", stagingPrefix, slotTags()[slot])
}
