package signal

import (
	"runtime"
	"sync"
	"time"
)

const (
	// One more run may be in flight for each roundSpacing that the fastest has lately taken. Across
	// a real network, callers then wait for little more than their own run, and runs are still shared.
	roundSpacing = 250 * time.Microsecond
	maxRunning   = 8
	// fastestMemory is about how many runs it takes to forget the fastest.
	fastestMemory = 256
)

// Rounds shares one run of a function among all the callers that arrived before it began.
// Quick runs take turns, and slow ones overlap. The zero Rounds is ready to use.
type Rounds[T any] struct {
	mu      sync.Mutex
	open    *round[T] // Still gathering callers.
	running int
	ended   Broadcast
	fastest time.Duration
}

type round[T any] struct {
	done   chan struct{}
	result T
}

// Join returns the result of a run that began after the call.
func (rs *Rounds[T]) Join(run func() T) T {
	rs.mu.Lock()
	r := rs.open
	if r != nil {
		rs.mu.Unlock()
		<-r.done
		return r.result
	}
	r = &round[T]{done: make(chan struct{})}
	for rs.open = r; rs.running >= min(max(int(rs.fastest/roundSpacing), 1), maxRunning); rs.mu.Lock() {
		ended := rs.ended.Next()
		rs.mu.Unlock()
		<-ended
	}
	rs.mu.Unlock()
	runtime.Gosched() // Goroutines that are ready to run may be about to join.
	rs.mu.Lock()
	rs.open, rs.running = nil, rs.running+1
	rs.mu.Unlock()

	started := time.Now()
	r.result = run()
	took := time.Since(started)

	rs.mu.Lock()
	rs.running, rs.fastest = rs.running-1, min(took, rs.fastest+rs.fastest/fastestMemory+time.Microsecond)
	rs.mu.Unlock()
	close(r.done)
	rs.ended.Raise()
	return r.result
}
