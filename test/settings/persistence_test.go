package settings

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/test/harness"
)

// answerOf returns the text of the reply to a line of words, or of the error. In a word, _ is a space.
func answerOf(n *harness.Node, line string) string {
	args := strings.Fields(line)
	for i := range args {
		args[i] = strings.ReplaceAll(args[i], "_", " ")
	}
	reply, err := n.Do(args...)
	if err != nil {
		return err.Error()
	}
	return string(reply.Text)
}

func awaitPersistence(t *testing.T, n *harness.Node, lines ...string) {
	t.Helper()
	require.NoError(t, harness.Await(func() error {
		info := answerOf(n, "INFO persistence")
		for _, line := range lines {
			if !strings.Contains(info, "\n"+line+"\r") {
				return fmt.Errorf("no %s in %s", line, info)
			}
		}
		return nil
	}))
}

func TestPersistenceCommandsAndSettingsTakeSnapshots(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Config{Nodes: 1, Shards: 2})
	n := c.Nodes[0]
	expect := func(line, want string) {
		t.Helper()
		require.Contains(t, answerOf(n, line), want, line)
	}
	for i, step := range [][3]string{
		{"SAVE", "OK", "rdb_saves:1"},
		{"BGSAVE SCHEDULE", "Background saving started", "rdb_saves:2"},
		{"BGREWRITEAOF", "rewriting started", "aof_rewrites:1"},
		{"DEBUG RELOAD", "OK", "rdb_saves:3"},
		{"CONFIG SET save 1_2", "OK", "rdb_saves:4"},
	} {
		expect("MSET {k}a 1 {k}b "+strconv.Itoa(i), "OK")
		awaitPersistence(t, n, "rdb_changes_since_last_save:2")
		expect(step[0], step[1])
		awaitPersistence(t, n, step[2], "rdb_changes_since_last_save:0", "rdb_bgsave_in_progress:0", "rdb_last_bgsave_status:ok")
		expect("GET {k}b", strconv.Itoa(i))
	}
	awaitPersistence(t, n, "rdb_last_save_time:"+answerOf(n, "LASTSAVE"))

	expect("CONFIG SET save 3600_1 auto-aof-rewrite-min-size 64kb", "OK")
	expect("SET large "+strings.Repeat("x", 100_000), "OK")
	awaitPersistence(t, n, "rdb_changes_since_last_save:0", "rdb_saves:4")

	expect("CONFIG SET save 1", "Invalid save parameters")
	expect("DEBUG SLEEP 0", "only DEBUG RELOAD")
	expect("SHUTDOWN SAVE NOSAVE", "syntax error")
	expect("SET last word", "OK")
	expect("SHUTDOWN", "EOF")
	require.NoError(t, n.WaitExit())
	require.NoError(t, c.StartAll())
	expect("GET last", "word")
	awaitPersistence(t, n, "rdb_changes_since_last_save:0")
}

func TestANodeThatStopsSavesALongLogUnlessToldNotTo(t *testing.T) {
	c := harness.Start(t, harness.Config{Nodes: 1, Shards: 1})
	n := c.Nodes[0]
	_, err := n.Do("EVAL", "for i = 1, 100000 do redis.call('incr', KEYS[1]) end", "1", "k")
	require.NoError(t, err)
	for _, option := range []string{"NOSAVE", "FORCE"} {
		_, err = n.Do("SHUTDOWN", option)
		require.ErrorIs(t, err, io.EOF)
		require.NoError(t, n.WaitExit())
		require.NoError(t, c.StartAll())
		index, err := n.InfoInt("persistence", "snapshot_index")
		require.NoError(t, err)
		require.Equal(t, option != "NOSAVE", index > 0, option)
	}
}

func TestAnUnsafeFsyncMustBeAllowed(t *testing.T) {
	t.Parallel()
	n := harness.Start(t, harness.Config{Nodes: 1, Shards: 1, Args: []string{"--appendfsync", "everysec"}}).Nodes[0]
	require.Equal(t, 1, strings.Count(n.Log(), "needs allow-unsafe-fsync yes"))
	for _, step := range [][3]string{
		{"appendfsync no", "needs allow-unsafe-fsync yes", "always"},
		{"allow-unsafe-fsync yes", "OK", "always"},
		{"appendfsync no", "OK", "no"},
		{"allow-unsafe-fsync no", "OK", "always"},
		{"allow-unsafe-fsync yes", "OK", "always"},
	} {
		require.Contains(t, answerOf(n, "CONFIG SET "+step[0]), step[1])
		reply, err := n.Do("CONFIG", "GET", "appendfsync")
		require.NoError(t, err)
		require.Equal(t, step[2], string(reply.Items[1].Text), step[0])
	}
}

func TestAFolderOfRedisIsRefusedAndLeftAlone(t *testing.T) {
	t.Parallel()
	n := harness.Prepare(t, harness.Config{Nodes: 1}).Nodes[0]
	require.NoError(t, os.MkdirAll(n.Dir, 0o700))
	require.NoError(t, os.WriteFile(filepath.Join(n.Dir, "dump.rdb"), []byte("REDIS0012"), 0o600))
	before := harness.Fingerprint(t, n.Dir)
	_, stderr, err := harness.Run(n.CommandLine()...)
	require.Error(t, err)
	require.Contains(t, stderr, "flotilla import")
	require.Equal(t, before, harness.Fingerprint(t, n.Dir))
}
