package check

import (
	"maps"
	"slices"

	"github.com/flotilla-kv/flotilla/test/harness"
)

// A QueueOp is an operation on a queue of jobs, each of which has a name of its own.
type QueueOp struct {
	Attempt
	Kind QueueKind
	Jobs []string
	// Missing means that Finish did not find the job that its client had claimed.
	Missing bool
}

// A QueueKind says what a QueueOp does.
type QueueKind string

// The operations on a queue.
const (
	Put    QueueKind = "put"
	Pop    QueueKind = "pop"    // Delivers at most one job and forgets it, as BLPOP does.
	Claim  QueueKind = "claim"  // Delivers jobs and keeps them, as BLMOVE and XREADGROUP do.
	Finish QueueKind = "finish" // Forgets a claimed job, as LREM and XACK do.
	Audit  QueueKind = "audit"  // Lists all jobs that are kept, after the other operations have ended.
)

// A tally counts what has happened to each job of one queue.
type tally struct {
	offered, accepted     map[string]bool
	delivered, gone, kept map[string]int
	perhapsGone           map[string]bool
	unknownPops, audits   int
}

func (t *tally) add(op *QueueOp) {
	answered := op.Fate == harness.Answered
	if op.Kind == Pop && !answered {
		t.unknownPops++
	} else if op.Kind == Audit && answered {
		t.audits++
	}
	for _, job := range op.Jobs {
		switch op.Kind {
		case Put:
			t.offered[job], t.accepted[job] = true, answered
		case Pop:
			t.delivered[job]++
			t.gone[job]++
		case Claim:
			t.delivered[job]++
		case Finish:
			if t.perhapsGone[job] = true; answered {
				t.gone[job]++
			}
		case Audit:
			t.kept[job]++
		}
	}
}

func (t *tally) judge(key string) error {
	for _, seen := range []map[string]int{t.delivered, t.kept} {
		for _, job := range slices.Sorted(maps.Keys(seen)) {
			switch {
			case !t.offered[job]:
				return violation("queues: %s had job %s, which was refused or never put", key, job)
			case seen[job] > 1:
				return violation("queues: %s had job %s %d times", key, job, seen[job])
			case t.kept[job] > 0 && t.gone[job] > 0:
				return violation("queues: job %s came back to %s", job, key)
			}
		}
	}
	var lost, unexplained []string
	for _, job := range slices.Sorted(maps.Keys(t.offered)) {
		switch {
		case t.kept[job] > 0 || t.gone[job] > 0 || t.perhapsGone[job]:
		case t.delivered[job] > 0:
			lost = append(lost, job)
		case t.accepted[job]:
			unexplained = append(unexplained, job)
		}
	}
	if len(unexplained) > t.unknownPops {
		lost = append(lost, unexplained...)
	}
	if t.audits > 0 && len(lost) > 0 {
		return violation("queues: %s lost the jobs %v, with %d pops of unknown fate", key, lost, t.unknownPops)
	}
	return nil
}

// Queues verifies that no job is invented, delivered twice or brought back, and that an audited
// queue has lost none that it acknowledged. Each pop of unknown fate may have taken one job.
func Queues(ops []QueueOp) error {
	tallies := map[string]*tally{}
	for i := range ops {
		op := &ops[i]
		if op.Missing {
			return violation("queues: %s lost the claimed jobs %v before they were finished", op.Key, op.Jobs)
		}
		if tallies[op.Key] == nil {
			tallies[op.Key] = &tally{
				offered: map[string]bool{}, accepted: map[string]bool{}, perhapsGone: map[string]bool{},
				delivered: map[string]int{}, gone: map[string]int{}, kept: map[string]int{},
			}
		}
		if op.Fate != harness.Refused {
			tallies[op.Key].add(op)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(tallies)) {
		if err := tallies[key].judge(key); err != nil {
			return err
		}
	}
	return nil
}
