package load

import (
	"fmt"
	"time"

	"github.com/flotilla-kv/flotilla/cmd/flotilla/load/nap"
)

const (
	// Requests fall due at steps between these. A shorter one would cost more in wake-ups than the
	// requests do, and a longer one would be slow to see the end of the round.
	minStep, maxStep = 200 * time.Microsecond, 10 * time.Millisecond
	// dueRequests may wait for a master's clients. Past that the pacer waits too, which loses nothing,
	// as the time that a request is due does not depend on the clock.
	dueRequests = 1 << 16
	// maxLag ends a run whose rate is far beyond the servers.
	maxLag = 10 * time.Second
)

// A request is a pipeline of an open loop.
type request struct {
	due      time.Duration // From the start of the round.
	measured bool
}

// pace gives requests to the lanes in turn, until the round is over.
func (r *round) pace(perSecond float64) {
	defer func() {
		for i := range r.lanes {
			close(r.lanes[i].due)
		}
	}()
	step := time.Duration(min(max(float64(time.Second)/perSecond, float64(minStep)), float64(maxStep)))
	for due, given := time.Duration(0), 0; r.stopped.Err() == nil; due += step {
		nap.Until(r.start.Add(due))
		next := request{due, r.measures(due)}
		for ; float64(given) <= due.Seconds()*perSecond; given++ {
			if next.measured {
				r.measuring.Add(1)
			} else if r.measuring.Load() == 0 {
				return
			}
			select {
			case r.lanes[given%len(r.lanes)].due <- next:
			case <-r.stopped.Done():
				return
			}
		}
		if !next.measured && r.measuring.Load() == 0 {
			return
		}
	}
}

func (w *worker) openLoop(r *round) error {
	lane := &r.lanes[w.share]
	for next := range lane.due {
		switch {
		case r.stopped.Err() != nil:
			return nil
		case !next.measured && r.measuring.Load() == 0:
			continue
		case time.Since(r.start)-next.due > maxLag:
			return fmt.Errorf("the rate is too high: requests have waited %v for a free client", maxLag)
		}
		if err := w.exchange(w.encode()); err != nil {
			return err
		}
		if lane.answers.Add(1); next.measured {
			w.finished = time.Since(r.start)
			if err := w.micros.RecordValue((w.finished - next.due).Microseconds()); err != nil {
				return err
			}
			r.measuring.Add(-1)
		}
	}
	for w.turn != 0 && r.stopped.Err() == nil {
		if err := w.exchange(w.encode()); err != nil {
			return err
		}
	}
	return nil
}
