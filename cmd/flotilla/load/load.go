// Package load generates load for any server that speaks the Redis protocol.
//
// It is meant to share a small machine with the servers, so it allocates nothing for an
// operation. Only Follow follows redirects. Any other error, or a null, in any reply fails
// the run, so that no figure is ever made of failures.
package load

import (
	"context"
	"errors"
	"math"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"
	"golang.org/x/sync/errgroup"
)

// A Load is clients that each send a pipeline, read its replies, and send the next.
type Load struct {
	// Clients are spread evenly over the masters, and each uses only its own master's keys.
	Clients int
	// Pipeline is the number of ops in a round trip.
	Pipeline int
	// Cycle is the ops that a client sends in turn, all for one key and member. It ends
	// with a whole cycle, so a push and a pop leave a list as long as it was.
	Cycle []Op
	// Independent gives each op of the cycle a key of its own.
	Independent bool
	// Pattern is how keys are chosen.
	Pattern Pattern
	// Members is the number of members that each key has. Zero is for keys that have none.
	Members int
	// Rate, unless it is zero, opens the loop: so many ops fall due each second, whatever the
	// servers do, and any free client sends them. A pipeline's time counts from when it was due.
	Rate float64
	// Trailer, such as WAITAOF, ends every pipeline and is not counted as an op.
	Trailer Op
	// Prompt is sent to a master, on a connection of its own, while it answers none of its clients.
	Prompt Op

	// Subscribers, for a cycle of PUBLISH, is how many on each master listen to all the keys as
	// channels. Each must get every message, and the rate is then of deliveries.
	Subscribers int
	// Consumers, for ops that each add a job, is how many clients on each master wait for one with
	// the cycle Consume. The rate is then of the jobs that they finish, which must be all.
	Consumers int
	Consume   []Op
}

// A Result is what a run measured.
type Result struct {
	// Rate is in ops per second.
	Rate float64
	// Micros holds the time of each measured round trip, in microseconds.
	Micros *hdrhistogram.Histogram
	// Ops counts all that were answered, the few after the measurement included.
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

// Run connects the clients, and then applies the load to keys for about d. When it returns,
// even after a failure, no server that still answers has a request of the load's left to run.
//
// The load goes on until every measured request has its answer. Were it to thin out, the last
// would measure something else: Redis's WAITAOF takes up to a second when no other follows it.
func (l Load) Run(keys Keys, d time.Duration) (Result, error) {
	if l.Subscribers > 0 || l.Consumers > 0 {
		return l.deliver(keys, d)
	}
	result, _, err := l.run(keys, d)
	return result, err
}

// run also returns when the load began.
func (l Load) run(keys Keys, d time.Duration) (Result, time.Time, error) {
	workers, err := l.newWorkers(keys)
	if err != nil {
		return Result{}, time.Time{}, err
	}
	for _, w := range workers {
		c, err := connect(keys.ctx, keys.shares[w.share].Endpoint, d)
		if err != nil {
			return Result{}, time.Time{}, err
		}
		defer c.Close()
		w.send = c.exchange
	}
	return l.drive(keys, workers, func(stopped context.Context) error {
		select {
		case <-time.After(d):
		case <-stopped.Done():
		}
		return nil
	})
}

// A round is what the workers of one run share.
type round struct {
	stopped context.Context // Ended by a failure, or with the keys' context.
	start   time.Time
	length  atomic.Int64 // In nanoseconds. It is endless until the measurement is over.
	// measuring counts the workers with no rate yet or, in an open loop, the measured requests
	// with no answer yet.
	measuring atomic.Int64
	lanes     []lane // One for each share of the keys.
}

// A lane is the traffic to one master.
type lane struct {
	answers atomic.Int64
	due     chan request // Only in an open loop.
}

func (r *round) measures(at time.Duration) bool { return at <= time.Duration(r.length.Load()) }

// drive measures workers for as long as during runs, and also returns when they began.
func (l Load) drive(keys Keys, workers []*worker, during func(stopped context.Context) error) (Result, time.Time, error) {
	group, stopped := errgroup.WithContext(keys.ctx)
	r := &round{stopped: stopped, lanes: make([]lane, min(len(keys.shares), len(workers)))}
	r.length.Store(math.MaxInt64)
	if len(l.Prompt) > 0 {
		stop, err := r.prompt(keys, l.Prompt)
		defer stop()
		if err != nil {
			return Result{}, time.Time{}, err
		}
	}
	runtime.GC() // Or the making of the workers would bring one on in the middle.
	work := (*worker).closedLoop
	if r.start = time.Now(); l.Rate > 0 {
		for i := range r.lanes {
			r.lanes[i].due = make(chan request, dueRequests)
		}
		work = (*worker).openLoop
		group.Go(func() error { r.pace(l.Rate / float64(l.Pipeline)); return nil })
	} else {
		r.measuring.Store(int64(len(workers)))
	}
	for _, w := range workers {
		group.Go(func() error { return work(w, r) })
	}
	group.Go(func() error {
		defer func() { r.length.Store(int64(time.Since(r.start))) }()
		return during(stopped)
	})
	if err := errors.Join(group.Wait(), keys.ctx.Err()); err != nil {
		return Result{}, time.Time{}, err
	}
	return l.sum(workers, time.Duration(r.length.Load())), r.start, nil
}

func (l Load) sum(workers []*worker, length time.Duration) Result {
	result := NewResult()
	for _, w := range workers {
		result.Rate += w.rate
		result.Ops += w.ops
		result.Micros.Merge(w.micros)
		length = max(length, w.finished)
	}
	if l.Rate > 0 {
		result.Rate = float64(result.Micros.TotalCount()) * float64(l.Pipeline) / length.Seconds()
	}
	return result
}
