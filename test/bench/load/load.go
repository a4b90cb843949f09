// Package load generates load for any server that speaks the Redis protocol.
//
// It is meant to share a small machine with the servers, so it allocates nothing for an
// operation. Only Follow follows redirects. Any other error, or a null, in any reply fails
// the run, so that no figure is ever made of failures.
package load

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"
	"golang.org/x/sync/errgroup"
)

// A Load is a closed loop: each client sends a pipeline, reads its replies, and sends the next.
type Load struct {
	// Clients are spread evenly over the masters, and each uses only its own master's keys.
	Clients int
	// Pipeline is the number of ops in a round trip.
	Pipeline int
	// Cycle is the ops that a client sends in turn, all for one random key and member. It ends
	// with a whole cycle, so a push and a pop leave a list as long as it was.
	Cycle []Op
	// Members is the number of members that each key has. Zero is for keys that have none.
	Members int
	// Trailer, such as WAITAOF, ends every pipeline and is not counted as an op.
	Trailer Op
	// Subscribers, for a cycle of PUBLISH, is how many on each master listen to all the keys as
	// channels. Each must get every message, and the rate is then of deliveries.
	Subscribers int
}

// A Result is what a run measured.
type Result struct {
	// Rate is in ops per second.
	Rate float64
	// Micros holds the time of each measured round trip, in microseconds.
	Micros *hdrhistogram.Histogram
	// Ops counts all that were answered, the few after a client's measurement included.
	Ops int64
}

// NewResult returns a result with nothing measured yet.
func NewResult() Result { return Result{Micros: newHistogram()} }

// Percentile returns the time within which p percent of the round trips ended.
func (r Result) Percentile(p float64) time.Duration {
	return time.Duration(r.Micros.ValueAtPercentile(p)) * time.Microsecond
}

func newHistogram() *hdrhistogram.Histogram {
	return hdrhistogram.New(1, (2 * patience).Microseconds(), 2)
}

// Run connects the clients, and then applies the load to keys for about d.
//
// A client is measured up to its first answer after d, and keeps sending until all have had
// theirs. Were the load to thin out, the last clients would measure something else: Redis's
// WAITAOF takes up to a second when no other client's follows it.
func (l Load) Run(keys Keys, d time.Duration) (Result, error) {
	if l.Subscribers > 0 {
		return l.broadcast(keys, d)
	}
	result, _, err := l.run(keys, d)
	return result, err
}

// run also returns when the load began.
func (l Load) run(keys Keys, d time.Duration) (Result, time.Time, error) {
	if l.Clients < 1 || l.Pipeline < 1 || len(l.Cycle) == 0 || len(keys.shares) == 0 {
		return Result{}, time.Time{}, errors.New("load: a run needs a client, a pipeline, an op and a key")
	}
	clients := make([]*client, l.Clients)
	for i := range clients {
		s := keys.shares[i%len(keys.shares)]
		c, err := dial(s.addr)
		if err != nil {
			return Result{}, time.Time{}, err
		}
		defer c.Close()
		if err := c.allow(d); err != nil {
			return Result{}, time.Time{}, err
		}
		// Once it answers, the server has done the work of accepting the connection.
		if _, err := c.exchange(compile(Parse("PING")).tail, 1); err != nil {
			return Result{}, time.Time{}, err
		}
		clients[i] = l.newClient(c, keys.prefix, s.numbers)
	}

	group, failed := errgroup.WithContext(context.Background())
	r := &round{failed: failed, start: time.Now(), length: d}
	r.measuring.Store(int64(len(clients)))
	for _, c := range clients {
		group.Go(func() error { return c.run(r) })
	}
	if err := group.Wait(); err != nil {
		return Result{}, time.Time{}, err
	}
	result := NewResult()
	for _, c := range clients {
		result.Rate += c.rate
		result.Ops += c.ops
		result.Micros.Merge(c.micros)
	}
	return result, r.start, nil
}

// A round is what the clients of one run share.
type round struct {
	failed    context.Context
	start     time.Time
	length    time.Duration
	measuring atomic.Int64 // The clients that have no rate yet.
}

type client struct {
	conn     *conn
	pipeline int
	cycle    []template
	trailer  template
	keys     []uint32
	members  uint32
	random   *rand.Rand

	turn    int // The place in cycle of the next op.
	draw    draw
	request []byte

	ops    int64
	rate   float64 // Zero until the measurement ends.
	micros *hdrhistogram.Histogram
}

func (l Load) newClient(conn *conn, prefix string, keys []uint32) *client {
	c := &client{
		conn: conn, pipeline: l.Pipeline, trailer: compile(l.Trailer), keys: keys, members: uint32(max(l.Members, 1)),
		// A fixed seed would repeat the last run's writes, which would then change nothing.
		random: rand.New(rand.NewPCG(rand.Uint64(), rand.Uint64())),
		draw:   draw{prefix: prefix}, micros: newHistogram(),
	}
	for _, op := range l.Cycle {
		c.cycle = append(c.cycle, compile(op))
	}
	return c
}

func (c *client) run(r *round) error {
	for r.failed.Err() == nil && (r.measuring.Load() > 0 || c.turn != 0) {
		replies := c.encode()
		sent := time.Since(r.start)
		if _, err := c.conn.exchange(c.request, replies); err != nil {
			return err
		}
		c.ops += int64(c.pipeline)
		if c.rate > 0 {
			continue
		}
		answered := time.Since(r.start)
		if err := c.micros.RecordValue((answered - sent).Microseconds()); err != nil {
			return err
		}
		if answered > r.length {
			c.rate = float64(c.ops) / answered.Seconds()
			r.measuring.Add(-1)
		}
	}
	return nil
}

// encode puts the next pipeline in c.request, and returns the number of replies that it will get.
func (c *client) encode() (replies int) {
	c.request = c.request[:0]
	for range c.pipeline {
		if c.turn == 0 {
			c.draw.key = c.keys[c.random.IntN(len(c.keys))]
			c.draw.member, c.draw.random = c.random.Uint32N(c.members), c.random.Uint64()
		}
		op := &c.cycle[c.turn]
		c.request = op.append(c.request, c.draw)
		replies += op.commands
		c.turn = (c.turn + 1) % len(c.cycle)
	}
	c.request = c.trailer.append(c.request, c.draw)
	return replies + c.trailer.commands
}
