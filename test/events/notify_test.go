package events

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/test/harness"
)

func TestEveryNodeHearsEachEventOnceAndNothingOfAMove(t *testing.T) {
	t.Parallel()
	const keys = 30
	c := harness.Start(t, harness.Config{Standalone: true})
	writer := dial(t, c.Nodes[0].StandaloneAddr, "CONFIG SET notify-keyspace-events EAnm")
	var listeners []conn
	for _, n := range c.Nodes {
		listeners = append(listeners, dial(t, n.Addr, "PSUBSCRIBE __keyevent@0__:*"))
	}
	var want []string
	run := func(line, reply, key string, events ...string) {
		writer.check(fmt.Sprintf(line, key), reply)
		for _, event := range events {
			want = append(want, "__keyevent@0__:"+event+" "+key)
		}
	}
	hear := func() {
		for _, l := range listeners {
			var got []string
			for range want {
				push := l.receive()
				got = append(got, show(push.Items[2])+" "+show(push.Items[3]))
			}
			require.ElementsMatch(t, want, got)
		}
		want = nil
	}
	for i := range keys {
		run("GET %s", "nil", fmt.Sprint("k", i), "keymiss")
		run("SET %s v", "OK", fmt.Sprint("k", i), "new", "set")
		run("SET %s v PX 20", "OK", fmt.Sprint("brief", i), "new", "set", "expire", "expired")
	}
	hear()
	reshard(t, c.Nodes[0], 2)
	for i := range keys {
		run("DEL %s", "1", fmt.Sprint("k", i), "del")
	}
	hear()
}
