package harness

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// crashMarks are what the Go runtime prints when a server goes wrong. Killing the server
// afterwards would hide its exit status.
var crashMarks = []string{"\npanic: ", "\nfatal error: ", "WARNING: DATA RACE"}

// Panicked returns an error if the node's log shows that one of its runs went wrong.
func (n *Node) Panicked() error {
	log := "\n" + n.Log()
	for _, mark := range crashMarks {
		if at := strings.Index(log, mark); at >= 0 {
			return fmt.Errorf("%s crashed: %.3000s", n.Addr, log[at:])
		}
	}
	return nil
}

// Start returns a settled cluster that lasts until the test ends.
func Start(t testing.TB, cfg Config) *Cluster {
	t.Helper()
	c := Prepare(t, cfg)
	require.NoError(t, c.StartAll())
	return c
}

// Prepare is New for a test. The test fails if a node crashes, and a failed test shows the end
// of each log and keeps all of it.
func Prepare(t testing.TB, cfg Config) *Cluster {
	t.Helper()
	c, err := New(t.TempDir(), cfg)
	require.NoError(t, err)
	t.Cleanup(func() {
		assert.NoError(t, c.Close())
		for _, n := range c.Nodes {
			assert.NoError(t, n.Panicked())
		}
		if t.Failed() {
			dir := EvidenceDir(t)
			for _, n := range c.Nodes {
				assert.NoError(t, os.WriteFile(filepath.Join(dir, filepath.Base(n.logPath)), []byte(n.Log()), 0o600))
			}
			t.Logf("the whole logs are in %s\n%s", dir, c.Logs())
		}
	})
	return c
}

// EvidenceDir returns a new folder that outlasts the test, for what explains a failure.
func EvidenceDir(t testing.TB) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "flotilla-"+strings.ReplaceAll(t.Name(), "/", "-")+"-")
	require.NoError(t, err)
	return dir
}

// Must unwraps the results of a call, and ends the test if it failed: Must(c.Status())(t).
func Must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		require.NoError(t, err)
		return value
	}
}
