package control

import (
	"iter"
	"slices"
	"time"

	"github.com/flotilla-kv/flotilla/client/api"
	"github.com/flotilla-kv/flotilla/cluster/peer"
	"github.com/flotilla-kv/flotilla/slots"
)

const (
	maxEndedJobs = 32   // How many ended jobs a state remembers.
	maxRemoved   = 1000 // How many removed nodes it does.
)

// A Job is a change that an operator asked for, and that takes time.
type Job struct {
	ID      uint64       `json:"id"`
	Summary string       `json:"summary"`
	State   api.JobState `json:"state"`
	Started time.Time    `json:"started"`
	Moves   []Move       `json:"moves,omitempty"` // Dropped when it ends, as every state carries every job.
	Kind    JobKind      `json:"kind"`
	Node    peer.NodeID  `json:"node,omitempty"` // The one that it removes.
	// Tally is what its moves came to, once it has ended.
	Tally Tally `json:"tally,omitzero"`
}

// A JobKind says which change a job carries out.
type JobKind string

// The kinds of job.
const (
	Reshard    JobKind = "reshard"
	Rebalance  JobKind = "rebalance"
	RemoveNode JobKind = "remove-node"
)

// A Tally sums up a job's moves.
type Tally struct {
	api.Progress
	SlotsMoved int `json:"slots_moved"`
	Slots      int `json:"slots"`
}

// A Move takes slots from one shard to another. The source's leader carries it out.
//
// A shard takes part in one move at a time, and a move gets its id when it starts. So each
// shard sees ever greater ids, by which its log fences off whatever is left of earlier moves.
type Move struct {
	ID    uint64       `json:"id"` // Zero until it starts.
	From  uint32       `json:"from"`
	To    uint32       `json:"to"`
	Slots slots.Ranges `json:"slots"`
	// Ended is set once both shards have finished with it, or if it will never start.
	Ended bool `json:"ended,omitempty"`
	// HandedOver says that it ended with the target owning the slots.
	HandedOver bool         `json:"handed_over,omitempty"`
	Progress   api.Progress `json:"progress,omitzero"` // As it was at the end.
}

// RunningMoves yields the moves that have started and not ended, with their jobs.
func (s *State) RunningMoves() iter.Seq2[*Job, *Move] {
	return func(yield func(*Job, *Move) bool) {
		for i := range s.Jobs {
			job := &s.Jobs[i]
			for j := range job.Moves {
				if move := &job.Moves[j]; move.ID != 0 && !move.Ended && !yield(job, move) {
					return
				}
			}
		}
	}
}

// Busy reports whether any job is unfinished.
func (s *State) Busy() bool {
	return slices.ContainsFunc(s.Jobs, func(j Job) bool { return !j.State.Final() })
}

// unfinished returns the first job that has not ended and matches, or nil.
func (s *State) unfinished(matches func(*Job) bool) *Job {
	for i := range s.Jobs {
		if job := &s.Jobs[i]; !job.State.Final() && matches(job) {
			return job
		}
	}
	return nil
}

func (j *Job) movesEnded() bool {
	return !slices.ContainsFunc(j.Moves, func(m Move) bool { return !m.Ended })
}

// endCancelled ends the cancelled jobs whose moves have ended. Of the shards that such a job
// added or meant to retire, the empty ones go and the others stay.
func (s *State) endCancelled(o *Observed) {
	for i := range s.Jobs {
		job := &s.Jobs[i]
		if job.State != api.JobCancelling || !job.movesEnded() {
			continue
		}
		s.endJob(job, o, api.JobCancelled)
		if job.Kind == RemoveNode {
			continue
		}
		for j := range s.Shards {
			shard := &s.Shards[j]
			shard.Retiring = len(shard.Slots) == 0 && (shard.Retiring || shard.MadeBy == job.ID)
		}
	}
}

// endDone ends the jobs that have nothing left to do. even says whether copies and leaders are.
func (s *State) endDone(o *Observed, even bool) {
	for i := range s.Jobs {
		switch job := &s.Jobs[i]; {
		case job.State != api.JobRunning || !job.movesEnded():
		case job.Kind == RemoveNode:
			if s.Node(job.Node) == nil {
				s.Removed = append(s.Removed[max(0, len(s.Removed)+1-maxRemoved):], job.Node)
				s.endJob(job, o, api.JobDone)
			}
		case job.Kind == Reshard || even:
			s.endJob(job, o, api.JobDone)
		}
	}
}

func (s *State) endJob(job *Job, o *Observed, final api.JobState) {
	job.Tally = s.tally(job, o)
	job.State, job.Moves = final, nil
}

// forgetOldJobs drops the oldest ended jobs beyond the limit. A long job is never
// forgotten in the step that ends it, before whoever waits for it could see that.
func (s *State) forgetOldJobs(before *State) {
	excess := -maxEndedJobs
	for i := range s.Jobs {
		excess += bit(s.Jobs[i].State.Final())
	}
	s.Jobs = slices.DeleteFunc(s.Jobs, func(j Job) bool {
		forget := excess > 0 && j.State.Final() && before.unfinished(func(old *Job) bool { return old.ID == j.ID }) == nil
		excess -= bit(forget)
		return forget
	})
}
