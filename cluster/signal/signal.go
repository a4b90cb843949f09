// Package signal lets goroutines wait for a condition without polling it.
package signal

import (
	"context"
	"sync"
	"time"
)

// A Broadcast wakes everyone who is waiting. To miss no change, call Next before checking
// the condition. The zero Broadcast is ready to use.
type Broadcast struct {
	mu   sync.Mutex
	next chan struct{}
}

// Next returns a channel that the next Raise closes.
func (b *Broadcast) Next() <-chan struct{} {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.next == nil {
		b.next = make(chan struct{})
	}
	return b.next
}

// Raise wakes the waiters.
func (b *Broadcast) Raise() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.next != nil {
		close(b.next)
		b.next = nil
	}
}

// A Bell wakes one goroutine, now or when it next waits. Rings that overlap count as one.
type Bell chan struct{}

// NewBell returns a bell that has not rung.
func NewBell() Bell { return make(Bell, 1) }

// Ring never blocks.
func (b Bell) Ring() {
	select {
	case b <- struct{}{}:
	default:
	}
}

// Sleep waits for d, or until ctx ends, and returns ctx.Err().
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err()
}
