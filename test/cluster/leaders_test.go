package cluster

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/test/harness"
)

const (
	maxSpreadTime = 10 * time.Second
	// watchTime is how long a test looks for something that must not happen. It spans many
	// rounds of the planner, and several election timeouts.
	watchTime = 3 * time.Second
)

func TestSIGTERMHandsOverWithoutAnError(t *testing.T) {
	c := harness.Start(t, harness.Config{})
	tags := shardTags(t, c)
	counter := func(worker int) string { return tags[worker%len(tags)] + strconv.Itoa(worker) }
	var acked [loadWorkers]int64
	l := startLoad(t, c, func(client *harness.Client, worker, _ int) bool {
		r := client.Try(counter(worker), []string{"INCR", counter(worker)})[0]
		assert.Contains(t, []string{"", "MOVED"}, r.Code(), "%v", r.Err)
		if r.Err == nil {
			acked[worker]++
		}
		return r.Err == nil
	})
	for _, n := range c.Nodes {
		awaitMore(t, c, l.acked.Load, 300)
		require.NoError(t, n.Stop())
		// An election would also end within the hold, so the replies alone cannot tell.
		assert.Contains(t, n.Log(), `msg="handed over leadership" shard=`)
		awaitMore(t, c, l.acked.Load, 300)
		require.NoError(t, c.StartAll())
	}
	l.stop()

	// Connections did close, but none with a write in flight, which most clients would resend.
	client := connect(t, c.Addrs()...)
	for worker, count := range acked {
		assert.Equal(t, count, do(t, client, "GET", counter(worker)).Int())
	}
}

func TestLeadersSpreadEvenlyAndStayPut(t *testing.T) {
	c := harness.Prepare(t, harness.Config{Shards: 6})
	_, err := harness.Binary() // Building is no part of the time.
	require.NoError(t, err)
	startAndSpread := func() {
		started := time.Now()
		require.NoError(t, c.StartAll())
		assert.Less(t, time.Since(started), maxSpreadTime)
		for _, n := range statusOf(t, c).Nodes {
			assert.Equal(t, 2, n.Leads, n.Addr)
		}
	}
	startAndSpread()

	c.Nodes[0].Kill()
	writeSample(t, c.Addrs()...) // The other two now lead everything.
	startAndSpread()

	for _, n := range c.Nodes {
		n.Kill()
	}
	startAndSpread()

	before := statusOf(t, c)
	time.Sleep(watchTime)
	for i, shard := range statusOf(t, c).Shards {
		assert.Equal(t, before.Shards[i].Leader, shard.Leader, "shard %d", shard.ID)
		assert.Equal(t, before.Shards[i].Term, shard.Term, "shard %d", shard.ID)
	}
}

func TestLogsAreQuietWhenAllIsWell(t *testing.T) {
	const maxStartLines = 10
	c := harness.Start(t, harness.Config{})
	var atStart []string
	for _, n := range c.Nodes {
		atStart = append(atStart, n.Log())
		assert.NotRegexp(t, "WARN|ERROR", n.Log())
		assert.LessOrEqual(t, strings.Count(n.Log(), "\n"), maxStartLines)
	}
	writeSample(t, c.Addrs()...)
	requireSample(t, c.Addrs()...)
	time.Sleep(watchTime)
	for i, n := range c.Nodes {
		assert.Equal(t, atStart[i], n.Log())
	}
}
