package cluster

import (
	"flag"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/test/harness"
)

var big = flag.Bool("big", false, "run the tests that build a key of five million members")

// longestWait returns the longest that another client's write and read took during action.
func longestWait(t *testing.T, n *harness.Node, action func()) time.Duration {
	client, stop, result := connect(t, n.Addr), make(chan struct{}), make(chan time.Duration, 1)
	go func() {
		var longest time.Duration
		for {
			for _, command := range []string{"INCR", "GET"} {
				started := time.Now()
				_, err := client.Do(command, "bystander")
				assert.NoError(t, err)
				longest = max(longest, time.Since(started))
			}
			select {
			case <-stop:
				result <- longest
				return
			case <-time.After(time.Millisecond):
			}
		}
	}()
	func() {
		defer close(stop)
		action()
	}()
	return <-result
}

func TestAHugeKeyHoldsUpNobody(t *testing.T) {
	if !*big {
		t.Skip("needs -big")
	}
	const members, atOnce, limit = 5_000_000, 10_000, 500 * time.Millisecond
	c := harness.Start(t, harness.Config{Nodes: 1, Shards: 1, Args: []string{"--snapshot-bytes", strconv.Itoa(64 << 20)}})
	n, client := c.Nodes[0], connect(t, c.Addrs()...)
	for first := 0; first < members; first += atOnce {
		args := []string{"SADD", "huge"}
		for i := range atOnce {
			args = append(args, "m"+strconv.Itoa(first+i))
		}
		do(t, client, args...)
	}
	require.EqualValues(t, members, do(t, client, "SCARD", "huge").Int())

	filler, writes := strings.Repeat("x", 64<<10), 0
	write := func() { // To the huge key too, which must then copy what a snapshot shares.
		writes++
		do(t, client, "SET", "filler", filler)
		do(t, client, "SADD", "huge", "new"+strconv.Itoa(writes))
	}
	snapshotting := longestWait(t, n, func() {
		built, deadline := infoInt(t, n, "replication", "master_repl_offset"), time.Now().Add(2*harness.Patience)
		for infoInt(t, n, "persistence", "snapshot_index") <= built {
			require.True(t, time.Now().Before(deadline), "no snapshot was taken")
			write()
		}
	})
	deleting := longestWait(t, n, func() {
		require.EqualValues(t, 1, do(t, client, "DEL", "huge").Int())
		for range 500 { // The memory is collected meanwhile.
			write()
		}
	})
	t.Logf("the longest wait was %v while snapshotting, and %v while deleting", snapshotting, deleting)
	assert.Less(t, max(snapshotting, deleting), limit)
}
