package damage

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/test/harness"
)

func setAside(t *testing.T, n *harness.Node) []string {
	t.Helper()
	folders, err := filepath.Glob(filepath.Join(n.Dir, "damaged-*"))
	require.NoError(t, err)
	return folders
}

func TestDamagedNodeRebuildsFromItsPeersAndKeepsTwoOldFolders(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Config{Shards: 1, Args: smallLog})
	n, rng := c.Nodes[0], seeded(3)
	n.Join = nil // It has only what its folder says, and who calls it.
	outgrowLog(t, c, c.Nodes...)
	var kept []string
	for _, place := range []harness.Place{harness.InSnapshot, harness.InLog, "node.json"} {
		n.Kill()
		what, err := n.FlipBit(rng, place)
		require.NoError(t, err)
		t.Log(what)
		require.NoError(t, n.Start())
		require.NoError(t, c.WaitHealthy())
		folders := setAside(t, n)
		require.NotContains(t, kept, folders[len(folders)-1])
		kept = append(kept, folders[len(folders)-1])
	}
	require.NoError(t, c.Await(func() error {
		if _, err := os.Stat(kept[0]); err == nil {
			return errors.New("the oldest folder is still there")
		}
		return nil
	}))
	require.Equal(t, kept[1:], setAside(t, n))
	c.Nodes[1].Kill()
	requireSample(t, c)
}

func TestDamagedNodeTouchesNothingWhileItsCopyIsNeeded(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Config{Shards: 1})
	writeSample(t, c)
	n, away := c.Nodes[0], c.Nodes[1]
	away.Kill()
	n.Kill()
	_, err := n.FlipBit(seeded(4), harness.InVotes)
	require.NoError(t, err)
	before := harness.Fingerprint(t, n.Dir)

	require.NoError(t, n.Start())
	awaitLog(t, n, "has no majority without this node")
	require.Contains(t, n.Log(), "flotilla data recover")
	_, err = n.Do("GET", "key")
	require.ErrorContains(t, err, "LOADING")
	require.Equal(t, before, harness.Fingerprint(t, n.Dir))

	require.NoError(t, away.Start())
	require.NoError(t, c.WaitHealthy())
	require.Len(t, setAside(t, n), 1)
	requireSample(t, c)
}

func TestDamageFoundWhileRunningIsRebuiltWithoutARestart(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Config{Nodes: 5, Shards: 1, Args: append([]string{"--replicas", "5"}, smallLog...)})
	leader, err := c.LeaderOf("key")
	require.NoError(t, err)
	behind := c.Others(leader)[0]
	behind.Kill()
	outgrowLog(t, c, leader)
	// A snapshot that is still to come would replace the damaged one.
	require.NoError(t, c.Await(func() error {
		snapshots, err := filepath.Glob(filepath.Join(leader.Dir, string(harness.InSnapshot)))
		for _, path := range snapshots {
			_ = os.Truncate(path, 10) // It may have just been set aside.
		}
		if err == nil && !behind.Up() {
			err = behind.Start()
		}
		if err == nil && len(setAside(t, leader)) == 0 {
			err = fmt.Errorf("%s has set nothing aside", leader.Addr)
		}
		return err
	}))
	require.NoError(t, c.WaitHealthy())
	requireSample(t, c)
}

func TestLoneNodeWithAFlippedBitInItsLastWriteExitsAndSaysWhatToDo(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Config{Nodes: 1, Shards: 1})
	n := c.Nodes[0]
	writeSample(t, c)
	set(t, c, "last", "acknowledged")
	_, stderr, err := harness.Run("data", "check", n.Dir)
	require.Error(t, err)
	require.Contains(t, stderr, "locked")
	n.Kill()
	require.Contains(t, run(t, "data", "check", n.Dir), "No problems found.")

	flipLastByte(t, n)
	before := harness.Fingerprint(t, n.Dir)
	_, stderr, err = harness.Run(n.CommandLine()...)
	require.Error(t, err)
	require.Regexp(t, "damaged.*no other node.*flotilla data check.*flotilla data recover", stderr)
	stdout, _, err := harness.Run("data", "check", n.Dir)
	require.Error(t, err)
	require.Regexp(t, `log/\S+\.wal, after record \d+: .* at offset \d+`, stdout)
	require.Equal(t, before, harness.Fingerprint(t, n.Dir))

	require.Contains(t, run(t, "data", "recover", n.Dir, "--yes"), "only as far as it is sound")
	require.NoError(t, c.StartAll())
	requireSample(t, c)
}

func flipLastByte(t *testing.T, n *harness.Node) {
	t.Helper()
	segments, err := filepath.Glob(filepath.Join(n.Dir, string(harness.InLog)))
	require.NoError(t, err)
	content, err := os.ReadFile(segments[len(segments)-1])
	require.NoError(t, err)
	at := len(content) - 1
	for content[at] == 0 {
		at--
	}
	content[at] ^= 1
	require.NoError(t, os.WriteFile(segments[len(segments)-1], content, 0o600))
}
