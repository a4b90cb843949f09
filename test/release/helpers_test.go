// Package release tests what ships: the prompt, installing, upgrading, and the stored formats.
package release

import (
	"fmt"
	"os/exec"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/test/harness"
)

// A screen collects what a running program prints.
type screen struct {
	mu     sync.Mutex
	unread string
}

func (s *screen) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.unread += string(p)
	return len(p), nil
}

// await waits for texts in turn, each after all that has been awaited before.
func (s *screen) await(t *testing.T, texts ...string) {
	t.Helper()
	for _, text := range texts {
		require.NoError(t, harness.Await(func() error {
			s.mu.Lock()
			defer s.mu.Unlock()
			_, rest, found := strings.Cut(s.unread, text)
			if !found {
				return fmt.Errorf("%q is not in %q", text, s.unread)
			}
			s.unread = rest
			return nil
		}))
	}
}

func cliCommand(t *testing.T, addr string, args ...string) *exec.Cmd {
	program, err := harness.Binary()
	require.NoError(t, err)
	return exec.CommandContext(t.Context(), program, append([]string{"cli", "--addr", addr}, args...)...)
}

// cli runs `flotilla cli` to its end, with input on a pipe.
func cli(t *testing.T, addr, input string, args ...string) (stdout, stderr string, status int) {
	var out, errOut strings.Builder
	cmd := cliCommand(t, addr, args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(input), &out, &errOut
	require.NoError(t, cmd.Start())
	_ = cmd.Wait() // The status says how it ended.
	return out.String(), errOut.String(), cmd.ProcessState.ExitCode()
}

func mustRun(t *testing.T, args ...string) string {
	t.Helper()
	stdout, stderr, err := harness.Run(args...)
	require.NoError(t, err, stderr)
	return stdout
}
