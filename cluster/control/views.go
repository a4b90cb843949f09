package control

import (
	"fmt"

	"github.com/flotilla-kv/flotilla/client/api"
)

// JobViews describes the jobs for an operator, oldest first. The list is never nil.
func (s *State) JobViews(o *Observed) []api.Job {
	views := make([]api.Job, len(s.Jobs))
	for i := range s.Jobs {
		job := &s.Jobs[i]
		tally, waiting := job.Tally, ""
		if !job.State.Final() {
			tally, waiting = s.tally(job, o), s.waiting(job, o)
		}
		views[i] = api.Job{
			ID: job.ID, Summary: job.Summary, State: job.State, Started: job.Started,
			Progress: tally.Progress, SlotsMoved: tally.SlotsMoved, Slots: tally.Slots, Waiting: waiting,
		}
	}
	return views
}

func (s *State) tally(job *Job, o *Observed) (t Tally) {
	for i := range job.Moves {
		move := &job.Moves[i]
		progress := s.progress(move, o)
		t.Keys, t.TotalKeys = t.Keys+progress.Keys, t.TotalKeys+progress.TotalKeys
		t.Bytes, t.TotalBytes = t.Bytes+progress.Bytes, t.TotalBytes+progress.TotalBytes
		t.Slots += move.Slots.Len()
		if move.HandedOver {
			t.SlotsMoved += move.Slots.Len()
		}
	}
	return t
}

// progress returns how far a move has come. Until its source has counted, the totals are the
// slots' share of all that the source holds.
func (s *State) progress(move *Move, o *Observed) api.Progress {
	if move.Ended {
		return move.Progress
	}
	if reported := s.moveReport(o, move.From, move).Progress; reported != (api.Progress{}) {
		return reported
	}
	source := s.Shard(move.From)
	leader, _ := o.LeaderOf(&source.Group)
	moving, owned := int64(move.Slots.Len()), int64(source.Slots.Len())
	return api.Progress{TotalKeys: int64(leader.Keys) * moving / owned, TotalBytes: leader.Bytes * moving / owned}
}

// waiting completes "waiting for" with what holds a job up, if anything but copying does.
func (s *State) waiting(job *Job, o *Observed) string {
	if job.Kind == RemoveNode {
		return s.removalWaiting(job, o)
	}
	for i := range job.Moves {
		move := &job.Moves[i]
		if move.Ended {
			continue
		}
		for _, shard := range []uint32{move.From, move.To} {
			if !s.hasLeader(o, shard) {
				return fmt.Sprintf("shard %d to elect a leader", shard)
			}
		}
		if failure := s.moveReport(o, move.From, move).Error; failure != "" {
			return fmt.Sprintf("shard %d to try its move again, after: %s", move.From, failure)
		}
	}
	switch {
	case job.State == api.JobCancelling:
		return "its moves to roll back"
	case job.Kind == Rebalance && job.movesEnded():
		return "copies and leaders to even out"
	}
	return ""
}

func (s *State) removalWaiting(job *Job, o *Observed) string {
	p, copies := newPlanner(s, o, s.Version), 0
	p.count()
	for _, t := range p.teams {
		if r := t.On(job.Node); r == nil || r.Role == Observer {
			continue
		}
		switch {
		case t.head == nil:
			return t.name() + " to elect a leader"
		case p.lacksCopy(t) && p.bestSite(t, nil) == nil:
			return "a node that is down to return or be removed, as no other can take a copy of " + t.name()
		case t.shard != nil:
			copies++
		}
	}
	if copies > 0 {
		return counted(copies, "copy", "copies") + " to leave the node"
	}
	return "the node to leave the control group"
}

func counted[N int | int64](n N, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return fmt.Sprintf("%d %s", n, many)
}
