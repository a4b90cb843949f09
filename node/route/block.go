package route

import (
	"time"

	"github.com/flotilla-kv/flotilla/fsm"
)

// Block runs a request that may block as the last of the pipeline, and passes the outcomes of the
// others to emit. If the request has to wait, Block then calls onWait once, and gives up when the
// channel that it returns is closed. A request that gave up or timed out has taken nothing, and its
// outcome has neither reply nor error.
func (p *Pipeline) Block(request fsm.Request, emit func(*Outcome), onWait func() (abandon <-chan struct{})) Outcome {
	var abandon <-chan struct{}
	var timeout <-chan time.Time
	for {
		outcome := p.endWith(request, emit)
		w := outcome.Waiter
		if w == nil {
			return outcome
		}
		if abandon == nil {
			if abandon = onWait(); w.Timeout() > 0 {
				timeout = time.After(w.Timeout())
			}
		}
		var result fsm.Result
		waiting := false
		select {
		case result = <-w.Done:
			waiting = true
		case <-timeout:
		case <-abandon:
		}
		if !waiting {
			w.Cancel()
			result = <-w.Done
		}

		switch {
		case result.Fate == fsm.Done:
			p.written[result.Version.Shard] = w.Index
			return Outcome{Reply: result.Reply, Cost: outcome.Cost}
		case result.Fate == fsm.Unknown:
			s := step{request: request}
			p.refuse(&s, ErrUncertain)
			return s.outcome
		case !waiting:
			return Outcome{}
		}
		// The shard has a new leader, or the slot a new shard. The client may leave while that settles.
		request = w.Request()
		if err := p.Locate(request.Slot); err != nil {
			return Outcome{Err: err}
		}
		select {
		case <-timeout:
			return Outcome{}
		case <-abandon:
			return Outcome{}
		default:
		}
	}
}

// endWith runs the pipeline with one more request, and returns that one's outcome.
func (p *Pipeline) endWith(request fsm.Request, emit func(*Outcome)) (outcome Outcome) {
	p.steps = append(p.steps, step{request: request})
	p.Run(func(o *Outcome) {
		if o == &p.steps[len(p.steps)-1].outcome {
			outcome = *o
		} else {
			emit(o)
		}
	})
	return outcome
}
