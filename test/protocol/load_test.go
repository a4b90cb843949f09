package protocol

import "testing"

func TestALoadRunsOnTheLeaderOfItsKey(t *testing.T) {
	cluster := trio.use(t)
	leader := leaderOf(t, cluster, "loaded")
	dial(t, cluster.Others(leader)[0].Addr).check("FLOTILLA LOAD loaded id 0 PIECE x", movedTo(leader, "loaded"))

	c := dial(t, leader.Addr)
	c.check("FLOTILLA LOAD loaded id 0 PIECE \x02\x02\x02\x01a", "+OK") // A list with one element.
	c.check("EXISTS loaded", ":0")
	c.check("FLOTILLA LOAD loaded id 1 COMMIT 0", "+OK")
	c.check("FLOTILLA ENDLOAD loaded id", "+OK")
	c.check("LLEN loaded", ":1")
}
