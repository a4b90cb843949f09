//go:build redis

package protocol

import (
	"flag"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/test/compat"
	"github.com/flotilla-kv/flotilla/test/harness"
	"github.com/flotilla-kv/flotilla/test/oracle"
	"github.com/flotilla-kv/flotilla/test/workload"
)

var (
	record   = flag.Bool("record", false, "rewrite the replies in testdata/redis")
	seed     = flag.Uint64("seed", 1, "the seed of the differential test")
	commands = flag.Int("commands", 20_000, "how many commands the differential test sends")
)

// startRedisCluster returns the address of a Redis Cluster of one node.
func startRedisCluster(t *testing.T) string {
	addr := oracle.Start(t, oracle.Redis74, "--cluster-enabled", "yes", "--cluster-announce-ip", "127.0.0.1",
		"--appendonly", "yes", "--appendfsync", "always").Addr
	c := dial(t, addr)
	defer c.Close()
	c.check("CLUSTER ADDSLOTSRANGE 0 16383", "+OK")
	await(t, func() (bool, string) {
		info := c.do("CLUSTER INFO")
		return strings.Contains(info, "cluster_state:ok"), info
	})
	return addr
}

func TestTranscriptsAreWhatRedisSays(t *testing.T) {
	addr := startRedisCluster(t)
	if !*record {
		checkTranscripts(t, addr, redisTranscripts)
		return
	}
	for path, scenes := range transcripts(t, redisTranscripts) {
		for i, scene := range scenes {
			scenes[i] = replay(t, addr, scene)
		}
		require.NoError(t, os.WriteFile(path, []byte(strings.Join(scenes, "\n\n")+"\n"), 0o644))
	}
}

func TestInfoFieldsHaveTheNamesAndSectionsOfRedis(t *testing.T) {
	t.Parallel()
	ours, redis := dial(t, harness.Start(t, lone.config).Nodes[0].Addr), dial(t, startRedisCluster(t))
	fields := func(c *client, args ...string) (names []string) {
		section := ""
		for line := range strings.SplitSeq(string(c.call(args...).Text), "\r\n") {
			if name, _, isField := strings.Cut(line, ":"); isField {
				names = append(names, section+name)
			} else if line != "" {
				section = line + "/"
			}
		}
		return names
	}
	ours.check("CONFIG RESETSTAT", "+OK") // Each error code that has been given is a field.
	own := []string{"# Server/flotilla_version", "# Server/goroutines", "# Memory/used_memory_staged", "# Memory/maxmemory_dataset", "# Persistence/log_bytes", "# Persistence/snapshot_index"}
	assert.Subset(t, append(fields(redis, "INFO"), own...), fields(ours, "INFO"))
	got := fields(ours, "CLUSTER", "INFO")
	assert.Equal(t, fields(redis, "CLUSTER", "INFO")[:len(got)], got)
}

func TestMalformedRequestsGetTheSameErrorsFromRedis(t *testing.T) {
	checkMalformedRequests(t, oracle.Start(t, oracle.Redis74).Addr)
}

func TestRedisSplitsInlineCommandsAlike(t *testing.T) {
	checkInlineCommands(t, oracle.Start(t, oracle.Redis74).Addr)
}

func TestDifferentialThroughAReplicatedShard(t *testing.T) {
	c := harness.Start(t, harness.Config{Shards: 1})
	remote := func(addr string) compat.Target {
		r, err := compat.Dial(addr)
		require.NoError(t, err)
		t.Cleanup(func() { r.Close() })
		return r
	}
	all, err := workload.Select("")
	require.NoError(t, err)
	byOracle := map[workload.Oracle][]*workload.Family{}
	for _, f := range all {
		byOracle[f.Oracle] = append(byOracle[f.Oracle], f)
	}
	for which, version := range map[workload.Oracle]oracle.Version{workload.Redis74: oracle.Redis74, workload.Redis88: oracle.Redis88} {
		d := compat.Differential{
			Oracle: remote(oracle.Start(t, version).Addr), Target: remote(leaderOf(t, c, "").Addr),
			Families: byOracle[which], Seed: *seed, Commands: *commands * len(byOracle[which]) / len(all),
		}
		assert.NoError(t, d.Run())
	}
}
