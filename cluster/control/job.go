package control

import (
	"iter"
	"time"

	"github.com/flotilla-kv/flotilla/client/api"
	"github.com/flotilla-kv/flotilla/slots"
)

// A Job is a change that an operator asked for, and that takes time.
type Job struct {
	ID      uint64       `json:"id"`
	Summary string       `json:"summary"`
	State   api.JobState `json:"state"`
	Started time.Time    `json:"started"`
	Moves   []Move       `json:"moves,omitempty"`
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
