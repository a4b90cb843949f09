//go:build redis

package migrate

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/test/harness"
	"github.com/flotilla-kv/flotilla/test/oracle"
)

func backUp(path, addr string) error {
	if _, stderr, err := harness.Run("backup", path, "--addr", addr); err != nil {
		return fmt.Errorf("%w: %s", err, stderr)
	}
	return nil
}

func backupPath(t *testing.T) string { return filepath.Join(t.TempDir(), "dump.rdb") }

// redisWith starts a Redis on an RDB file.
func redisWith(t *testing.T, path string) *session {
	redis := startRedisSession(t, oracle.Redis74, "--dir", filepath.Dir(path), "--dbfilename", filepath.Base(path))
	redis.awaitInfo("persistence", "\nloading:0")
	return redis
}

func TestRedisLoadsABackupAndImportRestoresIt(t *testing.T) {
	t.Parallel()
	d := startDestination(t, 3)
	d.fillEveryType(true)
	d.do("CONFIG", "SET", "timeout", "777")
	d.do("ACL", "SETUSER", "reader", "on", ">secret", "~app:*", "+get")
	want, node := d.contents(), d.cluster.Nodes[1]
	d.do("BF.ADD", "filter", "item")
	path := backupPath(t)
	require.NoError(t, backUp(path, node.Addr))
	info, err := os.Stat(path)
	require.NoError(t, err)
	assert.Equal(t, os.FileMode(0o600), info.Mode())
	requireSameContents(t, want, redisWith(t, path).contents())

	cli, err := oracle.Redis74.Program("redis-cli")
	require.NoError(t, err)
	fetch := func(addr, flag string) *session {
		path := backupPath(t)
		out, err := exec.Command(cli, "-p", portOf(addr), flag, path).CombinedOutput()
		require.NoError(t, err, "%s", out)
		redis := redisWith(t, path)
		assert.Equal(t, "hi", string(redis.do("FCALL", "hello", "0").Text))
		return redis
	}
	requireSameContents(t, want, fetch(node.StandaloneAddr, "--rdb").contents())
	assert.Empty(t, fetch(node.Addr, "--functions-rdb").contents())

	restored := startDestination(t, 1, "--shards", "2")
	restored.imports(path, "--settings", "--users")
	assert.Equal(t, textsOf(d.do("ACL", "LIST")), textsOf(restored.do("ACL", "LIST")))
	assert.EqualValues(t, 1, restored.do("BF.EXISTS", "filter", "item").Int())
	assert.Equal(t, []string{"timeout", "777"}, textsOf(restored.do("CONFIG", "GET", "timeout")))
	restored.do("DEL", "filter")
	requireSameContents(t, want, restored.contents())

	for _, replica := range [][]string{{"PSYNC", "?", "-1"}, {"SYNC"}, {"REPLCONF", "listening-port", "6379"}} {
		_, err = node.Do(replica...)
		assert.ErrorContains(t, err, "cannot feed a Redis replica")
	}
}

// Redis refuses a file that has a key twice, so loading one shows that no slot came twice.
func TestEachSlotIsFromOneMomentDuringAReshard(t *testing.T) {
	t.Parallel()
	const pairs = 200
	d := startDestination(t, 3)
	pair := func(n int) []string {
		tag := "{" + strconv.Itoa(n%pairs) + "}"
		return []string{"MSET", tag + "a", strconv.Itoa(n), tag + "b", strconv.Itoa(n)}
	}
	for n := range pairs {
		d.do(pair(n)...)
	}
	var work sync.WaitGroup
	var resharded atomic.Bool
	defer work.Wait()
	work.Go(func() {
		defer resharded.Store(true)
		for _, shards := range []string{"5", "2"} {
			_, stderr, err := harness.Run("cluster", "rebalance", "--shards", shards, "--addr", d.addr)
			assert.NoError(t, err, stderr)
		}
	})
	client := d.cluster.Client()
	work.Go(func() {
		defer client.Close()
		for n := pairs; !resharded.Load(); n++ {
			client.Try(pair(n)[1], pair(n))
		}
	})
	var paths []string
	for len(paths) == 0 || !resharded.Load() && len(paths) < 12 {
		paths = append(paths, backupPath(t))
		require.NoError(t, backUp(paths[len(paths)-1], d.cluster.Nodes[len(paths)%3].Addr))
	}
	for _, path := range paths {
		redis := redisWith(t, path)
		require.EqualValues(t, 2*pairs, redis.do("DBSIZE").Int())
		for n := range pairs {
			values := textsOf(redis.do("MGET", pair(n)[1], pair(n)[3]))
			require.Equal(t, values[0], values[1])
		}
	}
}

func TestABackupOutlastsALeaderAndNeverReplacesAFileByHalfOfOne(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Config{Shards: 1, Standalone: true, Failpoints: true})
	source := openSession(t, c.Nodes[0].StandaloneAddr)
	source.run("MSET" + repeated("key:# #"+strings.Repeat("x", 1000), 1000))
	want, path := source.contents(), backupPath(t)

	killMidway := func(choose func(asked, leader *harness.Node) *harness.Node) error {
		leader, err := c.LeaderOf("")
		require.NoError(t, err)
		point, err := c.Arm("backup")
		require.NoError(t, err)
		asked, result := c.Others(leader)[0], make(chan error, 1)
		go func() { result <- backUp(path, asked.Addr) }()
		leader, err = point.Reached()
		require.NoError(t, err)
		choose(asked, leader).Kill()
		require.NoError(t, point.Disarm())
		return <-result
	}
	require.NoError(t, killMidway(func(_, leader *harness.Node) *harness.Node { return leader }))
	requireSameContents(t, want, redisWith(t, path).contents())

	require.NoError(t, c.StartAll())
	earlier := harness.Fingerprint(t, filepath.Dir(path))
	require.Error(t, killMidway(func(asked, _ *harness.Node) *harness.Node { return asked }))
	require.Equal(t, earlier, harness.Fingerprint(t, filepath.Dir(path)))
}
