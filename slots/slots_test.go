package slots

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestKeysMapToTheSlotsOfRedisCluster(t *testing.T) {
	for key, slot := range map[string]uint16{"": 0, "123456789": 12739, "foo": 12182, "a{foo}b": 12182, "{foo}{bar}": 12182} {
		require.Equal(t, slot, Of([]byte(key)), key)
	}
	require.NotEqual(t, Of([]byte("bar")), Of([]byte("foo{}{bar}")), "an empty tag is no tag")
	require.Equal(t, Of([]byte("{bar")), Of([]byte("foo{{bar}}zap")))
}

func TestSplitCoversEverySlotOnce(t *testing.T) {
	require.Equal(t, "0-5460,5461-10922,10923-16383", Split(3).String())
	for _, n := range []int{1, 2, 7, 48, 1000, Count} {
		var set Set
		set.Add(Split(n)...)
		require.Equal(t, Count, Split(n).Len())
		require.Equal(t, Ranges{{0, Count - 1}}, set.Ranges())
	}
}
