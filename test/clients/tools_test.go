package clients

import (
	"context"
	"net"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/test/oracle"
)

// runTool returns all that one of Redis's programs prints.
func runTool(t *testing.T, name, addr, input string, args ...string) string {
	t.Helper()
	host, port, err := net.SplitHostPort(addr)
	require.NoError(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), callTimeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, must(oracle.Redis74.Program(name))(t), append([]string{"-h", host, "-p", port}, args...)...)
	cmd.Stdin = strings.NewReader(input)
	output, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", output)
	return string(output)
}

func TestRedisCLIAndBenchmarkNeedNoClusterMode(t *testing.T) {
	t.Parallel()
	f := start(t, 3)
	node := f.Nodes[0]
	cli := func(input string, args ...string) string {
		return runTool(t, "redis-cli", node.StandaloneAddr, input, args...)
	}
	assert.Equal(t, "OK\n1\n2\n3\n", cli("MSET a 1 b 2 c 3\nMGET a b c\n"))
	assert.Contains(t, cli("RPUSH list x y\r\nSET d 4\r\n", "--pipe"), "errors: 0, replies: 2")
	assert.ElementsMatch(t, []string{"a", "b", "c", "d", "list"}, strings.Fields(cli("", "--scan")))
	assert.Contains(t, cli("", "--bigkeys"), "Sampled 5 keys")
	assert.Equal(t, "0\n", cli("", "-n", "1", "DBSIZE"))

	master := runTool(t, "redis-cli", node.SentinelAddr, "", "SENTINEL", "GET-MASTER-ADDR-BY-NAME", masterName)
	assert.Equal(t, "1\n", runTool(t, "redis-cli", strings.Join(strings.Fields(master), ":"), "", "GET", "a"))

	for _, pipeline := range []string{"1", "16"} {
		report := runTool(t, "redis-benchmark", node.StandaloneAddr, "", "-n", "800", "-r", "1000", "-P", pipeline, "--csv")
		assert.NotRegexp(t, "(?i)error|warning", report)
		assert.Contains(t, report, `"MSET (10 keys)"`)
	}
}
