// Package stats counts what a node does: calls, errors and traffic, the slow log, and spikes of latency.
package stats

import (
	"bytes"
	"maps"
	"runtime/metrics"
	"sync"
	"sync/atomic"
	"time"

	"github.com/flotilla-kv/flotilla/fsm/spec"
	"github.com/flotilla-kv/flotilla/node/settings"
)

const (
	// Connections are spread over stripes, so that they seldom meet at a lock.
	stripes = 8
	// Scripts can invent error codes. Those past these limits count only towards the total.
	maxErrorCodes     = 128
	maxErrorCodeBytes = 32
	// rateSamples is how many calls of Sample a rate is averaged over.
	rateSamples = 8
)

// A Node holds the figures of one node. Its methods are for any goroutine.
type Node struct {
	Slow   SlowLog
	Spikes Spikes
	// Accepted and Rejected count connections.
	Accepted, Rejected atomic.Int64

	stripes [stripes]stripe
	peak    atomic.Int64

	mu           sync.Mutex
	errors       map[string]int64
	errorReplies int64
	samples      []sample // Oldest first.
}

type stripe struct {
	received, sent atomic.Int64

	mu                  sync.Mutex
	commands            []*Command // By ID. Nil until used.
	calls, hits, misses int64
}

type sample struct {
	at time.Time
	Totals
}

// Totals are sums over all commands.
type Totals struct {
	Calls, Hits, Misses      int64
	ReceivedBytes, SentBytes int64
}

// Rates are amounts per second.
type Rates struct{ Calls, ReceivedBytes, SentBytes float64 }

// A Command is the figures of one command. Calls include those that failed, but not those rejected.
type Command struct {
	Spec                    *spec.Command
	Calls, Rejected, Failed int64
	Time                    time.Duration
	Times                   Histogram
}

// New returns figures that are all zero.
func New(current *settings.Current) *Node {
	n := &Node{errors: map[string]int64{}}
	n.Slow.settings, n.Spikes.settings = current, current
	for i := range n.stripes {
		n.stripes[i].commands = make([]*Command, len(spec.All()))
	}
	return n
}

func (n *Node) eachStripe(visit func(*stripe)) {
	for i := range n.stripes {
		s := &n.stripes[i]
		s.mu.Lock()
		visit(s)
		s.mu.Unlock()
	}
}

// Totals returns the sums since the start, or the last Reset.
func (n *Node) Totals() (t Totals) {
	n.eachStripe(func(s *stripe) {
		t.Calls, t.Hits, t.Misses = t.Calls+s.calls, t.Hits+s.hits, t.Misses+s.misses
		t.ReceivedBytes, t.SentBytes = t.ReceivedBytes+s.received.Load(), t.SentBytes+s.sent.Load()
	})
	return t
}

// Commands returns the figures of the commands that have been used, in the order of the table.
func (n *Node) Commands() (used []*Command) {
	sums := make([]*Command, len(spec.All()))
	n.eachStripe(func(s *stripe) {
		for id, c := range s.commands {
			if sum := sums[id]; c != nil && sum == nil {
				sums[id] = new(*c)
			} else if c != nil {
				sum.Calls, sum.Rejected, sum.Failed = sum.Calls+c.Calls, sum.Rejected+c.Rejected, sum.Failed+c.Failed
				sum.Time += c.Time
				sum.Times.merge(&c.Times)
			}
		}
	})
	for _, sum := range sums {
		if sum != nil {
			used = append(used, sum)
		}
	}
	return used
}

// CountError counts an error reply by its first word, or as ERR if that is no code.
func (n *Node) CountError(text []byte) {
	code, _, spaced := bytes.Cut(text[:min(len(text), maxErrorCodeBytes)], []byte(" "))
	if !spaced || len(code) == 0 || bytes.ContainsFunc(code, func(r rune) bool { return r < '-' || r > 'z' || r == ':' || r == '=' }) {
		code = []byte("ERR")
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.errorReplies++; len(n.errors) < maxErrorCodes || n.errors[string(code)] > 0 {
		n.errors[string(code)]++
	}
}

// Errors returns the number of error replies by code, and in all.
func (n *Node) Errors() (byCode map[string]int64, total int64) {
	n.mu.Lock()
	defer n.mu.Unlock()
	return maps.Clone(n.errors), n.errorReplies
}

// Sample takes the readings behind Rates and Memory's peak. Call it a few times a second.
func (n *Node) Sample() {
	n.Memory()
	n.mu.Lock()
	defer n.mu.Unlock()
	n.samples = append(n.samples[max(len(n.samples)-rateSamples, 0):], sample{time.Now(), n.Totals()})
}

// Rates returns the averages over the latest samples.
func (n *Node) Rates() Rates {
	n.mu.Lock()
	defer n.mu.Unlock()
	if len(n.samples) < 2 {
		return Rates{}
	}
	first, last := n.samples[0], n.samples[len(n.samples)-1]
	rate := func(from, to int64) float64 { return float64(to-from) / last.at.Sub(first.at).Seconds() }
	return Rates{rate(first.Calls, last.Calls), rate(first.ReceivedBytes, last.ReceivedBytes), rate(first.SentBytes, last.SentBytes)}
}

// Reset sets the counters to zero. It leaves the slow log, the spikes and the peak of memory.
func (n *Node) Reset() {
	n.mu.Lock()
	defer n.mu.Unlock()
	clear(n.errors)
	n.errorReplies, n.samples = 0, nil
	n.Accepted.Store(0)
	n.Rejected.Store(0)
	n.eachStripe(func(s *stripe) {
		clear(s.commands)
		s.calls, s.hits, s.misses = 0, 0, 0
		s.received.Store(0)
		s.sent.Store(0)
	})
}

// Memory is the process's memory in bytes, as Go's runtime has it.
type Memory struct {
	Used     int64 // By objects, including garbage that has yet to be collected.
	Peak     int64 // The most that Used has been seen to be.
	Resident int64 // Taken from the system, and not given back.
}

// Memory takes a reading.
func (n *Node) Memory() Memory {
	samples := []metrics.Sample{
		{Name: "/memory/classes/heap/objects:bytes"}, {Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"},
	}
	metrics.Read(samples)
	used := int64(samples[0].Value.Uint64())
	for peak := n.peak.Load(); used > peak && !n.peak.CompareAndSwap(peak, used); {
		peak = n.peak.Load()
	}
	return Memory{Used: used, Peak: n.peak.Load(), Resident: int64(samples[1].Value.Uint64() - samples[2].Value.Uint64())}
}
