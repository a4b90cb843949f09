package shard

import (
	"time"

	"github.com/flotilla-kv/flotilla/fsm"
)

// epoch lets a stopwatch read the monotonic clock alone, which takes half as long as time.Now.
var epoch = time.Now()

// A stopwatch times requests that run one after another, with one reading of the clock for each.
// It is an fsm.Meter.
type stopwatch struct {
	last  time.Duration
	timed func(event string, took time.Duration)
}

func (w *stopwatch) lap() time.Duration {
	before := w.last
	w.last = time.Since(epoch)
	return w.last - before
}

func (w *stopwatch) Start() { w.lap() }

func (w *stopwatch) Ran(result *fsm.Result, hits, misses uint32) {
	result.Cost = fsm.Cost{Time: w.lap(), Hits: hits, Misses: misses}
}

func (w *stopwatch) Expired() { w.timed("expire-cycle", w.lap()) }
