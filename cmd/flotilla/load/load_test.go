package load

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/test/harness"
	"github.com/flotilla-kv/flotilla/test/wire"
)

const brief = 50 * time.Millisecond

func TestAgainstACluster(t *testing.T) {
	cluster := harness.Start(t, harness.Config{})
	masters, err := Discover(t.Context(), wire.EndpointAt(cluster.Nodes[0].Addr))
	require.NoError(t, err)
	require.Len(t, masters, 3)
	client := cluster.Client()
	defer client.Close()

	const count = 12
	sum := func(t *testing.T, command, prefix string) (total int64) {
		for i := range count {
			reply, err := client.Do(command, fmt.Sprintf("%s%010d", prefix, i))
			require.NoError(t, err)
			total += reply.Int()
		}
		return total
	}
	once := func(op string) Load { return Load{Clients: 3, Pipeline: 1, Cycle: []Op{Parse(op)}} }

	t.Run("it counts the ops that were applied, and no trailer", func(t *testing.T) {
		l := Load{Clients: 7, Pipeline: 5, Cycle: []Op{Parse("MULTI ; INCR <key> ; EXEC")}, Trailer: Parse("WAITAOF 1 1 0")}
		result, err := l.Run(Spread(masters, "count:", count), brief)
		require.NoError(t, err)
		assert.Positive(t, result.Ops)
		assert.Equal(t, result.Ops, sum(t, "GET", "count:"))
		assert.Positive(t, result.Rate)
		assert.LessOrEqual(t, result.Rate, float64(result.Ops)/brief.Seconds())
	})
	t.Run("followers with a wrong slot map apply each op once", func(t *testing.T) {
		wrong := Standalone(masters[0].Endpoint)
		result, err := once("INCR <key>").Follow(wrong, Spread(wrong, "follow:", count), func() error { time.Sleep(brief); return nil })
		require.NoError(t, err)
		assert.Positive(t, result.Ops)
		assert.Equal(t, result.Ops, sum(t, "GET", "follow:"))
	})
	t.Run("an open loop counts the wait of requests that a stall held back", func(t *testing.T) {
		const rate, stall = 1000, 200 * time.Millisecond
		l := Load{Clients: 1, Pipeline: 1, Cycle: []Op{Parse("INCR <key>")}, Rate: rate}
		keys := Spread(masters[:1], "open:", count)
		workers, err := l.newWorkers(keys)
		require.NoError(t, err)
		first := sync.OnceFunc(func() { time.Sleep(stall) })
		workers[0].send = func([]byte, int) ([]byte, error) { first(); return nil, nil }
		result, _, err := l.drive(keys, workers, func(context.Context) error { time.Sleep(stall); return nil })
		require.NoError(t, err)
		assert.GreaterOrEqual(t, result.Micros.TotalCount(), int64(rate*stall.Seconds()))
		longest := result.Micros.Distribution()
		longest = slices.DeleteFunc(longest, func(bar hdrhistogram.Bar) bool { return bar.To < (stall / 2).Microseconds() })
		var held int64
		for _, bar := range longest {
			held += bar.Count
		}
		assert.GreaterOrEqual(t, held, int64(rate*stall.Seconds()/2))
	})
	t.Run("an open loop counts the ops that were applied", func(t *testing.T) {
		l := once("INCR <key>")
		l.Rate = 2000
		result, err := l.Run(Spread(masters, "paced:", count), brief)
		require.NoError(t, err)
		assert.GreaterOrEqual(t, float64(result.Ops), l.Rate*brief.Seconds())
		assert.Equal(t, result.Ops, sum(t, "GET", "paced:"))
	})
	t.Run("consumers finish every job", func(t *testing.T) {
		keys := OnePerMaster(masters, "jobs:")
		require.NoError(t, keys.Fill(Fill{Once: Parse("XGROUP CREATE <key> g $ MKSTREAM")}, 0))
		l := once("XADD <key> * f v")
		l.Consumers, l.Consume = 2, []Op{Parse("XREADGROUP GROUP g c COUNT 1 BLOCK 0 STREAMS <key> >"), Parse("XDEL <key> <entry>")}
		result, err := l.Run(keys, brief)
		require.NoError(t, err)
		assert.Positive(t, result.Ops)
		for _, m := range masters {
			reply, err := client.Do("XLEN", keys.At(m.Addr)[0])
			require.NoError(t, err)
			assert.Zero(t, reply.Int())
		}
	})
	t.Run("a fill gives every key every member", func(t *testing.T) {
		const members = 2*membersPerCommand + 1
		keys := Spread(masters, "set:", count)
		require.NoError(t, keys.Fill(Fill{Head: Parse("SADD <key>"), Item: Parse("<member>")}, members))
		assert.EqualValues(t, count*members, sum(t, "SCARD", "set:"))
		require.NoError(t, keys.Delete())
		assert.Zero(t, sum(t, "EXISTS", "set:"))
	})
	t.Run("it ends with a whole cycle", func(t *testing.T) {
		l := Load{Clients: 9, Pipeline: 3, Cycle: []Op{Parse("RPUSH <key> x"), Parse("LPOP <key>")}}
		_, err := l.Run(Spread(masters, "list:", count), brief)
		require.NoError(t, err)
		assert.Zero(t, sum(t, "LLEN", "list:"))
	})
	t.Run("it reads a long reply that only looks like errors", func(t *testing.T) {
		keys := OnePerMaster(masters, "long:")
		require.NoError(t, keys.Fill(Fill{Once: Parse("SET <key>", strings.Repeat("\r\n-ERR", readBufferBytes))}, 0))
		_, err := once("GET <key>").Run(keys, brief)
		assert.NoError(t, err)
	})
	t.Run("an error or a null fails the run", func(t *testing.T) {
		for op, want := range map[string]string{
			"GET <key>":                     ErrNull.Error(),
			"MGET <key>":                    ErrNull.Error(),
			"INCRBY <key> x":                "not an integer",
			"MULTI ; LSET <key> 0 x ; EXEC": "no such key",
			"SET one-key-for-all-masters x": "MOVED",
		} {
			_, err := once(op).Run(OnePerMaster(masters, "absent:"), time.Minute)
			assert.ErrorContains(t, err, want, op)
		}
	})
}

func TestAnOpAllocatesNothing(t *testing.T) {
	op := Parse("<tag>:1")
	for word := range placeholders {
		op = append(op, word)
	}
	keys := Spread(Standalone(wire.EndpointAt("")), strings.Repeat("long", 50), 3)
	workers, err := Load{Clients: 1, Pipeline: 16, Cycle: []Op{op}, Members: 1000}.newWorkers(keys)
	require.NoError(t, err)
	w, c := workers[0], &conn{}
	w.request = slices.Grow(w.request, 1<<16)
	replies := []byte("*2\r\n$1\r\nx\r\n:1\r\n")
	assert.Zero(t, testing.AllocsPerRun(100, func() {
		w.encode()
		c.unread = replies
		reply, _ := c.next()
		err = check(reply)
	}))
	assert.NoError(t, err)
}
