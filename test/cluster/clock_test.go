package cluster

import (
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/test/harness"
)

// The two clocks that are left disagree, so they cannot move log time. If it went on from the last
// entry, it would jump when the third node returned, and cut short every TTL set in between.
func TestIdleTimeIsNotLostInAFailoverWithASlowClock(t *testing.T) {
	const idle, ttl = time.Second, time.Hour
	c := harness.Start(t, harness.Config{Shards: 1, Failpoints: true})
	client := c.Client()
	defer client.Close()
	logTime := func() (now time.Time) {
		require.NoError(t, c.Await(func() error {
			r := client.Transact("k", []string{"SET", "k", "", "PX", strconv.FormatInt(ttl.Milliseconds(), 10)}, []string{"PEXPIRETIME", "k"})
			if r.Err == nil {
				now = time.UnixMilli(r.Reply.Items[1].Int()).Add(-ttl)
			}
			return r.Err
		}))
		return now
	}
	before := logTime()
	leader, err := c.LeaderOf("k")
	require.NoError(t, err)
	require.NoError(t, c.Others(leader)[0].SetClock(-24*time.Hour))
	_, err = leader.Do("FLOTILLA", "CHECK") // Every copy has applied the last entry once this returns.
	require.NoError(t, err)

	time.Sleep(idle)
	leader.Kill()
	assert.GreaterOrEqual(t, logTime().Sub(before), idle)
}
