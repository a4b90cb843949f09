package stats

import (
	"iter"
	"math"
	"math/bits"
	"time"
)

const (
	// Each doubling of time has 1<<stepBits buckets, so a percentile is at most an eighth too high.
	stepBits = 3
	steps    = 1 << stepBits
	// Longer times than 1<<timeBits nanoseconds, about a minute, count as that.
	timeBits = 36
)

// A Histogram counts times. It has a fixed size and no pointers, so that it is cheap to keep one
// for each command and stripe, and to copy it.
type Histogram struct {
	Count   int64
	buckets [(timeBits - stepBits + 1) * steps]int64
}

func (h *Histogram) add(took time.Duration) {
	nanos := uint64(min(max(took, 0), 1<<timeBits-1))
	shift := max(bits.Len64(nanos)-stepBits-1, 0)
	h.buckets[shift*steps+int(nanos>>shift)]++
	h.Count++
}

// bound returns the least time that is too long for a bucket.
func bound(bucket int) time.Duration {
	shift := max(bucket/steps-1, 0)
	return time.Duration(bucket-shift*steps+1) << shift
}

func (h *Histogram) merge(other *Histogram) {
	for i, n := range other.buckets {
		h.buckets[i] += n
	}
	h.Count += other.Count
}

// Percentile returns a time that so many in a hundred were below.
func (h *Histogram) Percentile(percent float64) time.Duration {
	wanted := max(int64(math.Ceil(float64(h.Count)*percent/100)), 1)
	for i, n := range h.buckets {
		if wanted -= n; wanted <= 0 {
			return bound(i)
		}
	}
	return 0
}

// Doublings yields times that double from 1024 ns on, each with how many were below it. It leaves
// out those that add nothing.
func (h *Histogram) Doublings() iter.Seq2[time.Duration, int64] {
	return func(yield func(time.Duration, int64) bool) {
		var below, yielded int64
		for i, n := range h.buckets {
			below += n
			if limit := bound(i); limit >= 1024 && limit&(limit-1) == 0 && below > yielded {
				if yielded = below; !yield(limit, below) {
					return
				}
			}
		}
	}
}
