package value

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestPackBehavesLikeASliceOfStrings(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	lengths := []int{0, 1, 1, 2, 5, 127, 128, 129, 16383, 16384}
	random := func() []byte {
		return bytes.Repeat([]byte{byte(rng.IntN(4) * 85)}, lengths[rng.IntN(len(lengths))])
	}
	var pack Pack
	var model [][]byte
	for range 2000 {
		from := rng.IntN(len(model) + 1)
		to := min(len(model), from+rng.IntN(2+len(model)/8))
		elems := [][]byte{random(), random()}[:rng.IntN(3)]
		pack.Splice(pack.Skip(0, from), pack.Skip(len(pack), to-len(model)), elems...)
		model = slices.Replace(model, from, to, elems...)

		count, ok := pack.Validate()
		require.True(t, ok)
		require.Equal(t, len(model), count)
		require.True(t, slices.EqualFunc(model, slices.Collect(pack.All()), bytes.Equal))
		require.LessOrEqual(t, cap(pack), 2*len(pack)+packSlackBytes)

		wanted, stride, offset := random(), 1+rng.IntN(3), -1
		for i := 0; i < len(model) && offset < 0; i += stride {
			if bytes.Equal(model[i], wanted) {
				offset = pack.Skip(0, i)
			}
		}
		require.Equal(t, offset, pack.Find(wanted, stride))
	}
}

func TestPackValidateRejectsDamage(t *testing.T) {
	for _, damaged := range []string{
		"\x00", "\x01a", "\x01a\x02", "\x80", "\x80\x00\x00\x80", "\x01a\x01\x05",
		"\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01",
	} {
		_, ok := Pack(damaged).Validate()
		require.False(t, ok, "%q", damaged)
	}
}

func TestListpackSizeKnowsRedisEncodings(t *testing.T) {
	for elem, size := range map[string]int{
		"": 2, "127": 2, "128": 3, "-1": 3, "-4096": 3, "4096": 4, "32768": 5, "8388608": 6,
		"-2147483648": 6, "2147483648": 10, "007": 5,
		strings.Repeat("x", 63): 65, strings.Repeat("x", 64): 67,
		strings.Repeat("x", 126): 130, strings.Repeat("x", 4096): 4103,
	} {
		require.Equal(t, size, ListpackSize([]byte(elem)), elem)
	}
}
