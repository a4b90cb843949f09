package codec

import (
	"math/bits"
	"sync"
)

// Buffers of 2^minSpareBits to 2^maxSpareBits bytes are kept for reuse. Smaller ones are cheap to
// make, and larger ones rare.
const minSpareBits, maxSpareBits = 12, 23

var spares [maxSpareBits + 1]sync.Pool

// Borrow returns an empty buffer with room for size bytes. Beyond its length it may hold anything.
func Borrow(size int) []byte {
	class := bits.Len(uint(size - 1))
	if class < minSpareBits || class > maxSpareBits {
		return make([]byte, 0, size)
	}
	if spare, ok := spares[class].Get().(*[]byte); ok {
		return *spare
	}
	return make([]byte, 0, 1<<class)
}

// Return offers for reuse a buffer that nothing points into any more.
func Return(b []byte) {
	if class := bits.Len(uint(cap(b))) - 1; minSpareBits <= class && class <= maxSpareBits {
		spares[class].Put(new(b[:0]))
	}
}
