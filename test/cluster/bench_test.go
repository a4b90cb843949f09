package cluster

import (
	"bufio"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/test/harness"
)

func TestBenchLeavesOnlyTheDataThatItFound(t *testing.T) {
	c := harness.Start(t, harness.Config{Standalone: true, Security: harness.WithTLS})
	n, client := c.Nodes[0], c.Client()
	defer client.Close()
	set(t, client, "precious", "1")
	args := func(addr, line string) []string {
		return append([]string{
			"bench", "--addr", "rediss://:" + harness.Password + "@" + addr, "--keys", "100", "--duration", "30ms",
			"--cacert", c.Authority.CertFile, "--cert", c.Authority.Client.CertFile, "--key", c.Authority.Client.KeyFile,
		}, strings.Fields(line)...)
	}
	keys := func() (total int64) {
		for _, n := range c.Nodes {
			reply, err := n.Do("DBSIZE")
			require.NoError(t, err)
			total += reply.Int()
		}
		return total
	}
	rows := func(addr, line string) (names []string) {
		stdout, stderr, err := harness.Run(args(addr, line)...)
		require.NoError(t, err, stderr)
		for _, row := range strings.Split(strings.TrimSpace(stdout), "\n")[3:] {
			assert.NotEqual(t, "0", strings.Fields(row)[3], "the rate in %q", row)
			names = append(names, strings.Join(strings.Fields(row)[:3], " "))
		}
		assert.EqualValues(t, 1, keys())
		return names
	}
	failure := func(line string) string {
		stdout, stderr, err := harness.Run(args(n.Addr, line)...)
		assert.Error(t, err, line)
		assert.NotContains(t, stdout, "\nset ", "a run that failed has no figure")
		assert.NotContains(t, stdout+stderr, harness.Password)
		return stderr
	}

	assert.Equal(t, []string{"set 48 1", "set 510 1", "set 48 16", "get 48 1", "get 48 16"}, rows(n.Addr, ""))
	assert.Equal(t, []string{"mixed 4 2", "incr 4 2", "hset 4 2", "zadd 4 2", "queue 4 2"},
		rows(n.StandaloneAddr, "mixed incr hset zadd queue --clients 4 --pipeline 2 --rate 1000 --waitaof"))

	for _, sig := range []syscall.Signal{syscall.SIGTERM, syscall.SIGHUP} {
		if signal.Ignored(sig) { // As under nohup, which the run would inherit.
			continue
		}
		log := filepath.Join(t.TempDir(), "output")
		process, err := harness.Spawn(log, args(n.Addr, "set --clients 3 --duration 1h")...)
		require.NoError(t, err)
		t.Cleanup(process.Kill)
		require.NoError(t, c.Await(func() error { return harness.Unless(keys() > 1, "the run has made no key") }))
		require.NoError(t, syscall.Kill(process.Pid(), sig))
		assert.Error(t, process.Wait(harness.Patience))
		output, _ := os.ReadFile(log)
		assert.Contains(t, string(output), "interrupted")
		assert.EqualValues(t, 1, keys())
	}

	piped := exec.CommandContext(t.Context(), harness.Must(harness.Binary())(t), args(n.Addr, "set get --clients 3 --duration 200ms")...)
	head := harness.Must(piped.StdoutPipe())(t)
	require.NoError(t, piped.Start())
	for lines := bufio.NewScanner(head); lines.Scan() && !strings.HasPrefix(lines.Text(), "WORKLOAD"); {
		t.Log(lines.Text())
	}
	require.NoError(t, head.Close())
	assert.NoError(t, piped.Wait())
	assert.EqualValues(t, 1, keys())

	for line, want := range map[string]string{
		"sett":                        `no workload "sett"`,
		"--clients 0":                 "--clients must be from 1",
		"--value-size big":            "--value-size must be",
		"--value-size 16MiB":          "must be at most 1.0 GiB",
		"set --clients 9500 --keys 1": "maxclients",
		"--duration 0s":               "--duration must be",
		"--password not-the-one":      "WRONGPASS",
	} {
		assert.Contains(t, failure(line), want)
	}

	_, err := n.Do("ACL", "SETUSER", "reader", "on", ">secret", "~*", "+@all", "-set")
	require.NoError(t, err)
	require.NoError(t, c.Await(func() error {
		return harness.Unless(strings.Contains(failure("set --user reader --password secret"), "NOPERM"), "SET is not refused")
	}))

	_, err = n.Do("ACL", "SETUSER", "writer", "on", ">secret", "~*", "+@all", "-del")
	require.NoError(t, err)
	require.NoError(t, c.Await(func() error {
		return harness.Unless(strings.Contains(failure("set --user writer --password secret"), "NOPERM"), "DEL is not refused")
	}))

	_, err = n.Do("CONFIG", "SET", "maxmemory", "1gb")
	require.NoError(t, err)
	assert.Contains(t, failure("set --keys 1000 --value-size 1MiB"), "maxmemory")
	assert.EqualValues(t, 1, keys())
}
