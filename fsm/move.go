package fsm

import (
	"slices"

	"github.com/flotilla-kv/flotilla/fsm/codec"
	"github.com/flotilla-kv/flotilla/fsm/keyspace"
	"github.com/flotilla-kv/flotilla/fsm/spec"
	"github.com/flotilla-kv/flotilla/slots"
)

// A slot move is a series of steps in the logs of two shards:
//
//	source                     target
//	Export  ------------------ Stage
//	        -- the keys -----> Copy...
//	        -- later writes -> Replay...
//	Freeze  -- the last ones > Replay
//	Release ------------------ Accept
//
// Release is the one point of no return. Before it, a new leader of the source starts a new
// attempt with Export, and either shard can Abort. Each step names its move and its attempt,
// and is refused if the shard has gone on to a later one, so a deposed leader can do no harm.

// A Phase is how far a shard has come in a slot move. The numbers are stored.
type Phase uint8

// The phases of the source, then those of the target, then the one that they share.
const (
	Exporting Phase = iota + 1 // It serves the slots, and its leader copies them.
	Freezing                   // It holds writes to the slots.
	Released                   // It has given the slots up. There is no way back.
	Staging                    // It gathers the slots' data, which nothing else touches.
	Accepted                   // It owns the slots.
	Aborted                    // The source keeps the slots.
)

// A Move is a shard's record of the latest move that it took part in.
type Move struct {
	ID      uint64
	Attempt uint64 // The source's version at its Export, so later attempts have greater ones.
	Slots   slots.Ranges
	Phase   Phase
	Seq     uint64 // The number of Copy and Replay steps staged.
	// Now and Version are the source's at its Release. The target raises its own to them.
	Now     int64
	Version uint64
}

func (m *Move) encode(w *codec.Writer) {
	w.Uint(m.ID)
	w.Uint(m.Attempt)
	w.Byte(byte(m.Phase))
	w.Uint(m.Seq)
	w.Int(m.Now)
	w.Uint(m.Version)
	encodeRanges(w, m.Slots)
}

func decodeMove(r *codec.Reader) Move {
	m := Move{ID: r.Uint(), Attempt: r.Uint(), Phase: Phase(r.Byte()), Seq: r.Uint(), Now: r.Int(), Version: r.Uint()}
	m.Slots = decodeRanges(r)
	return m
}

// A StepKind says what a Step does. The numbers are stored.
type StepKind uint8

// The steps of a move, and Checkpoint, which changes nothing.
const (
	Export StepKind = iota + 1
	Freeze
	Thaw // Undoes Freeze, when the target is slow to take the last writes.
	Release
	Stage
	Copy
	Replay
	Accept
	Abort
	Checkpoint // Has every replica keep a clone of its state, to compare.
)

// A Step is an operation of the log that is about the shard, not about keys. Its result is
// Done if it has taken effect, now or before, and otherwise Refused.
type Step struct {
	Kind StepKind
	Move
	Data []byte // Records for Copy, and captured commands for Replay.
}

// Encode writes the step as entries and peers have it.
func (s *Step) Encode(w *codec.Writer) {
	w.Byte(byte(s.Kind))
	s.encode(w)
	w.Bytes(s.Data)
}

// DecodeStep reads what Encode wrote. The data is not copied.
func DecodeStep(r *codec.Reader) Step {
	return Step{Kind: StepKind(r.Byte()), Move: decodeMove(r), Data: r.Bytes()}
}

// Move returns the latest move that the shard took part in.
func (s *State) Move() Move { return s.move }

// Staged returns the keys gathered for a move to this shard, or nil.
func (s *State) Staged() *keyspace.Keyspace { return s.staged }

func (s *State) setMove(m Move) { s.move, s.moving, s.staged = m, *m.Slots.Set(), nil }

