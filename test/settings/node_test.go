package settings

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/cluster/shard"
	"github.com/flotilla-kv/flotilla/fsm/keyspace"
	"github.com/flotilla-kv/flotilla/test/harness"
	"github.com/flotilla-kv/flotilla/test/wire"
)

var alone = harness.Config{Nodes: 1, Shards: 1}

func dial(t *testing.T, addr string) *wire.Conn {
	conn, err := wire.Dial(addr)
	require.NoError(t, err)
	t.Cleanup(func() { conn.Close() })
	return conn
}

func say(t *testing.T, conn *wire.Conn, line string) string {
	reply, err := conn.Do(strings.Split(line, " ")...)
	require.NoError(t, err, line)
	return string(reply.Raw)
}

func TestSettingsTakeEffectOrAreRefused(t *testing.T) {
	t.Parallel()
	n := harness.Start(t, harness.Config{Nodes: 1, Shards: 1, Args: []string{"--maxmemory", "1GiB"}}).Nodes[0]
	conn := dial(t, n.Addr)

	t.Run("all or nothing", func(t *testing.T) {
		assert.ErrorContains(t, set(n, "maxclients", "77", "timeout", "x"), "'timeout') - argument couldn't be parsed")
		assert.ErrorContains(t, set(n, "maxclients", "77", "port", "1"), "'port') - can't set immutable config")
		assert.ErrorContains(t, set(n, "maxclients", "77", "hz", "10"), "'hz') - this setting would have no effect")
		assert.ErrorContains(t, set(n, "appendonly", "no"), "immutable")
		assert.ErrorContains(t, set(n, "shards", "1"), "immutable")
		assert.NoError(t, have("maxclients", "10000", n))
		assert.NoError(t, set(n, "port", strconv.Itoa(n.Port), "appendonly", "YES", "databases", strconv.Itoa(keyspace.Databases)))
		assert.NoError(t, have("proto-max-bulk-len", strconv.Itoa(shard.MaxRequestBytes), n))
		assert.Equal(t, "+OK\r\n", say(t, conn, "CONFIG REWRITE"))
	})
	t.Run("maxmemory", func(t *testing.T) {
		say(t, conn, "SET a "+strings.Repeat("x", 2000))
		require.NoError(t, set(n, "maxmemory", "1k"))
		assert.Contains(t, say(t, conn, "SET b 1"), "-OOM")
		require.NoError(t, set(n, "maxmemory", "0"))
		assert.Equal(t, "+OK\r\n", say(t, conn, "SET b 1"))
		assert.NoError(t, have("maxmemory", "1073741824", n))
	})
	t.Run("maxclients", func(t *testing.T) {
		require.NoError(t, set(n, "maxclients", "1"))
		reply, err := dial(t, n.Addr).Receive()
		require.NoError(t, err)
		assert.Equal(t, "ERR max number of clients reached", string(reply.Text))
		assert.Equal(t, "+OK\r\n", say(t, conn, "CONFIG SET maxclients 100"))
	})
	t.Run("timeout", func(t *testing.T) {
		subscriber, blocked := dial(t, n.Addr), dial(t, n.Addr)
		say(t, subscriber, "SUBSCRIBE news")
		require.NoError(t, blocked.Send("BLPOP", "queue", "0"))
		require.NoError(t, harness.Await(func() error {
			if count, err := n.InfoInt("clients", "blocked_clients"); count != 1 {
				return errors.Join(err, errors.New("nobody is blocked"))
			}
			return nil
		}))
		say(t, conn, "CONFIG SET timeout 1")
		_, err := conn.Receive()
		require.ErrorIs(t, err, io.EOF)

		assert.Contains(t, say(t, subscriber, "PING"), "pong")
		_, err = n.Do("RPUSH", "queue", "job")
		require.NoError(t, err)
		reply, err := blocked.Receive()
		require.NoError(t, err)
		assert.Contains(t, string(reply.Raw), "job")
	})
	t.Run("loglevel", func(t *testing.T) {
		require.NoError(t, set(n, "loglevel", "warning"))
		require.NoError(t, n.Stop())
		assert.Contains(t, n.Log(), "msg=serving")
		assert.NotContains(t, n.Log(), "msg=stopped")
	})
}

func TestAFileFromRedisStartsANodeAndFlagsOverrideIt(t *testing.T) {
	t.Parallel()
	c := harness.Prepare(t, alone)
	n := c.Nodes[0]
	giveFile(t, strings.ReplaceAll(`# Carried over.
bind 127.0.0.1 -::1
protected-mode yes
port 1
dir ./
daemonize yes
pidfile node.pid
logfile "node.log"
appendonly no
MaxMemory 2GB
client-output-buffer-limit normal 0 0 0
client-output-buffer-limit replica 256mb 64mb 60
`, "\n", "\r\n"), n)
	require.NoError(t, c.StartAll())
	assert.NoError(t, have("maxmemory", "2147483648", n))
	pid, err := os.ReadFile(filepath.Join(n.Dir, "node.pid"))
	require.NoError(t, err)
	assert.Equal(t, strconv.Itoa(n.Pid())+"\n", string(pid))

	log := filepath.Join(n.Dir, "node.log")
	require.NoError(t, os.Rename(log, log+".1"))
	require.NoError(t, n.Stop())
	assert.NoFileExists(t, filepath.Join(n.Dir, "node.pid"))
	assert.Empty(t, n.Log())
	for path, want := range map[string]string{
		log + ".1": `not followed" directives="appendonly bind(-::1) client-output-buffer-limit daemonize"`,
		log:        "msg=stopped",
	} {
		text, err := os.ReadFile(path)
		require.NoError(t, err)
		assert.Contains(t, string(text), want)
	}
}

func TestAFileThatCannotBeFollowedStopsTheStart(t *testing.T) {
	t.Parallel()
	n := harness.Prepare(t, alone).Nodes[0]
	edit := giveFile(t, "", n)
	for text, want := range map[string]string{
		"\ntimeuot 5":                    `line 2: there is no setting "timeuot"; the nearest is "timeout"`,
		`rename-command FLUSHALL ""`:     "line 1: rename-command: it guards access",
		"logfile /no/such/folder/to.log": "logfile: ",
	} {
		edit(text)
		_, stderr, err := harness.Run(n.CommandLine()...)
		assert.Error(t, err, text)
		assert.Contains(t, stderr, want)
	}
}
