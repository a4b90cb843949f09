package control

import (
	"slices"

	"github.com/flotilla-kv/flotilla/client/api"
	"github.com/flotilla-kv/flotilla/fsm"
)

// moveReport returns what a shard's leader says of a move, which is nothing if it has not seen it.
func (s *State) moveReport(o *Observed, shard uint32, move *Move) MoveReport {
	if leader, found := o.LeaderOf(&s.Shard(shard).Group); found && move.ID != 0 && leader.Move.ID == move.ID {
		return leader.Move
	}
	return MoveReport{}
}

// endMoves records the outcome of the moves that both shards have finished with.
func (s *State) endMoves(o *Observed) {
	for job, move := range s.RunningMoves() {
		source, target := s.moveReport(o, move.From, move), s.moveReport(o, move.To, move)
		switch {
		case source.Phase == fsm.Released && target.Phase == fsm.Accepted:
			from, to := s.Shard(move.From), s.Shard(move.To)
			from.Slots, to.Slots = from.Slots.Without(move.Slots), to.Slots.With(move.Slots)
			move.Ended, move.HandedOver, move.Progress = true, true, source.Progress
		case source.Phase != fsm.Aborted || target.Phase != fsm.Aborted:
		case job.State == api.JobCancelling:
			move.Ended = true
		default: // The job still owes these slots, so the move starts again under a new id.
			move.ID = 0
		}
	}
}

// startMoves gives ids to the pending moves whose shards are free and have leaders.
func (s *State) startMoves(o *Observed) {
	engaged := s.engagedShards()
	free := func(shard uint32) bool { return !engaged[shard] && s.hasLeader(o, shard) }
	for i := range s.Jobs {
		for j := range s.Jobs[i].Moves {
			if move := &s.Jobs[i].Moves[j]; move.ID == 0 && !move.Ended && free(move.From) && free(move.To) {
				move.ID, engaged[move.From], engaged[move.To] = s.NextMove, true, true
				s.NextMove++
			}
		}
	}
}

func (s *State) hasLeader(o *Observed, shard uint32) bool {
	_, found := o.LeaderOf(&s.Shard(shard).Group)
	return found
}

func (s *State) engagedShards() map[uint32]bool {
	engaged := map[uint32]bool{}
	for _, move := range s.RunningMoves() {
		engaged[move.From], engaged[move.To] = true, true
	}
	return engaged
}

// removeRetired removes the retiring shards that own nothing and are in no move.
func (s *State) removeRetired() {
	engaged := s.engagedShards()
	s.Shards = slices.DeleteFunc(s.Shards, func(shard Shard) bool {
		return shard.Retiring && len(shard.Slots) == 0 && !engaged[shard.ID]
	})
}
