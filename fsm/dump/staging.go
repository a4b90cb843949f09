package dump

import (
	"bytes"
	"fmt"
	"strconv"
	"sync"

	"github.com/zeebo/xxh3"

	"github.com/flotilla-kv/flotilla/slots"
)

const stagingPrefix = "flotilla-load:"

// StagingKey names one of the keys under which a value is gathered until it is whole. It is in
// the slot of key, and so moves with it.
func StagingKey(key []byte, role string) []byte {
	return fmt.Appendf(nil, "%s{%d}:%x:%s", stagingPrefix, slotTags()[slots.Of(key)], xxh3.Hash128(key).Bytes(), role)
}

// IsStaging reports whether a key that has a TTL is one of StagingKey's.
func IsStaging(key []byte) bool { return bytes.HasPrefix(key, []byte(stagingPrefix+"{")) }

// slotTags returns, for each slot, the lowest positive number whose digits hash to it.
var slotTags = sync.OnceValue(func() *[slots.Count]uint32 {
	var tags [slots.Count]uint32
	var digits [10]byte
	for n, missing := uint32(1), slots.Count; missing > 0; n++ {
		if tag := &tags[slots.Of(strconv.AppendUint(digits[:0], uint64(n), 10))]; *tag == 0 {
			*tag = n
			missing--
		}
	}
	return &tags
})
