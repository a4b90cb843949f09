package signal

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func closed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

func TestRaiseWakesExactlyThoseWhoAskedBefore(t *testing.T) {
	var b Broadcast
	b.Raise()
	first, second := b.Next(), b.Next()
	require.False(t, closed(first))
	b.Raise()
	require.True(t, closed(first) && closed(second))
	require.False(t, closed(b.Next()))
}

func TestRingsAreKeptAndCountAsOne(t *testing.T) {
	bell := NewBell()
	bell.Ring()
	bell.Ring()
	require.Len(t, bell, 1)
}
