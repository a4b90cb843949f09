package cluster

import (
	"errors"
	"flag"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/test/harness"
	"github.com/flotilla-kv/flotilla/test/linear"
	"github.com/flotilla-kv/flotilla/test/wire"
)

var (
	kills = flag.Int("kills", 8, "how many nodes to kill in a row under traffic")
	seed  = flag.Uint64("seed", 1, "the seed of that traffic, and of the choice of nodes")
)

const (
	maxOutage = 1500 * time.Millisecond
	// hold is how long a command waits for its shard to have a leader.
	hold = 1500 * time.Millisecond
)

func TestHistoryIsLinearizableWhileNodesAreKilled(t *testing.T) {
	// With two shards, one node leads nothing and the others both lead and follow.
	c := harness.Start(t, harness.Config{Shards: 2, Args: smallSnapshots})
	tags, random := shardTags(t, c), rand.New(rand.NewPCG(*seed, 0))
	traffic := linear.Start(c.Addrs(), tags, *seed)
	defer traffic.Stop()

	var outages []time.Duration
	for round := range *kills {
		awaitMore(t, c, traffic.Answered, 300)
		tag, client := tags[random.IntN(len(tags))], c.Client()
		victim := leaderOf(t, c, tag)
		if round%3 == 2 {
			victim = c.Others(victim)[random.IntN(2)]
			victim.Kill()
		} else {
			killed := time.Now()
			victim.Kill()
			set(t, client, tag+"probe", "1")
			outages = append(outages, time.Since(killed))
		}
		if round%2 == 0 { // The victim will need a snapshot. Otherwise the log may do.
			churn(t, client, tag)
		}
		client.Close()
		awaitMore(t, c, traffic.Answered, 300)
		require.NoError(t, victim.Start())
		require.NoError(t, c.WaitHealthy())
	}

	requireLinearizable(t, traffic)
	assert.True(t, slices.ContainsFunc(c.Nodes, func(n *harness.Node) bool { return strings.Contains(n.Log(), installLine) }),
		"no node caught up from a snapshot")
	slices.Sort(outages)
	median, longest := outages[len(outages)/2], outages[len(outages)-1]
	t.Logf("write outage after %d kills of a leader: median %v, longest %v",
		len(outages), median.Round(time.Millisecond), longest.Round(time.Millisecond))
	assert.LessOrEqual(t, longest, maxOutage)
}

// Every client ends up waiting on the paused leader, which wakes deposed with commands in flight.
func TestDeposedLeaderTellsTheTruthAboutCommandsInFlight(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Config{Shards: 1})
	traffic := linear.Start(c.Addrs(), shardTags(t, c), *seed)
	defer traffic.Stop()
	for range 3 {
		awaitMore(t, c, traffic.Answered, 300)
		leader := leaderOf(t, c, "")
		require.NoError(t, leader.Pause())
		leaderOf(t, c, "")
		require.NoError(t, leader.Resume())
		require.NoError(t, c.WaitHealthy())
	}
	requireLinearizable(t, traffic)
}

func requireLinearizable(t *testing.T, traffic *linear.Traffic) {
	t.Helper()
	history, err := traffic.Finish()
	require.NoError(t, err)
	t.Logf("seed %d: %d commands answered, %d refused, %d of unknown outcome",
		*seed, history.Count(harness.Answered), history.Count(harness.Refused), history.Count(harness.Unknown))
	err = linear.Check(history, time.Minute)
	if failure, ok := errors.AsType[*linear.Failure](err); ok {
		path := filepath.Join(harness.EvidenceDir(t), "history.html")
		assert.NoError(t, failure.Draw(path))
		t.Logf("the history is drawn in %s", path)
	}
	require.NoError(t, err)
}

func dial(t *testing.T, n *harness.Node) *wire.Conn {
	conn, err := wire.Dial(n.Addr)
	require.NoError(t, err)
	t.Cleanup(func() { conn.Close() })
	_, err = conn.Do("PING")
	require.NoError(t, err)
	return conn
}

