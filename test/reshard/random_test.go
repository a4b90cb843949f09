package reshard

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/client"
	"github.com/flotilla-kv/flotilla/client/api"
	"github.com/flotilla-kv/flotilla/test/harness"
)

// Several moves run at once here, while copies and leaders move too.
func TestRebalancesFinishThroughRandomFaults(t *testing.T) {
	t.Parallel()
	f := start(t, harness.Config{Nodes: 5, Args: []string{"--replace-after", "1s", "--reshard-rate", "1MB", "--snapshot-bytes", "65536"}})
	data := sample{tags: scatteredTags(40), perTag: 20, size: 1000}.write(f)
	traffic, random := f.startTraffic(scatteredTags(12)...), rand.New(rand.NewPCG(*seed, 0))
	faults := []struct {
		name  string
		cause func(*harness.Node) error
	}{
		{"restart", (*harness.Node).Restart},
		{"stop", (*harness.Node).Stop},
		{"kill", func(n *harness.Node) error { n.Kill(); return nil }},
		{"pause", (*harness.Node).Pause},
	}
	for round := range sized(2, 12) {
		shards, fault := 1+(len(f.status().Shards)+random.IntN(6))%7, faults[round%len(faults)]
		victim, started := f.Nodes[random.IntN(len(f.Nodes))], time.Now()
		job := harness.Must(f.admin.Rebalance(t.Context(), api.Rebalance{Shards: shards}, client.Apply))(t).Job
		f.awaitMore(traffic.Answered, random.Int64N(500))
		require.NoError(t, fault.cause(victim))
		f.awaitJob(job, api.JobDone)
		t.Logf("to %d shards in %v, with a %s of %s", shards, since(started), fault.name, victim.Addr)

		if fault.name == "pause" {
			require.NoError(t, victim.Resume())
		}
		require.NoError(t, f.StartAll())
		f.awaitBalance()
		f.connect(f.Addrs()...)
		require.Len(t, f.status().Shards, shards)
		f.check()
		data.verify(f)
	}
	f.requireLinearizable(traffic)
}
