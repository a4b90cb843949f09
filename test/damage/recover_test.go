package damage

import (
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/slots"
	"github.com/flotilla-kv/flotilla/test/harness"
)

func TestRecoveryAsksFirstKeepsTheOriginalsAndMakesANewCluster(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Config{Args: smallLog})
	stale, fresh, lost := c.Nodes[0], c.Nodes[1], c.Nodes[2]
	old, err := c.Status()
	require.NoError(t, err)
	_, err = stale.Do("CONFIG", "SET", "hash-max-listpack-entries", "77")
	require.NoError(t, err)
	stale.Kill()
	// One script ends up in the control group's snapshot, and the other in its log.
	scripts := []string{loadScript(t, c, fresh, "return 1")}
	outgrowLog(t, c, fresh)
	scripts = append(scripts, loadScript(t, c, fresh, "return 2"))
	killAll(c)
	require.NoError(t, lost.Wipe())
	before, freshBefore := harness.Fingerprint(t, stale.Dir), harness.Fingerprint(t, fresh.Dir)

	stdout, _, err := harness.Run("data", "recover", stale.Dir, fresh.Dir)
	require.Error(t, err)
	require.Contains(t, stdout, "Acknowledged writes that had not reached these copies are lost.")
	require.Equal(t, before, harness.Fingerprint(t, stale.Dir))

	run(t, "data", "recover", stale.Dir, fresh.Dir, "--yes")
	require.Equal(t, freshBefore, harness.Fingerprint(t, fresh.Dir))
	originals, err := filepath.Glob(filepath.Join(stale.Dir, "before-recovery-*"))
	require.NoError(t, err)
	delete(before, "LOCK")
	delete(before, "reserve")
	require.Equal(t, before, harness.Fingerprint(t, originals[0]))

	require.NoError(t, stale.Start())
	require.NoError(t, lost.Start())
	require.NoError(t, c.WaitHealthy())
	_, stderr, err := harness.Run(fresh.CommandLine()...)
	require.Error(t, err)
	require.Contains(t, stderr, "another cluster")
	require.NoError(t, fresh.Wipe())
	require.NoError(t, c.StartAll())

	stale.Kill() // The others have been given all of it.
	requireSample(t, c)
	status, err := c.Status()
	require.NoError(t, err)
	require.NotEqual(t, old.Cluster, status.Cluster)
	setting, err := lost.Do("CONFIG", "GET", "hash-max-listpack-entries")
	require.NoError(t, err)
	require.Contains(t, string(setting.Raw), "77")
	exists, err := lost.Do("SCRIPT", "EXISTS", scripts[0], scripts[1])
	require.NoError(t, err)
	require.Equal(t, "*2\r\n:1\r\n:1\r\n", string(exists.Raw))
}

func loadScript(t *testing.T, c *harness.Cluster, n *harness.Node, source string) (digest string) {
	t.Helper()
	require.NoError(t, c.Await(func() error {
		reply, err := n.Do("SCRIPT", "LOAD", source)
		digest = string(reply.Text)
		return err
	}))
	return digest
}

// Each shard has one copy, on a node of its own, and all of shard 0 is on its way to shard 1.
func TestRecoveryDuringAMoveKeepsWhatAnySurvivorHas(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		name, point      string
		survivors        []int // By shard.
		moving, ofTarget bool  // Which keys come back.
		says             string
	}{
		{"both shards, halfway", "copy", []int{1, 0}, true, true, "is dropped"},
		{"both shards, accepted", "accepted", []int{0, 1}, true, true, "new cluster"}, // The job may have ended.
		{"the source, released", "accept", []int{0}, true, false, "No copy of slots 8192-16383 is left"},
		{"the target, staged", "accept", []int{1}, true, true, "only what had arrived is left"},
		{"the target, not begun", "export", []int{1}, false, true, "No copy of slots 0-8191 is left"},
	} {
		t.Run(test.name, func(t *testing.T) {
			t.Parallel()
			c := harness.Start(t, harness.Config{Nodes: 2, Shards: 2, Failpoints: true, Args: []string{"--replicas", "1"}})
			writeSample(t, c)
			status, err := c.Status()
			require.NoError(t, err)
			point, err := c.Arm(test.point)
			require.NoError(t, err)
			run(t, "cluster", "reshard", "--addr", c.Nodes[0].Addr, "--slots", "0-8191", "--to", "1", "--no-wait")
			_, err = point.Reached()
			require.NoError(t, err)
			killAll(c)
			require.NoError(t, point.Disarm())

			args := []string{"data", "recover", "--yes"}
			var heir *harness.Node
			for _, shard := range slices.Backward(test.survivors) {
				heir = c.Nodes[slices.Index(c.Addrs(), status.Shards[shard].Leader)]
				args = slices.Insert(args, 2, heir.Dir)
			}
			require.Contains(t, run(t, args...), test.says)
			require.NoError(t, heir.Start())
			require.NoError(t, c.WaitHealthy())
			run(t, "cluster", "check", "--addr", heir.Addr)
			for i := range sampleKeys {
				want := ""
				if moving := slots.Of([]byte(sampleKey(i))) < 8192; (moving && test.moving) || (!moving && test.ofTarget) {
					want = sampleValue(i)
				}
				require.Equal(t, want, get(t, c, sampleKey(i)), sampleKey(i))
			}
		})
	}
}
