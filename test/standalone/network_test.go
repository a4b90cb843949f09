package standalone

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/cluster/peer"
	"github.com/flotilla-kv/flotilla/test/chaos/network"
	"github.com/flotilla-kv/flotilla/test/harness"
	"github.com/flotilla-kv/flotilla/test/wire"
)

// startRelayed starts a cluster of one shard, whose peers' traffic goes through a network that can fail.
func startRelayed(t *testing.T) (*harness.Cluster, *network.Network) {
	net := network.New()
	t.Cleanup(net.Close)
	c := harness.Prepare(t, harness.Config{Shards: 1, Standalone: true, Failpoints: true})
	for _, n := range c.Nodes {
		addr, err := peer.Addr(n.Addr)
		require.NoError(t, err)
		n.Relay, err = net.Relay(n.Addr, addr)
		require.NoError(t, err)
	}
	require.NoError(t, c.StartAll())
	return c, net
}

func TestAStreamThatIsResetUnderALiveLeaderIsOnlyAWait(t *testing.T) {
	c, net := startRelayed(t)
	_, followers := roles(t, c, "")
	for round := range 2 {
		exchange(t, c, fmt.Sprint(round), followers, func() { net.Reset(followers[round].Addr) })
	}
}

func TestSentinelsLeaveAMasterThatIsCutOff(t *testing.T) {
	c, net := startRelayed(t)
	leader, followers := roles(t, c, "")
	inside, outside := wire.StartTalk(t, leader.SentinelAddr), wire.StartTalk(t, followers[0].SentinelAddr)
	inside.Expect("PSUBSCRIBE *", "[psubscribe * 1]")
	net.Split([]string{leader.Addr}, []string{followers[0].Addr, followers[1].Addr})

	awaitEvent(inside, "+sdown", "master mymaster "+spaced(leader.StandaloneAddr))
	wire.StartTalk(t, leader.SentinelAddr).Expect("SENTINEL get-master-addr-by-name mymaster", "nil")
	var next *harness.Node
	require.NoError(t, c.Await(func() error {
		named := outside.Ask("SENTINEL get-master-addr-by-name mymaster")
		for _, next = range followers {
			if named == "["+spaced(next.StandaloneAddr)+"]" {
				return nil
			}
		}
		return fmt.Errorf("the master is %s", named)
	}))
	dial(t, next).Expect("SET k new", "OK")
	require.Regexp(t, "^CLUSTERDOWN ", dial(t, leader).Ask("GET k"))

	net.Heal()
	awaitEvent(inside, "+switch-master", "mymaster "+spaced(leader.StandaloneAddr)+" "+spaced(next.StandaloneAddr))
}
