package peer

import (
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func startGossip(t *testing.T, id NodeID) (g *Gossip, stop func()) {
	n := listen(t, id, "c")
	g, err := n.StartGossip()
	require.NoError(t, err)
	stop = sync.OnceFunc(func() {
		g.Close()
		n.Close()
	})
	t.Cleanup(stop)
	return g, stop
}

func TestGossipNoticesDeathAndReturnAndSpreadsLeaders(t *testing.T) {
	t.Parallel()
	a, _ := startGossip(t, "a")
	b, _ := startGossip(t, "b")
	c, stopC := startGossip(t, "c")
	link(t, a.network, b.network, c.network)
	eventually(t, "news of a node at second hand", func() bool { return b.DeadFor("c") == 0 && b.network.AddrOf("c") == c.network.addr })

	leader := Leader{Node: "c", Term: 5}
	c.SetLeader(7, leader)
	eventually(t, "the leader to spread", func() bool { return a.Leader(7) == leader && b.Leader(7) == leader })
	a.SetLeader(7, Leader{Node: "a", Term: 4})
	require.Equal(t, leader, a.Leader(7))

	stopC()
	eventually(t, "the death", func() bool { return a.DeadFor("c") > 0 && b.DeadFor("c") > 0 })

	c, _ = startGossip(t, "c")
	link(t, c.network, a.network)
	eventually(t, "the return at a new address", func() bool { return a.DeadFor("c") == 0 && b.DeadFor("c") == 0 })
	eventually(t, "the leader to reach it", func() bool { return c.Leader(7) == leader })
}

func TestNetworkCanCloseBeforeItsGossip(t *testing.T) {
	g, _ := startGossip(t, "a")
	closed := make(chan struct{}, 1)
	go func() {
		g.network.Close()
		closed <- struct{}{}
	}()
	eventually(t, "Close to return", func() bool { return len(closed) > 0 })
}

func TestNewPeerIsNotDeadForLongerThanItHasBeenAPeer(t *testing.T) {
	t.Parallel()
	g, _ := startGossip(t, "a")
	g.mu.Lock()
	g.died["returning"] = time.Now().Add(-time.Hour)
	g.mu.Unlock()
	admitted := time.Now()
	g.network.SetPeers(map[NodeID]string{"new": g.network.addr, "returning": g.network.addr})
	for _, node := range []NodeID{"new", "returning"} {
		dead := g.DeadFor(node)
		require.Positive(t, dead)
		require.LessOrEqual(t, dead, time.Since(admitted), node)
	}
}

func TestLeadersAreSentOverALinkThatComesUp(t *testing.T) {
	t.Parallel()
	a, _ := startGossip(t, "a")
	a.SetLeader(7, Leader{Node: "a", Term: 5})
	b, told := listen(t, "b", "c"), make(chan string, 1) // It does not gossip.
	b.Handle(kindLeaders, func(message []byte, _ Replier) { told <- string(message) })
	link(t, a.network, b)
	eventually(t, "the leaders", func() bool { return len(told) > 0 })
	require.JSONEq(t, `{"7": {"node": "a", "term": 5}}`, <-told)
}