func TestResumedLeaderServesNoStaleRead(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Config{Shards: 1})
	for _, value := range []string{"first", "second", "third"} {
		set(t, connect(t, c.Addrs()...), "k", "stale")
		old := leaderOf(t, c, "k")
		readers := make([]*wire.Conn, 16)
		for i := range readers {
			readers[i] = dial(t, old)
		}
		require.NoError(t, old.Pause())
		set(t, connect(t, leaderOf(t, c, "k").Addr), "k", value)

		// The reads wait in its sockets, and race the news of the election when it wakes.
		for _, conn := range readers {
			require.NoError(t, conn.Send("GET", "k"))
		}
		require.NoError(t, old.Resume())
		for _, conn := range readers {
			reply, err := conn.Receive()
			require.NoError(t, err)
			if harness.ResultOf(reply).Fate != harness.Refused {
				require.Equal(t, value, string(reply.Text))
			}
		}
		require.NoError(t, c.WaitHealthy())
	}
}

func TestLeaderServesNoReadWithoutAMajority(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Config{Shards: 1})
	set(t, connect(t, c.Addrs()...), "k", "v")
	leader := leaderOf(t, c, "k")
	conn := dial(t, leader)
	for _, follower := range c.Others(leader) {
		require.NoError(t, follower.Pause())
	}
	reply, err := conn.Do("GET", "k") // It has had no time to notice, so only asking can tell it.
	require.NoError(t, err)
	assert.Equal(t, harness.Refused, harness.ResultOf(reply).Fate, "%q", reply.Raw)
}

func TestWriteCutOffFromItsMajorityGetsATruthfulError(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Config{Shards: 1})
	leader := leaderOf(t, c, "k")
	conn := dial(t, leader)
	for _, follower := range c.Others(leader) {
		require.NoError(t, follower.Pause())
	}
	reply, err := conn.Do("INCR", "k")
	require.NoError(t, err)
	fate := harness.ResultOf(reply).Fate
	require.NotEqual(t, harness.Answered, fate, "%q", reply.Raw)

	// The entry is likely to commit now, as it waits in the followers' sockets.
	for _, follower := range c.Others(leader) {
		require.NoError(t, follower.Resume())
	}
	if value := get(t, connect(t, c.Addrs()...), "k"); value != "" {
		assert.Equal(t, "1", value)
		assert.Equal(t, harness.Unknown, fate, "it was applied after %q", reply.Raw)
	}
}

func TestMinorityHoldsThenRefusesAndAppliesNothing(t *testing.T) {
	t.Parallel()
	for _, role := range []string{"leader", "follower"} {
		t.Run(role, func(t *testing.T) {
			t.Parallel()
			c := harness.Start(t, harness.Config{Shards: 1})
			set(t, connect(t, c.Addrs()...), "k", "before")
			survivor := leaderOf(t, c, "k")
			if role == "follower" {
				survivor = c.Others(survivor)[0]
			}
			for _, n := range c.Others(survivor) {
				n.Kill()
			}
			// Until it knows that it is alone, a write could rightly be UNCERTAIN or MOVED.
			require.NoError(t, c.Await(func() error {
				reply, err := survivor.Do("GET", "k")
				require.Error(t, err, "a minority served a read")
				return harness.Unless(harness.ResultOf(reply).Code() == "CLUSTERDOWN", "GET gives %w", err)
			}))

			sent := time.Now()
			_, err := survivor.Do("SET", "k", "refused")
			require.ErrorContains(t, err, "CLUSTERDOWN")
			assert.GreaterOrEqual(t, time.Since(sent), hold)
			status := statusOf(t, c)
			assert.False(t, status.Healthy)
			assert.NotEmpty(t, status.Problems)

			// With one other node back, anything in the survivor's log would win and be applied.
			require.NoError(t, c.Others(survivor)[0].Start())
			assert.Equal(t, "before", get(t, connect(t, leaderOf(t, c, "k").Addr), "k"))
		})
	}
}
