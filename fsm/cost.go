package fsm

import "time"

// A Cost is what running a request took. This package only carries it: see Meter.
type Cost struct {
	Time         time.Duration
	Hits, Misses uint32 // Of keys that were looked up to be read.
}

// Add adds another cost.
func (c *Cost) Add(other Cost) {
	c.Time, c.Hits, c.Misses = c.Time+other.Time, c.Hits+other.Hits, c.Misses+other.Misses
}

// A Meter is told of the progress of Apply, and so can time it. It returns nothing, so no clock
// reaches the state or a reply.
type Meter interface {
	// Start comes before a run of requests, or a step of expiry.
	Start()
	// Ran follows each request that is replied to, and may set its result's Cost.
	Ran(result *Result, hits, misses uint32)
	// Expired follows a step of expiry.
	Expired()
}

// Lookups returns how many keys the last request found, and did not find, to read.
func (x *executor) Lookups() (hits, misses uint32) { return x.ctx.Keys.Hits, x.ctx.Keys.Misses }

type noMeter struct{}

func (noMeter) Start()                      {}
func (noMeter) Ran(*Result, uint32, uint32) {}
func (noMeter) Expired()                    {}
