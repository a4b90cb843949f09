package hll

import (
	"sync/atomic"

	"github.com/zeebo/xxh3"
)

// memos remembers recent counts by a 128-bit hash of the sketch. Redis caches a count in the
// sketch itself, which a read here may not change, and hashing is ten times quicker than counting.
var memos [1024]atomic.Pointer[memo]

type memo struct {
	hash  xxh3.Uint128
	count int64
}

// RememberedCount gives what Count does. The seed must be one that clients do not know.
func (s Sketch) RememberedCount(seed uint64) (int64, error) {
	hash := xxh3.Hash128Seed(s, seed)
	place := &memos[hash.Lo%uint64(len(memos))]
	if m := place.Load(); m != nil && m.hash == hash {
		return m.count, nil
	}
	count, err := s.Count()
	if err == nil {
		place.Store(&memo{hash, count})
	}
	return count, err
}