// frozen reports whether a request must wait for the move. That goes for reads in the log
// too, as they may follow a write of the same client that has been held.
func (s *State) frozen(r *Request) bool {
	return s.move.Phase == Freezing && (s.moves(r.Slot) || slices.ContainsFunc(r.Cmds, writesWholeShard))
}

func (s *State) moves(slot uint16) bool { return slot != NoSlot && s.moving.Has(slot) }

func writesWholeShard(cmd Cmd) bool {
	return cmd.Spec.Scope == spec.ScopeShard && cmd.Spec.Has(spec.Write)
}

func (a *Applier) applyStep(step *Step) Result {
	s := a.state
	a.ctx.Keys.BeginWrite(s.keys, s.now)
	var done bool
	switch step.Kind {
	case Export, Freeze, Thaw, Release:
		done = a.sourceStep(step)
	case Stage, Copy, Replay, Accept:
		done = a.targetStep(step)
	case Abort:
		if done = step.ID > s.move.ID || (step.ID == s.move.ID && s.move.Phase != Released && s.move.Phase != Accepted); done {
			s.setMove(Move{ID: step.ID, Phase: Aborted})
			a.StopCapture()
		}
	case Checkpoint:
		a.checkpoint, done = &Checkpointed{ID: step.ID, State: s.Clone()}, true
	}
	if !done {
		return Result{Fate: Refused}
	}
	return Result{Version: s.version()}
}

func (a *Applier) sourceStep(step *Step) bool {
	s, m := a.state, &a.state.move
	undecided := step.ID == m.ID && (m.Phase == Exporting || m.Phase == Freezing)
	switch {
	case step.Kind == Export:
		if (step.ID <= m.ID && !undecided) || len(step.Slots.Without(s.Owned())) > 0 {
			return false
		}
		s.setMove(Move{ID: step.ID, Attempt: s.keys.Version(), Slots: step.Slots, Phase: Exporting})
		if a.StopCapture(); a.replying {
			a.capturing, a.exported = true, s.keys.Clone()
		}
	case !undecided || step.Attempt != m.Attempt:
		return false
	case step.Kind == Freeze:
		m.Phase = Freezing
	case step.Kind == Thaw:
		m.Phase = Exporting
	case m.Phase != Freezing:
		return false
	default:
		m.Phase, m.Now, m.Version = Released, s.now, s.keys.Version()
		s.owned.Remove(m.Slots...)
		s.keys.Drop(m.Slots)
		a.StopCapture()
	}
	return true
}

func (a *Applier) targetStep(step *Step) bool {
	s, m := a.state, &a.state.move
	current := step.ID == m.ID && step.Attempt == m.Attempt
	switch {
	case step.Kind == Stage && (step.ID > m.ID || (step.ID == m.ID && m.Phase == Staging && step.Attempt > m.Attempt)):
		if step.Slots.Without(s.Owned()).Len() != step.Slots.Len() {
			return false
		}
		s.setMove(Move{ID: step.ID, Attempt: step.Attempt, Slots: step.Slots, Phase: Staging})
		s.staged = keyspace.New(s.keys.Config)
		return true
	case !current || s.staged == nil:
		return current && step.Kind == Accept && m.Phase == Accepted
	case step.Kind == Accept:
		s.keys.Absorb(s.staged, m.Slots, step.Version)
		s.keys.Arrived(m.Slots, s.now)
		s.owned.Add(m.Slots...)
		s.now, s.accepted, s.staged, m.Phase = max(s.now, step.Now), s.keys.Version(), nil, Accepted
		return true
	case step.Kind == Stage || step.Seq != m.Seq+1:
		return step.Seq <= m.Seq // A repeat, after an answer was lost.
	}
	m.Seq++
	var err error
	if step.Kind == Copy {
		err = s.staged.Import(step.Data)
	} else {
		err = a.replay(step.Data)
	}
	if err != nil {
		s.staged = nil // Every replica fails alike. The source must start a new attempt.
	}
	return err == nil
}
