package cluster

import (
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/test/child"
	"github.com/flotilla-kv/flotilla/test/harness"
)

// startDev returns once dev has printed a command to try, with the pid that it gave for each address.
func startDev(t *testing.T, dir string, port int, addrs []string) (dev *child.Process, pids []int) {
	t.Helper()
	logPath := filepath.Join(t.TempDir(), "dev.log")
	printed := func() string {
		text, err := os.ReadFile(logPath)
		require.NoError(t, err)
		return string(text)
	}
	dev, err := harness.Spawn(logPath, "dev", "--port", strconv.Itoa(port), "--dir", dir)
	require.NoError(t, err)
	t.Cleanup(func() {
		if dev.Running() {
			assert.NoError(t, dev.Stop(harness.Patience))
		}
		if t.Failed() {
			t.Logf("dev printed:\n%s", printed())
		}
	})
	toTry := regexp.MustCompile(`cli --addr .*` + strconv.Itoa(port))
	require.NoError(t, harness.Await(func() error { return harness.Unless(toTry.MatchString(printed()), "dev suggests no command") }))
	for _, addr := range addrs {
		match := regexp.MustCompile(regexp.QuoteMeta(addr) + `.*pid (\d+)`).FindStringSubmatch(printed())
		require.NotNil(t, match, "no pid for %s", addr)
		pid, err := strconv.Atoi(match[1])
		require.NoError(t, err)
		reply, err := (&harness.Node{Addr: addr}).InfoInt("server", "process_id")
		require.NoError(t, err)
		require.EqualValues(t, reply, pid)
		pids = append(pids, pid)
	}
	return dev, pids
}

func TestDevOutlivesANodeStopsThemAllAndFindsItsData(t *testing.T) {
	t.Parallel()
	ports, err := harness.ReservePorts(3, 100, 200, 300)
	require.NoError(t, err)
	t.Cleanup(ports.Release)
	dir, addrs := t.TempDir(), []string{ports.Addr(0), ports.Addr(1), ports.Addr(2)}

	dev, pids := startDev(t, dir, ports.First, addrs)
	status, err := harness.StatusAt(addrs[0])
	require.NoError(t, err)
	assert.Len(t, status.Nodes, 3)
	assert.Len(t, status.Shards, 3)

	for port, mode := range map[int]string{100: "standalone", 200: "sentinel"} {
		info, err := (&harness.Node{Addr: ports.Addr(port + 2)}).Do("INFO")
		require.NoError(t, err)
		assert.Contains(t, string(info.Text), "redis_mode:"+mode)
	}
	require.NoError(t, syscall.Kill(pids[0], syscall.SIGKILL))
	writeSample(t, addrs...)
	require.True(t, dev.Running())

	require.NoError(t, dev.Stop(harness.Patience))
	for _, pid := range pids {
		assert.ErrorIs(t, syscall.Kill(pid, 0), syscall.ESRCH, "pid %d outlived dev", pid)
	}

	startDev(t, dir, ports.First, addrs)
	requireSample(t, addrs...)
}
