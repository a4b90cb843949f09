package cluster

import (
	"fmt"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/fsm/resp"
	"github.com/flotilla-kv/flotilla/test/harness"
)

// A ledger holds what clients know of the jobs in a queue.
type ledger struct {
	mu       sync.Mutex
	pushed   map[string]harness.Fate
	received map[string]int
}

// runQueue has half of the workers push and half take, while leaders are killed. Take returns
// the job that it got, or "".
func runQueue(t *testing.T, c *harness.Cluster, push func(job string) []string, take func(*harness.Client) string) *ledger {
	l := &ledger{pushed: map[string]harness.Fate{}, received: map[string]int{}}
	killLeadersUnder(t, c, startLoad(t, c, func(client *harness.Client, worker, round int) bool {
		if worker%2 == 0 {
			job := fmt.Sprint(worker, ":", round)
			fate := client.Try("{q}", push(job))[0].Fate
			l.mu.Lock()
			defer l.mu.Unlock()
			l.pushed[job] = fate
			return false
		}
		job := take(client)
		l.mu.Lock()
		defer l.mu.Unlock()
		if job != "" {
			l.received[job]++
		}
		return job != ""
	}))
	return l
}

// check compares the ledger with the jobs that the server has handed out, and that still wait.
func (l *ledger) check(t *testing.T, taken, waiting []string) {
	places := map[string]int{}
	for _, job := range taken {
		places[job]++
	}
	for job, times := range l.received {
		require.Equal(t, 1, times, "deliveries of %s", job)
		require.Equal(t, 1, places[job], "%s was delivered", job)
	}
	for _, job := range waiting {
		places[job]++
	}
	for job, times := range places {
		fate, sent := l.pushed[job]
		require.True(t, sent && fate != harness.Refused, "%s was invented, or applied though refused", job)
		require.Equal(t, 1, times, "copies of %s", job)
	}
	for job, fate := range l.pushed {
		require.True(t, fate != harness.Answered || places[job] == 1, "%s was lost", job)
	}
}

func TestAListQueueLosesAndInventsNoJobThroughFailovers(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Config{Shards: 1, Args: smallSnapshots})
	l := runQueue(t, c, func(job string) []string { return []string{"LPUSH", "{q}waiting", job} }, func(client *harness.Client) string {
		if r := client.Try("{q}", []string{"BLMOVE", "{q}waiting", "{q}taken", "RIGHT", "LEFT", "0.05"})[0]; r.Err == nil && !r.Reply.Null {
			return string(r.Reply.Text)
		}
		return ""
	})
	list := func(key string) (jobs []string) {
		for _, item := range do(t, connect(t, c.Addrs()...), "LRANGE", key, "0", "-1").Items {
			jobs = append(jobs, string(item.Text))
		}
		return jobs
	}
	l.check(t, list("{q}taken"), list("{q}waiting"))
}

func TestAConsumerGroupLosesAndInventsNoJobThroughFailovers(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Config{Shards: 1, Args: smallSnapshots})
	read := func(client *harness.Client, from string, options ...string) (jobs []string, err error) {
		args := append(append([]string{"XREADGROUP", "GROUP", "g", "worker"}, options...), "STREAMS", "{q}", from)
		r := client.Try("{q}", args)[0]
		var entries []resp.Value
		if len(r.Reply.Items) > 0 {
			entries = r.Reply.Items[0].Items[1].Items
		}
		for _, entry := range entries {
			jobs = append(jobs, string(entry.Items[1].Items[1].Text))
		}
		return jobs, r.Err
	}
	_, err := leaderOf(t, c, "").Do("XGROUP", "CREATE", "{q}", "g", "0", "MKSTREAM")
	require.NoError(t, err)
	l := runQueue(t, c, func(job string) []string { return []string{"XADD", "{q}", "*", "job", job} }, func(client *harness.Client) string {
		jobs, _ := read(client, ">", "COUNT", "1", "BLOCK", "50")
		return append(jobs, "")[0]
	})
	client := connect(t, leaderOf(t, c, "").Addr)
	pending, err := read(client, "0")
	require.NoError(t, err)
	waiting, err := read(client, ">")
	require.NoError(t, err)
	l.check(t, pending, waiting)
}
