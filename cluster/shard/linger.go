package shard

import "time"

const (
	// An entry waits for the clients of the one before up to half as long as that took, within these bounds.
	minLinger, maxLinger = time.Millisecond, 4 * time.Millisecond
	// Entries above lingerBelowBytes are large enough already.
	lingerBelowBytes = 256 << 10
	// lingerRest is how many entries go without waiting, after most clients did not come back.
	lingerRest = 32
)

// A busy client sends its next write as soon as it has the answer to the last. If the next
// entry left at once, such clients would ride in two alternating entries, and pay for twice the
// syncs and round trips. So it waits a moment for them. A lone connection never waits, as it is
// back before there is anything to propose. lingering is guarded by the intake's mu.
type lingering struct {
	entry    uint64 // Counts the entries completed. A batch notes the one that it was in.
	expected int    // The batches of the last entry.
	missing  int    // Those that have not come back.
	rest     int
}

// completed starts waiting for the batches of an entry.
func (l *lingering) completed(p *proposal) {
	l.entry++
	if l.rest > 0 || p.size > lingerBelowBytes {
		l.rest, l.missing = max(l.rest-1, 0), 0
		return
	}
	l.expected, l.missing = len(p.batches), len(p.batches)
	for _, b := range p.batches {
		b.entry = l.entry
	}
}

// arrived takes note of a batch, and reports whether the next entry should leave now.
func (l *lingering) arrived(b *Batch) bool {
	if b.entry == l.entry && l.missing > 0 {
		l.missing--
	}
	return l.missing == 0
}

// linger returns when the clients of the last entry are back, or have had their time.
func (in *intake) linger(timer *time.Timer, took time.Duration) {
	timer.Reset(min(max(took/2, minLinger), maxLinger))
	defer timer.Stop()
	for expired := false; ; {
		in.mu.Lock()
		l := &in.lingering
		if expired {
			if l.missing > l.expected/2 {
				l.rest = lingerRest
			}
			l.missing = 0
		}
		done := l.missing == 0
		in.mu.Unlock()
		if done {
			return
		}
		select {
		case <-in.work:
		case <-timer.C:
			expired = true
		}
	}
}
