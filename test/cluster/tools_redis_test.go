//go:build redis

package cluster

import (
	"context"
	"os/exec"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/test/harness"
	"github.com/flotilla-kv/flotilla/test/oracle"
)

func runTool(t *testing.T, version oracle.Version, name string, args ...string) string {
	t.Helper()
	program, err := version.Program(name)
	require.NoError(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), 2*harness.Patience)
	defer cancel()
	output, err := exec.CommandContext(ctx, program, args...).CombinedOutput()
	require.NoError(t, err, "%s %q printed: %s", name, args, output)
	return string(output)
}

func TestRedisToolsWorkUnmodified(t *testing.T) {
	for name, version := range map[string]oracle.Version{"7.4": oracle.Redis74, "8.8": oracle.Redis88} {
		t.Run(name, func(t *testing.T) {
			c := harness.Start(t, harness.Config{})
			tags, first, last := shardTags(t, c), strconv.Itoa(c.Nodes[0].Port), strconv.Itoa(c.Nodes[2].Port)

			t.Run("redis-cli -c", func(t *testing.T) {
				for _, key := range tags {
					assert.Equal(t, "OK\n", runTool(t, version, "redis-cli", "-c", "-p", first, "SET", key, "v"+key))
					assert.Equal(t, "v"+key+"\n", runTool(t, version, "redis-cli", "-c", "-p", last, "GET", key))
				}
			})
			t.Run("redis-cli --cluster check", func(t *testing.T) {
				output := runTool(t, version, "redis-cli", "--cluster", "check", c.Nodes[0].Addr)
				assert.Contains(t, output, "keys in 3 masters")
				assert.Contains(t, output, "All nodes agree about slots configuration")
				assert.Contains(t, output, "All 16384 slots covered")
				assert.NotRegexp(t, "WARNING|ERR", output)
			})
			t.Run("redis-benchmark --cluster", func(t *testing.T) {
				output := runTool(t, version, "redis-benchmark", "--cluster", "-p", first, "-t", "set,get,incr,mset", "-n", "1000", "-c", "12", "-q")
				assert.Regexp(t, `(?s)SET: [\d.]+ requests.*GET: [\d.]+ requests.*INCR: [\d.]+ requests.*MSET \(10 keys\): [\d.]+ requests`, output)
				assert.NotRegexp(t, "(?i)warning|error", output)
				for _, shard := range statusOf(t, c).Shards {
					assert.Greater(t, shard.Keys, 1, "shard %d", shard.ID)
				}
			})
		})
	}
}
