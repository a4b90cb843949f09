//go:build redis

package settings

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/node/settings"
	"github.com/flotilla-kv/flotilla/test/harness"
	"github.com/flotilla-kv/flotilla/test/oracle"
)

func TestEveryDirectiveOfRedisIsKnown(t *testing.T) {
	for _, version := range []oracle.Version{oracle.Redis74, oracle.Redis88} {
		reply, err := dial(t, oracle.Start(t, version).Addr).Do("CONFIG", "GET", "*")
		require.NoError(t, err)
		require.NotEmpty(t, reply.Items)
		for pair := range slices.Chunk(reply.Items, 2) {
			assert.True(t, settings.KnownToRedis(string(pair[0].Text)), "%s", pair[0].Text)
		}
	}
}

func TestConfigAnswersAsRedisDoes(t *testing.T) {
	redis, ours := dial(t, oracle.Start(t, oracle.Redis74).Addr), dial(t, harness.Start(t, alone).Nodes[0].Addr)
	lines := []string{
		"SET a", "SET a b c", "SET nonsense 1", "SET timeout x nonsense 1", "SET timeout 1 TIMEOUT 2", "SET Databases 3",
		"SET Timeout -1", "SET timeout +1", "SET maxclients 0", "SET loglevel x", "SET loglevel VERBOSE", "GET LogLevel",
		"SET maxmemory -1", "SET maxmemory 1.5gb", "SET maxmemory 3G", "GET maxmemory", "GET nonsense", "GET timeout time*",
		"SET hash-max-ziplist-entries 1 hash-max-listpack-entries 2", "GET hash-max-ziplist-entries",
	}
	for _, name := range []string{
		"tcp-keepalive", "hash-max-ziplist-entries", "hash-max-ziplist-value", "list-max-ziplist-size", "set-max-intset-entries",
		"set-max-listpack-entries", "set-max-listpack-value", "zset-max-ziplist-entries", "zset-max-ziplist-value",
		"stream-node-max-entries", "stream-node-max-bytes", "hll-sparse-max-bytes",
	} {
		lines = append(lines, "GET "+name)
		for _, value := range []string{"0", "-1", "x", "1kb", "4294967296"} {
			lines = append(lines, "SET "+name+" "+value, "GET "+name)
		}
	}
	for _, line := range lines {
		assert.Equal(t, say(t, redis, "CONFIG "+line), say(t, ours, "CONFIG "+line), line)
	}
}
