//go:build redis

package scripts

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/test/harness"
	"github.com/flotilla-kv/flotilla/test/oracle"
	"github.com/flotilla-kv/flotilla/test/wire"
)

func TestFunctionPayloadsGoBothWaysWithRedis(t *testing.T) {
	t.Parallel()
	var servers []func(args ...string) string
	for _, addr := range []string{oracle.Start(t, oracle.Redis74).Addr, harness.Start(t, harness.Config{Nodes: 1, Shards: 1}).Nodes[0].Addr} {
		conn, err := wire.Dial(addr)
		require.NoError(t, err)
		t.Cleanup(func() { conn.Close() })
		servers = append(servers, func(args ...string) string {
			reply, err := conn.Do(args...)
			require.NoError(t, err)
			return string(reply.Text)
		})
	}
	both := func(args ...string) { assert.Equal(t, servers[0](args...), servers[1](args...), "%.40q", args) }
	// Redis 7.4.7 can crash in FUNCTION FLUSH, so this stands in for it.
	empty := servers[1]("FUNCTION", "DUMP")
	for _, from := range servers {
		both("FUNCTION", "RESTORE", empty, "FLUSH")
		both("FUNCTION", "LOAD", library(1))
		payload := from("FUNCTION", "DUMP")
		for _, inTheWay := range []string{library(2), "#!lua name=other\nredis.register_function('version', function() return 3 end)"} {
			for _, policy := range []string{"APPEND", "REPLACE", "FLUSH"} {
				both("FUNCTION", "RESTORE", empty, "FLUSH")
				both("FUNCTION", "LOAD", inTheWay)
				both("FUNCTION", "RESTORE", payload, policy)
				both("FCALL", "version", "0")
			}
		}
		both("FUNCTION", "RESTORE", empty)
		both("FUNCTION", "RESTORE", payload)
		both("FUNCTION", "DELETE", "lib")
		both("FUNCTION", "RESTORE", payload)
		both("FCALL", "version", "0")
	}
}
