package value

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

const bitmapTestBytes = 3*StringBlockBytes + 5

// bitmapOffset returns a bit that is mostly near the edge of a block.
func bitmapOffset(rng *rand.Rand) int {
	if rng.IntN(5) == 0 {
		return rng.IntN(8 * bitmapTestBytes)
	}
	return min(max(0, rng.IntN(4)*8*StringBlockBytes+rng.IntN(300)-150), 8*bitmapTestBytes-1)
}

// bitmapDigits returns a byte of 0 or 1 for each bit.
func bitmapDigits(s *String) []byte {
	digits := make([]byte, 0, 8*s.Len())
	for _, b := range s.Bytes() {
		digits = append(digits, b>>7, b>>6&1, b>>5&1, b>>4&1, b>>3&1, b>>2&1, b>>1&1, b&1)
	}
	return digits
}

func TestBitmapAgreesWithARowOfDigits(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	for _, s := range []*String{{}, NewString(bytes.Repeat([]byte{0xff}, bitmapTestBytes))} {
		s.Extend(bitmapTestBytes)
		model := bitmapDigits(s)
		clone, cloned := s.Clone().(*String), slices.Clone(model)
		for step := range 1500 {
			offset, n, old := bitmapOffset(rng), rng.Uint64(), uint64(0)
			width := min(1+rng.IntN(64), len(model)-offset)
			for i := range width {
				old, model[offset+i] = old<<1|uint64(model[offset+i]), byte(n>>(width-1-i)&1)
			}
			require.Equal(t, old, s.Field(offset, width))
			require.Equal(t, (old^n)<<(64-width) != 0, s.SetField(offset, width, n))

			a, b, digit := bitmapOffset(rng), bitmapOffset(rng)+1, byte(step%2)
			start, end := min(a, b), max(a, b)
			require.Equal(t, bytes.Count(model[start:end], []byte{1}), s.CountBits(start, end))
			want := bytes.IndexByte(model[start:end], digit)
			if want >= 0 {
				want += start
			}
			require.Equal(t, want, s.FindBit(digit == 1, start, end))

			if step%300 == 299 {
				require.True(t, bytes.Equal(cloned, bitmapDigits(clone)), "a write reached the clone")
				clone, cloned = s.Clone().(*String), slices.Clone(model)
			}
		}
		require.True(t, bytes.Equal(model, bitmapDigits(s)))
	}
}

func TestCombineBitsPadsWithZeros(t *testing.T) {
	rng := rand.New(rand.NewPCG(3, 4))
	for range 20 {
		sources := []*String{{}, {}}
		for _, s := range sources {
			for range rng.IntN(8) {
				s.WriteAt(bytes.Repeat([]byte{byte(rng.Uint32())}, rng.IntN(40)), bitmapOffset(rng)/8)
			}
		}
		length := max(sources[0].Len(), sources[1].Len())
		a, b := make([]byte, length), make([]byte, length)
		sources[0].ReadAt(a, 0)
		sources[1].ReadAt(b, 0)
		var and, or, xor, not []byte
		for i := range length {
			and, or, xor, not = append(and, a[i]&b[i]), append(or, a[i]|b[i]), append(xor, a[i]^b[i]), append(not, ^a[i])
		}
		require.True(t, bytes.Equal(and, CombineBits(BitAnd, sources).Bytes()))
		require.True(t, bytes.Equal(or, CombineBits(BitOr, sources).Bytes()))
		require.True(t, bytes.Equal(xor, CombineBits(BitXor, sources).Bytes()))
		require.True(t, bytes.Equal(not[:sources[0].Len()], CombineBits(BitNot, sources[:1]).Bytes()))
	}
}
