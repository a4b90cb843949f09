//go:build redis

package release

import (
	"io"
	"net"
	"os/exec"
	"strings"
	"testing"

	"github.com/creack/pty"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/test/oracle"
)

func TestCLIPrintsAsRedisCLIDoes(t *testing.T) {
	server := oracle.Start(t, oracle.Redis74)
	program, err := oracle.Redis74.Program("redis-cli")
	require.NoError(t, err)
	_, port, err := net.SplitHostPort(server.Addr)
	require.NoError(t, err)
	const values = `{1, 'a "b"\n\200', {}, {{'x', false}, {ok='fine'}}, 5, 6, 7, 8, 9, {double=1.5}, {set={a=true}},` +
		`{map={k={1,2}}}, {map={k={1}}}, {map={}}, {set={}}, true, {verbatim_string={format='txt', string='text'}}}`
	input := "flushall\nget none\nincr n\nkeys none\n" +
		"eval \"redis.setresp(3) return " + strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(values) + "\" 0\n"

	for _, proto := range []string{"2", "3"} {
		for _, onTerminal := range []bool{false, true} {
			// What precedes the first OK is the reply to HELLO, which holds the connection's id.
			_, want, _ := strings.Cut(outputOf(t, exec.Command(program, "-p", port), "hello "+proto+"\n"+input, onTerminal), "OK")
			_, got, _ := strings.Cut(outputOf(t, cliCommand(t, server.Addr), "hello "+proto+"\n"+input, onTerminal), "OK")
			require.Contains(t, want, "fine")
			assert.Equal(t, want, got)
		}
	}
}

func outputOf(t *testing.T, cmd *exec.Cmd, input string, onTerminal bool) string {
	cmd.Stdin = strings.NewReader(input)
	if !onTerminal {
		output, err := cmd.Output()
		require.NoError(t, err)
		return string(output)
	}
	screen, device, err := pty.Open()
	require.NoError(t, err)
	defer screen.Close()
	cmd.Stdout = device
	require.NoError(t, cmd.Start())
	require.NoError(t, device.Close())
	output, _ := io.ReadAll(screen) // A terminal ends with an error.
	require.NoError(t, cmd.Wait())
	return string(output)
}
