package importer

import (
	"io"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestASpoolWrapsAroundAndRefusesMoreThanItsLimit(t *testing.T) {
	s, err := newSpool(t.TempDir(), 8)
	require.NoError(t, err)
	take := func(n int) string {
		b := make([]byte, n)
		_, err := io.ReadFull(s, b)
		require.NoError(t, err)
		return string(b)
	}
	require.NoError(t, s.write([]byte("abcdef")))
	require.Equal(t, "abcd", take(4))
	require.NoError(t, s.write([]byte("ghijkl")))
	require.ErrorContains(t, s.write([]byte("m")), "--spool")
	require.Equal(t, "efghijkl", take(8))
	require.True(t, s.empty())

	s.close(errCopyAgain)
	_, err = s.Read(make([]byte, 1))
	require.ErrorIs(t, err, errCopyAgain)
}
