package cluster

import (
	"context"
	"runtime/metrics"
	"slices"
	"sync/atomic"

	"github.com/flotilla-kv/flotilla/cluster/shard"
	"github.com/flotilla-kv/flotilla/fsm/keyspace"
)

const (
	// programBytes is what is resident without the Go runtime's knowing: mostly the program's code.
	programBytes = 20 << 20
	// livePercent of the runtime's memory may be live. The rest is garbage, gaps and bookkeeping.
	livePercent = 78
	// baseBytes is about what is live whatever the data: buffers, the log's cache and the slots' tables.
	baseBytes = 10 << 20
	// A limit up to smallBytes is for the data alone, as no process would fit in it.
	smallBytes = 16 << 20

	// A byte of data costs between minCost and maxCost thousandths of a byte of heap.
	minCost, firstCost, maxCost = 1000, 1400, 4000
	// The cost is the least that costCycles collections have shown, so a burst of large requests
	// evicts nothing. It rises by at most one part in costRise at each.
	costCycles = 4
	costRise   = 20
)

// RuntimeBytes returns what the Go runtime may take, for the process to stay within 1.3 times limit.
func RuntimeBytes(limit int64) int64 { return limit + limit/5 - programBytes }

// memory turns maxmemory, which is for the process, into a budget for the data's estimated bytes.
// It implements shard.Memory.
type memory struct {
	c *Cluster
	// cost is the heap that a byte of data needs, in thousandths, with its part in a snapshot.
	cost         atomic.Int64
	snapshotting atomic.Bool
}

func (m *memory) Limit() int64                { return m.c.Settings().MaxMemory }
func (m *memory) Eviction() keyspace.Eviction { return m.c.Settings().Eviction }
func (m *memory) Shards() []*shard.Shard      { return m.c.Layout().local }

func (m *memory) Budget() int64 {
	limit := m.Limit()
	heap := RuntimeBytes(limit)/100*livePercent - baseBytes
	return max(heap/max(m.cost.Load(), minCost)*1000, min(limit, smallBytes), limit/8)
}

// DataBudget returns the most that DataBytes may be under the node's limit.
func (c *Cluster) DataBudget() int64 { return c.memory.Budget() }

// tendBudget measures what the data really costs, after each collection.
func (c *Cluster) tendBudget(ctx context.Context) {
	samples := []metrics.Sample{{Name: "/gc/cycles/total:gc-cycles"}, {Name: "/gc/heap/live:bytes"}}
	recent, cost := slices.Repeat([]int64{firstCost}, costCycles), int64(firstCost)
	var seen uint64
	every(ctx, tendInterval, func() {
		var data, largest int64
		shards := c.memory.Shards()
		for _, s := range shards {
			data, largest = data+s.Bytes()+s.StagedBytes(), max(largest, s.Bytes())
		}
		metrics.Read(samples)
		cycle, live := samples[0].Value.Uint64(), int64(samples[1].Value.Uint64())
		if cycle != seen && data > smallBytes/2 && !c.memory.snapshotting.Load() {
			recent = append(recent[1:], min(max((live-baseBytes)*1000/data, minCost), maxCost))
			cost = min(slices.Min(recent), cost+cost/costRise)
		}
		seen = cycle
		c.memory.cost.Store(withSnapshot(cost, data, largest, len(shards)))
	})
}

// withSnapshot adds to a cost its part in a snapshot. Shards take those in turn. Each lets go of
// slots as it saves them, so writes copy about half of it at most. An import asks for the budget
// beforehand, so a node with little data expects its shards to fill evenly.
func withSnapshot(cost, data, largest int64, shards int) int64 {
	if data <= smallBytes/2 {
		data, largest = int64(max(shards, 1)), 1
	}
	return cost + cost*largest/data/2
}

// DataBytes estimates the memory that the data of all the node's replicas takes.
func (c *Cluster) DataBytes() (total int64) {
	for _, s := range c.Layout().local {
		total += s.Bytes()
	}
	return total
}

// StagedBytes is DataBytes for the keys that slot moves are gathering on this node.
func (c *Cluster) StagedBytes() (total int64) {
	for _, s := range c.Layout().local {
		total += s.StagedBytes()
	}
	return total
}
