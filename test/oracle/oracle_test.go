//go:build redis

package oracle

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/test/wire"
)

func TestEachVersionServesUntilStopped(t *testing.T) {
	for version, number := range map[Version]string{Redis74: "7.4.", Redis88: "8.8."} {
		server := Start(t, version)
		conn, err := wire.Dial(server.Addr)
		require.NoError(t, err)
		defer conn.Close()

		big := strings.Repeat("x", 32<<20)
		replies, err := conn.Pipeline([]string{"INFO"}, []string{"SET", "k", big},
			[]string{"MGET", "absent", "k"}, []string{"HELLO", "3"}, []string{"PING"})
		require.NoError(t, err)
		require.Contains(t, string(replies[0].Text), "redis_version:"+number)
		require.True(t, replies[2].Items[0].Null)
		require.True(t, big == string(replies[2].Items[1].Text))
		require.Equal(t, "+PONG\r\n", string(replies[4].Raw))

		server.Stop()
		require.Error(t, ping(server.Addr))
	}
}

func TestFailureToStartShowsTheLog(t *testing.T) {
	_, err := Launch(Redis74, t.TempDir(), "--no-such-option", "1")
	require.ErrorContains(t, err, "no-such-option")
}
