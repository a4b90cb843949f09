package check

import (
	"cmp"
	"slices"
	"time"

	"github.com/flotilla-kv/flotilla/test/harness"
)

// startLag is far more than log time trails by in a cluster that has just been found healthy.
const startLag = 5 * time.Second

// A Grant is a lock that the client library has given to a holder.
type Grant struct {
	Attempt
	Token int64
	// HeldUntil is the earlier of when the holder began to unlock, and a deadline that the server
	// gave for its key. It is zero if the holder learned none.
	HeldUntil time.Duration
}

// A FencedWrite is a holder's write to the resource that its lock guards, in the resource's order.
type FencedWrite struct {
	Grant
	Accepted bool
}

// Fencing verifies that a lock's tokens are distinct and grow, that no holder overlaps the next, and
// that the resource accepted no write once a later holder had written.
func Fencing(grants []Grant, writes []FencedWrite) error {
	lastAsked := map[string]Grant{} // Among those who have written.
	for _, w := range writes {
		if last := lastAsked[w.Key]; w.Accepted && w.Return < last.Call {
			return violation("fencing: the resource of %s accepted token %d after its successor %d", w.Key, w.Token, last.Token)
		} else if w.Call >= last.Call {
			lastAsked[w.Key] = w.Grant
		}
	}
	grants = slices.SortedFunc(slices.Values(grants), func(a, b Grant) int { return cmp.Or(cmp.Compare(a.Key, b.Key), cmp.Compare(a.Token, b.Token)) })
	var busyUntil time.Duration // No greater token can have been granted before this.
	for i, g := range grants {
		switch {
		case i == 0 || grants[i-1].Key != g.Key:
			busyUntil = 0
		case grants[i-1].Token == g.Token:
			return violation("fencing: %s gave token %d twice", g.Key, g.Token)
		case g.Return < busyUntil:
			return violation("fencing: %s gave token %d by %v, and a lesser one was held or asked for at %v", g.Key, g.Token, g.Return, busyUntil)
		}
		busyUntil = max(busyUntil, g.Call, g.HeldUntil-clockGrain)
	}
	return nil
}

// A LimitOp is a call to a limiter that allows Count calls in a Period.
type LimitOp struct {
	Attempt
	Smooth  bool
	Count   int
	Period  time.Duration
	Allowed bool
}

// allowance returns the most that can have been allowed when the op returned.
func (op LimitOp) allowance() int {
	elapsed := op.Return + startLag
	if op.Smooth {
		return op.Count + int(elapsed*time.Duration(op.Count)/op.Period)
	}
	return op.Count * (1 + int(elapsed/op.Period))
}

// Limits verifies that no limiter has allowed more than the true time bears out, and that none
// refuses before Count calls may have been charged, as it would if it charged one twice.
func Limits(ops []LimitOp) error {
	ops = slices.SortedFunc(slices.Values(ops), func(a, b LimitOp) int { return cmp.Compare(a.Return, b.Return) })
	charges, allowed := map[string][]time.Duration{}, map[string]int{}
	for _, op := range ops {
		if op.Allowed || op.Fate == harness.Unknown {
			charges[op.Key] = append(charges[op.Key], op.Call)
		}
	}
	for _, calls := range charges {
		slices.Sort(calls)
	}
	for _, op := range ops {
		if op.Allowed {
			if allowed[op.Key]++; allowed[op.Key] > op.allowance() {
				return violation("limits: %s had allowed %d calls by %v, not %d", op.Key, allowed[op.Key], op.Return, op.allowance())
			}
		} else if charged, _ := slices.BinarySearch(charges[op.Key], op.Return); op.Fate == harness.Answered && charged < op.Count {
			return violation("limits: %s refused a call at %v, after at most %d of %d", op.Key, op.Return, charged, op.Count)
		}
	}
	return nil
}

// A JobHistory is what became of the jobs of the client library's queues.
type JobHistory struct {
	// Enqueued has each job's name as its Key.
	Enqueued []Attempt
	// Done are the attempts that succeeded.
	Done []JobRun
	// Drained means that the queues were empty in the end.
	Drained bool
}

// A JobRun is an attempt at a job.
type JobRun struct {
	Job     string
	Attempt int
}

// Jobs verifies that every job that a queue took was done, and none that it refused. A job may be
// done again, but only as a later attempt: the same one twice means that it was added twice.
func Jobs(h JobHistory) error {
	offered, done, runs := map[string]bool{}, map[string]bool{}, map[JobRun]bool{}
	for _, op := range h.Enqueued {
		offered[op.Key] = op.Fate != harness.Refused
	}
	for _, run := range h.Done {
		if !offered[run.Job] {
			return violation("jobs: %s was done, but refused or never added", run.Job)
		} else if runs[run] {
			return violation("jobs: attempt %d at %s was done twice", run.Attempt, run.Job)
		}
		done[run.Job], runs[run] = true, true
	}
	for _, op := range h.Enqueued {
		if h.Drained && op.Fate == harness.Answered && !done[op.Key] {
			return violation("jobs: %s was added at %v, and lost", op.Key, op.Return)
		}
	}
	return nil
}
