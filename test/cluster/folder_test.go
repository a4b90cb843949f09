package cluster

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/test/harness"
)

// requireFailure runs the program, and returns its complaint.
func requireFailure(t *testing.T, args ...string) string {
	t.Helper()
	stdout, stderr, err := harness.Run(args...)
	var exit *exec.ExitError
	require.ErrorAs(t, err, &exit, "%q printed: %s%s", args, stdout, stderr)
	assert.Empty(t, stdout, "%q", args)
	assert.NotEmpty(t, stderr, "%q", args)
	assert.NotContains(t, stderr, "goroutine ", "%q", args)
	return stderr
}

func requireFolderRefused(t *testing.T, n *harness.Node, reason string) {
	t.Helper()
	before := harness.Fingerprint(t, n.Dir)
	complaint := requireFailure(t, n.CommandLine()...)
	assert.Contains(t, complaint, reason)
	assert.Contains(t, complaint, n.Dir)
	assert.Equal(t, before, harness.Fingerprint(t, n.Dir))
}

func TestLockedFolderIsRefusedAndUntouched(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Config{Nodes: 1})
	owner, intruder := c.Nodes[0], harness.Prepare(t, harness.Config{Nodes: 1}).Nodes[0]
	writeSample(t, owner.Addr)
	require.NoError(t, owner.Pause()) // Any change to the folder is then the intruder's.
	intruder.Dir = owner.Dir
	requireFolderRefused(t, intruder, "locked")
	requireFolderRefused(t, owner, "locked") // The same command line, run twice.
	require.NoError(t, owner.Resume())
	requireSample(t, owner.Addr)
}

func TestFolderOfAnotherClusterIsRefusedAndUntouched(t *testing.T) {
	t.Parallel()
	ours, theirs := harness.Start(t, harness.Config{}), harness.Start(t, harness.Config{Nodes: 1})
	writeSample(t, theirs.Addrs()...)
	require.NoError(t, theirs.Nodes[0].Stop())
	n, rightDir := ours.Nodes[0], ours.Nodes[0].Dir
	require.NoError(t, n.Stop())

	n.Dir = theirs.Nodes[0].Dir
	requireFolderRefused(t, n, "another cluster")

	n.Dir = rightDir
	require.NoError(t, ours.StartAll())
	require.NoError(t, theirs.StartAll())
	requireSample(t, theirs.Addrs()...)
}

func TestFolderOfANewerFormatIsRefusedAndUntouched(t *testing.T) {
	t.Parallel()
	n := harness.Start(t, harness.Config{Nodes: 1}).Nodes[0]
	writeSample(t, n.Addr)
	require.NoError(t, n.Stop())
	path := filepath.Join(n.Dir, "node.json")
	identity, err := os.ReadFile(path)
	require.NoError(t, err)
	newer := regexp.MustCompile(`^\{"format":\d+`).ReplaceAll(identity, []byte(`{"format":999`))
	require.NotEqual(t, identity, newer)
	require.NoError(t, os.WriteFile(path, newer, 0o600))

	requireFolderRefused(t, n, "newer format")
}
