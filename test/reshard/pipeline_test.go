package reshard

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/flotilla-kv/flotilla/client"
	"github.com/flotilla-kv/flotilla/client/api"
	"github.com/flotilla-kv/flotilla/slots"
	"github.com/flotilla-kv/flotilla/test/harness"
	"github.com/flotilla-kv/flotilla/test/wire"
)

// The large reply makes the rest of the pipeline go in a later round. There the moving key is
// held while the key after it is answered, and that reply has to outlast the rounds that follow.
func TestRepliesBehindAMovingSlotStayTheirOwn(t *testing.T) {
	t.Parallel()
	f := start(t, harness.Config{Nodes: 1, Shards: 2})
	status := f.status()
	const moving = "moving"
	home := shardOf(status, moving)
	staying, ends := harness.TagIn(home), []uint32{1 - home.ID, home.ID}
	f.do("SET", staying+"large", strings.Repeat("x", 1<<20))
	f.do("SET", moving, "of the moving key")
	f.do("SET", staying, "of the other key!")

	for range 4 {
		conn := f.dial(f.Nodes[0])
		defer f.repeat(func(int) {
			replies, err := conn.Pipeline([]string{"GET", staying + "large"}, []string{"GET", moving}, []string{"GET", staying})
			if assert.NoError(t, err) {
				assert.Equal(t, "of the moving key", string(replies[1].Text))
				assert.Equal(t, "of the other key!", string(replies[2].Text))
			}
		})()
	}
	for i := range 6 {
		f.awaitJob(f.startMove(slotOf(moving), ends[i%2]), api.JobDone)
	}
}

// Clients give up after a few redirects, so the old leader and the new must not send one back
// and forth while the new one takes over.
func TestAHandoverRedirectsAClientOnce(t *testing.T) {
	t.Parallel()
	f := start(t, harness.Config{Shards: 1})
	conns := map[string]*wire.Conn{}
	for _, n := range f.Nodes {
		conns[n.Addr] = f.dial(n)
	}
	var served atomic.Int64
	at := f.leaderOf("k").Addr
	defer f.repeat(func(int) {
		for redirects := 0; ; redirects++ {
			reply, err := conns[at].Do("INCR", "k")
			if !assert.NoError(t, err) || reply.Type == ':' || !assert.Zero(t, redirects, "%s", reply.Text) {
				served.Add(1)
				return
			}
			at = strings.TrimPrefix(string(reply.Text), fmt.Sprintf("MOVED %d ", slots.Of([]byte("k"))))
			if !assert.Contains(t, conns, at) {
				at = f.Nodes[0].Addr
			}
		}
	})()
	for range 10 {
		harness.Must(f.admin.Failover(t.Context(), api.Failover{}, client.Apply))(t)
		f.awaitMore(served.Load, 5)
	}
}
