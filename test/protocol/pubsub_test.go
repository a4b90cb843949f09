package protocol

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestOnePublishersMessagesReachEveryNodeInOrder(t *testing.T) {
	const messages = 2000
	cluster := trio.use(t)
	var plain, patterned []*client
	for i, n := range cluster.Nodes {
		plain, patterned = append(plain, dial(t, n.Addr)), append(patterned, dial(t, n.Addr))
		plain[i].check("SUBSCRIBE news", "*[$subscribe $news :1]")
		patterned[i].call("HELLO", "3")
		patterned[i].check("PSUBSCRIBE n*s", ">[$psubscribe $n*s :1]")
	}
	var commands, replies []string
	for i := range messages {
		if publish := nth("PUBLISH news #", i); i%50 == 0 { // These go through the log.
			commands = append(commands, "MULTI", "SET k v", publish, "EXEC", "PUBLISH other x")
			replies = append(replies, "+OK", "+QUEUED", "+QUEUED", "*[+OK :2]", ":0")
		} else {
			commands, replies = append(commands, publish), append(replies, ":2")
		}
	}
	publisher := dial(t, leaderOf(t, cluster, "k").Addr)
	publisher.send(commands...)
	publisher.expect(replies...)
	for n := range cluster.Nodes {
		for i := range messages {
			plain[n].expect(nth("*[$message $news $#]", i))
			patterned[n].expect(nth(">[$pmessage $n*s $news $#]", i))
		}
		plain[n].check("PING", `*[$pong $""]`)
		plain[n].leave()
		patterned[n].leave()
	}
}

func TestShardedMessagesGoThroughTheLeaderOfTheirSlot(t *testing.T) {
	addr := leaderOf(t, trio.use(t), "c").Addr
	subscriber := dial(t, addr)
	subscriber.check("SSUBSCRIBE c", "*[$ssubscribe $c :1]")
	dial(t, addr).check("SPUBLISH c x", ":1")
	subscriber.expect("*[$smessage $c $x]")
}

func TestAReplyDoesNotOvertakeAnEarlierMessage(t *testing.T) {
	c := dial(t, loneNode(t).Addr)
	c.call("HELLO", "3")
	c.send("SUBSCRIBE own", "PUBLISH own 1", "PING", "MULTI", "PUBLISH own 2", "PING", "EXEC", "HELLO 2")
	c.expect(">[$subscribe $own :1]", ":1", ">[$message $own $1]", "+PONG",
		"+OK", "+QUEUED", "+QUEUED", "*[:1 +PONG]", ">[$message $own $2]")
}

func TestMessagesReachABlockedSubscriberAndNeverSplitAReply(t *testing.T) {
	const rounds = 50
	addr, value := loneNode(t).Addr, strings.Repeat("x", 300_000)
	c, publisher := dial(t, addr), dial(t, addr)
	c.call("HELLO", "3")
	c.check("SUBSCRIBE busy", ">[$subscribe $busy :1]")
	c.send("PING", "BLPOP l 0")
	c.expect("+PONG")
	publisher.check("PUBLISH busy x", ":1")
	c.expect(">[$message $busy $x]")
	publisher.check("RPUSH l e", ":1")
	c.expect("*[$l $e]")

	c.call("SET", "k", value)
	for range rounds {
		c.send("MULTI", "GET k", "PING", "GET k", "EXEC")
		publisher.send("PUBLISH busy x")
	}
	seen := map[string]int{}
	for range rounds * 6 {
		seen[strings.ReplaceAll(c.read(), value, "value")]++
	}
	assert.Equal(t, map[string]int{"+OK": rounds, "+QUEUED": 3 * rounds, "*[$value +PONG $value]": rounds, ">[$message $busy $x]": rounds}, seen)
}

func TestASubscriberThatStopsReadingIsDroppedAndSlowsNobody(t *testing.T) {
	cluster := trio.use(t)
	near, far := cluster.Nodes[0].Addr, cluster.Nodes[1].Addr
	stuck, reader, publisher := []*client{dial(t, near), dial(t, far)}, dial(t, far), dial(t, near)
	for _, c := range append(stuck, reader) {
		c.check("SUBSCRIBE flood", "*[$subscribe $flood :1]")
	}
	padding := strings.Repeat("x", 256<<10)
	for i := range 200 { // 50 MiB, where the limit is 32.
		message := fmt.Sprint(i, padding)
		publisher.call("PUBLISH", "flood", message)
		got, err := reader.Receive()
		require.NoError(t, err)
		require.True(t, message == string(got.Items[2].Text), "message %d", i)
	}
	for _, c := range stuck {
		c.awaitGone()
	}
	publisher.check("PUBLISH flood x", ":0")
	reader.expect("*[$message $flood $x]")
}
