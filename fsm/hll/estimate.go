package hll

import (
	"encoding/binary"
	"math"
	"math/bits"
)

// maxRank is the rank of an element whose hash is all zeros above its index.
const maxRank = 64 - indexBits + 1

// locate returns an element's register, and its rank: one more than the number of zeros that
// follow the index in its hash.
func locate(element []byte) (index int, rank uint8) {
	hash := murmur64A(element)
	return int(hash % registerCount), uint8(min(bits.TrailingZeros64(hash>>indexBits)+1, maxRank))
}

// murmur64A is Austin Appleby's MurmurHash64A, with the seed that the format prescribes.
func murmur64A(data []byte) uint64 {
	const seed, multiplier, shift = 0xadc83b19, 0xc6a4a7935bd1e995, 47
	hash := seed ^ uint64(len(data))*multiplier
	for ; len(data) >= 8; data = data[8:] {
		word := binary.LittleEndian.Uint64(data) * multiplier
		hash = (hash ^ (word^word>>shift)*multiplier) * multiplier
	}
	if len(data) > 0 {
		var tail [8]byte
		copy(tail[:], data)
		hash = (hash ^ binary.LittleEndian.Uint64(tail[:])) * multiplier
	}
	hash = (hash ^ hash>>shift) * multiplier
	return hash ^ hash>>shift
}

// A histogram counts the registers of each rank.
type histogram [registerMask + 1]int

// estimate is the improved estimator of Otmar Ertl, "New cardinality estimation algorithms for
// HyperLogLog sketches" (arXiv:1702.01284).
//
// Here and below, float64() rounds each product before it is added. Without it the compiler may
// fuse the two on some processors, and replicas would disagree.
func (h *histogram) estimate() int64 {
	const m, alpha = float64(registerCount), float64(0.5 / math.Ln2)
	z := float64(m * tau(float64(float64(registerCount-h[maxRank])/m)))
	for rank := maxRank - 1; rank >= 1; rank-- {
		z = float64((z + float64(h[rank])) * 0.5)
	}
	z += float64(m * sigma(float64(float64(h[0])/m)))
	count := math.Round(alpha * m * m / z)
	if count >= 1<<63 {
		// Only forged registers get here. Processors differ on the conversion, so fix its
		// result at what Redis answers on x86-64.
		return math.MinInt64
	}
	return int64(count)
}

// sigma corrects for the share x of registers that are empty.
func sigma(x float64) float64 {
	if x == 1 {
		return math.Inf(1)
	}
	sum := x
	for weight, before := 1.0, -1.0; sum != before; weight *= 2 {
		x = float64(x * x)
		before, sum = sum, sum+float64(x*weight)
	}
	return sum
}

// tau corrects for the share 1-x of registers that are full.
func tau(x float64) float64 {
	if x == 0 || x == 1 {
		return 0
	}
	sum := 1 - x
	for weight, before := 0.5, -1.0; sum != before; weight /= 2 {
		x = math.Sqrt(x)
		before, sum = sum, sum-float64(float64((1-x)*(1-x))*weight)
	}
	return sum / 3
}
