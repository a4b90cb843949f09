package cluster

import (
	"fmt"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/test/harness"
)

// killLeadersUnder kills and restarts the leader of a one-shard cluster a few times, and then
// stops the load.
func killLeadersUnder(t *testing.T, c *harness.Cluster, l *load) {
	for range 3 {
		awaitMore(t, c, l.acked.Load, 100)
		leader := leaderOf(t, c, "")
		leader.Kill()
		awaitMore(t, c, l.acked.Load, 100)
		require.NoError(t, leader.Start())
		require.NoError(t, c.WaitHealthy())
	}
	l.stop()
}

func TestWatchedTransfersKeepTheirTotalThroughFailovers(t *testing.T) {
	t.Parallel()
	const accounts, opening = 4, 1000
	c := harness.Start(t, harness.Config{Shards: 1, Args: smallSnapshots})
	account := func(i int) string { return "{bank}" + strconv.Itoa(i%accounts) }
	for i := range accounts {
		set(t, connect(t, c.Addrs()...), account(i), strconv.Itoa(opening))
	}
	killLeadersUnder(t, c, startLoad(t, c, func(client *harness.Client, worker, round int) bool {
		from, to, amount := account(worker+round), account(worker+round+1+round%3), int64(1+worker)
		read := client.Try(from, []string{"UNWATCH"}, []string{"WATCH", from, to}, []string{"MGET", from, to})
		if read[1].Err != nil || read[2].Err != nil {
			return false
		}
		balances := read[2].Reply.Items
		exec := client.Try(from, []string{"MULTI"},
			[]string{"SET", from, fmt.Sprint(balances[0].Int() - amount)},
			[]string{"SET", to, fmt.Sprint(balances[1].Int() + amount)}, []string{"EXEC"})[3]
		return len(exec.Reply.Items) == 2
	}))
	var total int64
	for i := range accounts {
		total += do(t, connect(t, c.Addrs()...), "GET", account(i)).Int()
	}
	assert.EqualValues(t, accounts*opening, total)
}

func TestATransactionIsNeverHalfAppliedAfterKillingEveryNode(t *testing.T) {
	t.Parallel()
	const counters = 20
	c := harness.Start(t, harness.Config{Shards: 1, Args: smallSnapshots})
	transaction, read := [][]string{{"MULTI"}}, []string{"MGET"}
	for i := range counters {
		key := "{t}" + strconv.Itoa(i)
		transaction, read = append(transaction, []string{"INCR", key}), append(read, key)
	}
	transaction = append(transaction, []string{"EXEC"}, read) // The client follows a MOVED in the last reply.
	var acked int64
	for range 2 {
		l := startLoad(t, c, func(client *harness.Client, _, _ int) bool {
			return client.Try("{t}", transaction...)[counters+1].Err == nil
		})
		awaitMore(t, c, l.acked.Load, 500)
		for _, n := range c.Nodes {
			n.Kill()
		}
		l.stop()
		require.NoError(t, c.StartAll())
		acked += l.acked.Load()
		values := do(t, connect(t, c.Addrs()...), read...).Items
		require.GreaterOrEqual(t, values[0].Int(), acked)
		for _, value := range values {
			require.Equal(t, values[0].Int(), value.Int())
		}
	}
}
