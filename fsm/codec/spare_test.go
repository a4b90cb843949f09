package codec

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestBorrowedBufferIsEmptyAndLargeEnoughWhateverWasReturned(t *testing.T) {
	for bits := minSpareBits - 1; bits <= maxSpareBits+1; bits++ {
		for size := 1<<bits - 1; size <= 1<<bits+1; size++ {
			Return(make([]byte, size-1))
			b := Borrow(size)
			require.Empty(t, b)
			require.GreaterOrEqual(t, cap(b), size)
		}
	}
}
