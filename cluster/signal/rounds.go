package signal

import (
	"runtime"
	"sync"
)

// Rounds shares one run of a function among all the callers that arrived before it began.
// Runs take turns. The zero Rounds is ready to use.
type Rounds[T any] struct {
	mu   sync.Mutex
	open *round[T] // Still gathering callers.
	last *round[T]
}

type round[T any] struct {
	done   chan struct{}
	result T
}

// Gathering reports whether some caller is waiting for a run that has not begun.
func (rs *Rounds[T]) Gathering() bool {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	return rs.open != nil
}

// Join returns the result of a run that began after the call.
func (rs *Rounds[T]) Join(run func() T) T {
	rs.mu.Lock()
	r, previous := rs.open, rs.last
	first := r == nil
	if first {
		r = &round[T]{done: make(chan struct{})}
		rs.open, rs.last = r, r
	}
	rs.mu.Unlock()
	if first {
		if previous != nil {
			<-previous.done
		}
		runtime.Gosched() // Goroutines that are ready to run may be about to join.
		rs.mu.Lock()
		rs.open = nil
		rs.mu.Unlock()
		r.result = run()
		close(r.done)
	}
	<-r.done
	return r.result
}
