package release

import (
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/creack/pty"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/term"

	"github.com/flotilla-kv/flotilla/test/child"
	"github.com/flotilla-kv/flotilla/test/harness"
)

// A terminal is a pseudo-terminal with a program on it.
type terminal struct {
	screen
	keyboard, device *os.File
	process          *child.Process
}

func openTerminal(t *testing.T, cmd *exec.Cmd, historyPath string) *terminal {
	keyboard, device, err := pty.Open()
	require.NoError(t, err)
	require.NoError(t, pty.Setsize(keyboard, &pty.Winsize{Rows: 50, Cols: 200}))
	cmd.Stdin, cmd.Stdout, cmd.Stderr = device, device, device
	cmd.Env = append(os.Environ(), "TERM=xterm", "FLOTILLA_HISTORY="+historyPath)
	process, err := child.Start(cmd)
	require.NoError(t, err)
	tty := &terminal{keyboard: keyboard, device: device, process: process}
	go func() { _, _ = io.Copy(&tty.screen, keyboard) }()
	t.Cleanup(func() {
		process.Kill()
		_, _ = device.Close(), keyboard.Close()
	})
	return tty
}

// press sends keys, and waits for what they should show.
func (tty *terminal) press(t *testing.T, keys string, shown ...string) {
	t.Helper()
	_, err := tty.keyboard.WriteString(keys)
	require.NoError(t, err)
	tty.await(t, shown...)
}

func TestCLI(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Config{Security: harness.WithTLS})
	leader, err := c.LeaderOf("k")
	require.NoError(t, err)
	addr := "rediss://:" + harness.Password + "@" + c.Others(leader)[0].Addr // So that the key k is redirected.
	access := []string{"--cacert", c.Authority.CertFile, "--cert", c.Authority.Client.CertFile, "--key", c.Authority.Client.KeyFile}

	t.Run("runs its arguments, or a pipe", func(t *testing.T) {
		for _, want := range []struct {
			args, input, stdout, stderr string
			status                      int
		}{
			{args: "rpush {k}list a -1", stdout: "2\n"},
			{args: "lrange {k}list 0 -1", stdout: "a\n-1\n"},
			{args: "-n 2 -x set k", input: "\x00\x1b\n", stdout: "OK\n"},
			{input: "select 2\nget k\n", stdout: "OK\n\x00\x1b\n\n"},
			{input: "multi\nselect 3\nset k \"a\\x20b\"\nexec\nget 'k'", stdout: "OK\nQUEUED\nQUEUED\nOK\nOK\na b\n"},
			{args: "incr {k}list", stderr: "WRONGTYPE", status: 1},
			{input: "nonsense\nping\nquit\nping\n", stdout: "PONG\n", stderr: "unknown command", status: 1},
			{input: "multi\nincr {k}list\nexec\n", stdout: "OK\nQUEUED\nWRONGTYPE Operation against a key holding the wrong kind of value\n", status: 1},
			{args: "--password wrong ping", stderr: "WRONGPASS", status: 1},
		} {
			stdout, stderr, status := cli(t, addr, want.input, append(access, strings.Fields(want.args)...)...)
			assert.Equal(t, want.stdout, stdout, want)
			assert.Contains(t, stderr, want.stderr, want)
			assert.Equal(t, want.status, status, want)
		}
	})

	history := filepath.Join(t.TempDir(), "history")
	t.Run("is a prompt on a terminal", func(t *testing.T) {
		tty := openTerminal(t, cliCommand(t, addr, access...), history)
		tty.await(t, "> ")
		tty.press(t, "setran\t", "ge ", "\x1b[2mkey offset value")
		tty.press(t, "k 0 \"\\x1b[2J\"\r", "Redirected", "(integer) 4", leader.Addr+"> ")
		tty.press(t, "get k\r", `"\x1b[2J"`+"\r\n", "> ")
		tty.press(t, "flushall\x03\x1b[A\r", `"\x1b[2J"`+"\r\n", "> ")
		tty.press(t, "auth "+harness.Password+"\rselect 5\rmulti\r", "[5](TX)> ")
		tty.press(t, "incr k\rexec\r", "QUEUED", "1) (integer) 1", "[5]> ")
		tty.press(t, "set k "+strings.Repeat("a", 5000)+"\r", "(error) a line at the prompt holds 4095", "> ")

		tty.press(t, "blpop {k}none 0\rdel k\r", "0\r\n")
		tty.press(t, "\x03", "interrupted", "[5]> ")
		tty.press(t, "subscribe news\r", "Ctrl-C stops")
		_, err := leader.Do("PUBLISH", "news", "extra")
		require.NoError(t, err)
		tty.await(t, `3) "extra"`)
		tty.press(t, "\x03", "> ")
		tty.press(t, "monitor\r", "Ctrl-C stops")
		_, err = leader.Do("ECHO", "seen")
		require.NoError(t, err)
		tty.await(t, `"ECHO" "seen"`)
		tty.press(t, "\x03", "> ")
		tty.press(t, "get k\r", `"1"`, "> ")

		raw, err := term.GetState(int(tty.device.Fd()))
		require.NoError(t, err)
		tty.press(t, "\x04")
		require.NoError(t, tty.process.Wait(harness.Patience))
		left, err := term.GetState(int(tty.device.Fd()))
		require.NoError(t, err)
		assert.NotEqual(t, raw, left, "the terminal was left raw")
	})

	t.Run("remembers all but passwords", func(t *testing.T) {
		text, err := os.ReadFile(history)
		require.NoError(t, err)
		assert.NotContains(t, string(text), harness.Password)
		tty := openTerminal(t, cliCommand(t, addr, access...), history)
		tty.await(t, "> ")
		tty.press(t, "\x1b[A", "get k")
		require.NoError(t, tty.process.Stop(harness.Patience))
	})
}
