package standalone

import (
	"fmt"
	"strconv"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/flotilla-kv/flotilla/test/harness"
	"github.com/flotilla-kv/flotilla/test/wire"
)

// exchange has a producer and a consumer on each node pass numbered jobs, and count them, until
// the fault has returned and some more have passed. No reply may be an error, lost or repeated.
func exchange(t *testing.T, c *harness.Cluster, name string, nodes []*harness.Node, fault func()) {
	var passed atomic.Int64
	var stop atomic.Bool
	var workers errgroup.Group
	expect := func(c wire.Talk, want string, args ...string) error {
		reply, err := c.Do(args...)
		if err != nil || (want != "" && wire.Show(reply) != want) || reply.Type == '-' {
			stop.Store(true)
			return fmt.Errorf("%v gave %s, not %s: %w", args, wire.Show(reply), want, err)
		}
		return nil
	}
	for i := range 4 * len(nodes) {
		producer, consumer := dial(t, nodes[i%len(nodes)]), dial(t, nodes[(i+1)%len(nodes)])
		queue, counter := fmt.Sprint(name, "-queue", i), fmt.Sprint(name, "-count", i)
		workers.Go(func() (err error) {
			for n := 1; err == nil && !stop.Load(); n++ {
				job := strconv.Itoa(n)
				var pop errgroup.Group
				pop.Go(func() error { return expect(consumer, "["+queue+" "+job+"]", "BRPOP", queue, "0") })
				if err = expect(producer, job, "INCR", counter); err == nil {
					err = expect(producer, "", "LPUSH", queue, job)
				}
				if err == nil {
					err = pop.Wait()
				}
				if err == nil {
					err = expect(consumer, job, "GET", counter)
				}
				passed.Add(1)
			}
			return err
		})
	}
	awaitMore := func() {
		target := passed.Load() + 200
		assert.NoError(t, c.Await(func() error {
			if passed.Load() < target && !stop.Load() {
				return fmt.Errorf("%d of %d jobs have passed", passed.Load(), target)
			}
			return nil
		}))
	}
	awaitMore()
	fault()
	awaitMore()
	stop.Store(true)
	require.NoError(t, workers.Wait())
}

func TestAFailoverIsOnlyAWaitOnASurvivingNode(t *testing.T) {
	c := start(t, 1)
	for round, fault := range []func(*harness.Node) error{
		func(n *harness.Node) error { n.Kill(); return nil }, (*harness.Node).Pause, (*harness.Node).Stop,
		func(n *harness.Node) error { n.Kill(); return nil },
	} {
		leader, followers := roles(t, c, "")
		exchange(t, c, fmt.Sprint(round), followers, func() { assert.NoError(t, fault(leader)) })
		require.NoError(t, leader.Restart())
		require.NoError(t, c.WaitSettled())
	}
}

func TestASlotMoveIsOnlyAWait(t *testing.T) {
	c := start(t, 2)
	exchange(t, c, "moved", c.Nodes, func() {
		reshard(t, c, 4)
		reshard(t, c, 1)
	})
}

func TestANodeThatIsCutOffGivesNoOldData(t *testing.T) {
	c := start(t, 1)
	_, followers := roles(t, c, "")
	a := dial(t, followers[0])
	a.Expect("SET k old", "OK", "GET k", "old")
	for _, n := range c.Others(followers[0]) {
		require.NoError(t, n.Pause())
	}
	assert.Regexp(t, "^CLUSTERDOWN ", a.Ask("GET k"))
	assert.Regexp(t, "^CLUSTERDOWN ", a.Ask("SET k new"))
}

func TestAWriteSentToALeaderThatIsNeverHeardFromAgainIsUncertain(t *testing.T) {
	c := start(t, 1)
	_, followers := roles(t, c, "")
	a := dial(t, followers[0])
	a.Say("BRPOP queue 0")
	awaitBlocked(t, c, followers[0])
	for _, n := range c.Others(followers[0]) {
		require.NoError(t, n.Pause())
	}
	assert.Regexp(t, "^UNCERTAIN ", a.Next())
}
