package standalone

import (
	"fmt"
	"net"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/test/harness"
	"github.com/flotilla-kv/flotilla/test/wire"
)

func spaced(addr string) string {
	host, port, _ := net.SplitHostPort(addr)
	return host + " " + port
}

// awaitEvent reads a subscriber's messages up to one that is wanted.
func awaitEvent(c wire.Talk, channel, message string) {
	for c.Next() != fmt.Sprintf("[pmessage * %s %s]", channel, message) {
	}
}

func TestSentinelsNameTheLeaderAndTellOfItsChanges(t *testing.T) {
	c := start(t, 1)
	leader, followers := roles(t, c, "")
	for _, n := range c.Nodes {
		s := wire.StartTalk(t, n.SentinelAddr)
		s.Expect("SENTINEL get-master-addr-by-name mymaster", "["+spaced(leader.StandaloneAddr)+"]",
			"SENTINEL get-master-addr-by-name other", "nil", "SENTINEL master other", "ERR No such master with that name",
			"ROLE", "[sentinel [mymaster]]", "GET k", "ERR unknown command 'GET', with args beginning with: 'k' ",
			"SENTINEL ckquorum mymaster", "OK 3 usable Sentinels. Quorum and failover authorization can be reached")
		assert.Regexp(t, "flags master .*num-slaves 2 num-other-sentinels 2 quorum 2", s.Ask("SENTINEL masters"))
		assert.Contains(t, s.Ask("INFO"), "status=ok,address="+leader.StandaloneAddr+",slaves=2,sentinels=3")
		assert.NotContains(t, strings.Fields(s.Ask("COMMAND LIST")), "get")
		for _, other := range c.Others(n) {
			assert.Contains(t, s.Ask("SENTINEL sentinels mymaster"), "ip "+strings.Replace(other.SentinelAddr, ":", " port ", 1))
		}
		for _, follower := range followers {
			assert.Contains(t, s.Ask("SENTINEL replicas mymaster"), "name "+follower.StandaloneAddr)
		}
	}
	dial(t, leader).Expect("SENTINEL masters", "ERR unknown command 'SENTINEL', with args beginning with: 'masters' ")

	s, events, stayer := wire.StartTalk(t, followers[0].SentinelAddr), wire.StartTalk(t, followers[0].SentinelAddr), dial(t, leader)
	events.Expect("PSUBSCRIBE *", "[psubscribe * 1]")
	s.Expect("SENTINEL failover mymaster", "OK")
	next, _ := roles(t, c, "")
	require.NotEqual(t, leader, next)
	awaitEvent(events, "+switch-master", "mymaster "+spaced(leader.StandaloneAddr)+" "+spaced(next.StandaloneAddr))
	stayer.Expect("SET k v", "OK", "GET k", "v")

	s, events = wire.StartTalk(t, leader.SentinelAddr), wire.StartTalk(t, leader.SentinelAddr)
	events.Expect("PSUBSCRIBE *", "[psubscribe * 1]")
	next.Kill()
	last, _ := roles(t, c, "")
	awaitEvent(events, "+switch-master", "mymaster "+spaced(next.StandaloneAddr)+" "+spaced(last.StandaloneAddr))
	dead := fmt.Sprintf("slave %s %s @ mymaster %s", next.StandaloneAddr, spaced(next.StandaloneAddr), spaced(last.StandaloneAddr))
	awaitEvent(events, "+sdown", dead)
	s.Expect("SENTINEL get-master-addr-by-name mymaster", "["+spaced(last.StandaloneAddr)+"]")
	require.NoError(t, next.Start())
	awaitEvent(events, "-sdown", dead)
}

func TestASentinelWithoutAMajorityNamesNoMaster(t *testing.T) {
	c := harness.Start(t, harness.Config{Shards: 1, Standalone: true, Args: []string{"--sentinel-name", "cache"}})
	leader, followers := roles(t, c, "")
	s, events := wire.StartTalk(t, leader.SentinelAddr), wire.StartTalk(t, leader.SentinelAddr)
	events.Expect("PSUBSCRIBE *", "[psubscribe * 1]")
	for _, n := range followers {
		n.Kill()
	}
	awaitEvent(events, "+sdown", "master cache "+spaced(leader.StandaloneAddr))
	s.Expect("SENTINEL get-master-addr-by-name cache", "nil", "SENTINEL failover cache", "NOGOODSLAVE No suitable replica to promote")
	assert.Regexp(t, "^NOQUORUM 1 usable", s.Ask("SENTINEL ckquorum cache"))
	assert.Contains(t, s.Ask("SENTINEL master cache"), "flags s_down,o_down,master")
}
