//go:build redis

package dump_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/fsm/fsmtest"
	"github.com/flotilla-kv/flotilla/fsm/resp"
	"github.com/flotilla-kv/flotilla/persistence/rdb"
	"github.com/flotilla-kv/flotilla/test/oracle"
	"github.com/flotilla-kv/flotilla/test/wire"
)

var versions = []oracle.Version{oracle.Redis74, oracle.Redis88, oracle.Valkey}

// startRedis starts a server that keeps its data in the file at path, and checks all that it loads.
func startRedis(t *testing.T, version oracle.Version, path string, args ...string) server {
	args = append(args, "--dir", filepath.Dir(path), "--enable-debug-command", "yes", "--sanitize-dump-payload", "yes")
	conn, err := wire.Dial(oracle.Start(t, version, args...).Addr)
	require.NoError(t, err)
	t.Cleanup(func() { conn.Close() })
	return func(args ...string) resp.Value {
		reply, err := conn.Do(args...)
		require.NoError(t, err)
		return reply
	}
}

func newPath(t *testing.T) string { return filepath.Join(t.TempDir(), "dump.rdb") }

// loadInRedis has Redis 7.4 check a file and load it.
func loadInRedis(t *testing.T, file []byte) server {
	path := newPath(t)
	do := startRedis(t, oracle.Redis74, path)
	require.NoError(t, os.WriteFile(path, file, 0o600))
	checker, err := oracle.Redis74.Program("redis-check-rdb")
	require.NoError(t, err)
	output, err := exec.Command(checker, path).CombinedOutput()
	require.NoError(t, err, "%s", output)
	do.run(t, "DEBUG RELOAD NOSAVE")
	return do
}

func TestFilesGoInAndComeOutEqual(t *testing.T) {
	for i, version := range versions {
		t.Run(string(version), func(t *testing.T) {
			path := newPath(t)
			source := startRedis(t, version, path, "--maxmemory-policy", []string{"allkeys-lru", "allkeys-lfu"}[i%2])
			source.fill(t)
			source("FUNCTION", "LOAD", "#!lua name=l\nredis.register_function('f', function() return 1 end)")
			if version == oracle.Redis88 {
				source.run(t, "XADD idempotent IDMP producer message * a b")
			}
			source.run(t, "COPY hash elsewhere DB 15\nSAVE")
			file, err := os.ReadFile(path)
			require.NoError(t, err)

			want := source.contents()
			requireSame(t, want, serve(t, load(t, file, 1000)).contents())
			s := load(t, file, 1<<20)
			requireSame(t, want, serve(t, s).contents())
			s.Do("BF.ADD", "ignored by Redis", "item")
			back := loadInRedis(t, backUp(t, s))
			requireSame(t, want, back.contents())
			if version == oracle.Redis74 {
				assert.Equal(t, source("DEBUG", "DIGEST"), back("DEBUG", "DIGEST"))
			}
		})
	}
}

func TestPayloadsGoBothWaysAndGetRedissEncoding(t *testing.T) {
	for _, version := range versions {
		t.Run(string(version), func(t *testing.T) {
			source, ours, back := startRedis(t, version, newPath(t)), serve(t, fsmtest.New(t)), startRedis(t, oracle.Redis74, newPath(t))
			source.fill(t)
			source.run(t, "PERSIST expiring\nPERSIST hash:large")
			for _, key := range leaves(source("KEYS", "*")) {
				payload := string(source("DUMP", key).Text)
				require.Equal(t, ok, string(ours("RESTORE", key, "0", payload).Raw), key)
				require.Equal(t, ok, string(back("RESTORE", key, "0", string(ours("DUMP", key).Text)).Raw), key)
				encoding := string(ours("OBJECT", "ENCODING", key).Text)
				assert.Equal(t, string(back("OBJECT", "ENCODING", key).Text), encoding, key)
				if version == oracle.Redis74 {
					source("RESTORE", key, "0", payload, "REPLACE")
					assert.Equal(t, string(source("OBJECT", "ENCODING", key).Text), encoding, key)
				}
			}
			want := source.contents()
			requireSame(t, want, ours.contents())
			requireSame(t, want, back.contents())
		})
	}
}

func TestRedisReadsTheOldEncodingsAlike(t *testing.T) {
	for name, old := range oldEncodings() {
		t.Run(name, func(t *testing.T) {
			file := []byte("REDIS0012\xfe\x00\xfd\xff\xff\xff\x7f" + old.body[:1] + "\x01k" + old.body[1:] + "\xff" + little(0, 8))
			requireSame(t, loadInRedis(t, file).contents(), serve(t, load(t, file, 1<<20)).contents())
		})
	}
}

func TestFunctionPayloadsGoBothWays(t *testing.T) {
	do := startRedis(t, oracle.Redis74, newPath(t))
	sources := [][]byte{[]byte("#!lua name=l\nredis.register_function('f', function() return 1 end)\n--" + series("comment", 99))}
	require.Equal(t, ok, string(do("FUNCTION", "RESTORE", string(rdb.FunctionPayload(sources))).Raw))
	got, err := rdb.ParseFunctionPayload(do("FUNCTION", "DUMP").Text, 1<<20)
	require.NoError(t, err)
	assert.Equal(t, sources, got)
}
