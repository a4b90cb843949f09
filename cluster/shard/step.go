package shard

import (
	"errors"
	"sync"

	"github.com/flotilla-kv/flotilla/fsm"
	"github.com/flotilla-kv/flotilla/fsm/keyspace"
)

// maxBacklogBytes is the most captured writes that an export holds before it gives up.
const maxBacklogBytes = 1 << 30

// ErrExportEnded means that an export has missed writes, so the move needs a new attempt.
var ErrExportEnded = errors.New("the capture of writes has ended")

type stepCall struct {
	step *fsm.Step
	done chan StepResult
}

// A StepResult is the outcome of a Step.
type StepResult struct {
	Fate  fsm.Fate `json:"fate"`
	Index uint64   `json:"index"`
	// Staged counts what the shard has gathered for a move to it.
	Staged keyspace.Stats `json:"staged"`
	// Export is set by an Export step. The caller must close it.
	Export *Export `json:"-"`
}

// Step sends a step through the log, and waits for its fate.
func (s *Shard) Step(step *fsm.Step) StepResult {
	call := &stepCall{step: step, done: make(chan StepResult, 1)}
	s.mu.Lock()
	if s.closed {
		call.done <- StepResult{Fate: fsm.NotLeader}
	} else {
		s.steps = append(s.steps, call)
	}
	s.mu.Unlock()
	s.work.Ring()
	return <-call.done
}

// stepResult runs in Apply.
func (s *Shard) stepResult(fate fsm.Fate, index uint64, outcome *fsm.Outcome) StepResult {
	result := StepResult{Fate: fate, Index: index}
	if staged := s.state.Staged(); staged != nil {
		result.Staged = keyspace.Stats{Keys: staged.Len(), Bytes: staged.Bytes()}
	}
	if outcome.Exported != nil {
		result.Export = &Export{Keys: outcome.Exported, Attempt: s.state.Move().Attempt, shard: s}
		s.stateMu.Lock()
		s.export = result.Export
		s.stateMu.Unlock()
	}
	return result
}

// Move returns the latest move that the shard's log has seen, as of the start of its phase.
func (s *Shard) Move() fsm.Move { return *s.move.Load() }

func (s *Shard) noteMove(move fsm.Move) {
	s.move.Store(&move)
	switch move.Phase {
	case fsm.Accepted:
		s.cfg.Accepted(move)
	case fsm.Released:
		s.cfg.Listener.Lost(move.Slots)
	}
	s.cfg.Changed() // Requests may be held for a frozen slot.
}

// An Export is the data that a move has to copy: the keys as they were when it began, and
// the writes to them since.
type Export struct {
	Keys    *keyspace.Keyspace
	Attempt uint64

	shard   *Shard
	mu      sync.Mutex
	backlog [][]byte
	bytes   int
	ended   bool
}

// noteCaptured passes an entry's writes to the export. The caller holds stateMu.
func (s *Shard) noteCaptured(outcome *fsm.Outcome) {
	x := s.export
	if x == nil {
		return
	}
	x.mu.Lock()
	for _, cmd := range outcome.Captured {
		x.backlog, x.bytes = append(x.backlog, cmd), x.bytes+len(cmd)
	}
	overflowed := x.bytes > maxBacklogBytes
	x.mu.Unlock()
	switch {
	case outcome.Exported != nil: // The capture is now that of a later attempt.
		x.end()
		s.export = nil
	case overflowed || len(outcome.Panics) > 0:
		s.endExport()
	}
}

// endExport stops capturing. The caller holds stateMu.
func (s *Shard) endExport() {
	if s.export != nil {
		s.export.end()
		s.export = nil
		s.applier.StopCapture()
	}
}

func (x *Export) end() {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.backlog, x.bytes, x.ended = nil, 0, true
}

// Backlog returns the size of the writes that have not been taken.
func (x *Export) Backlog() int {
	x.mu.Lock()
	defer x.mu.Unlock()
	return x.bytes
}

// Take returns the oldest writes, for a Replay step: up to limit bytes, or a single larger one.
func (x *Export) Take(limit int) (data []byte, err error) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.ended {
		return nil, ErrExportEnded
	}
	for len(x.backlog) > 0 && (data == nil || len(data)+len(x.backlog[0]) <= limit) {
		data = append(data, x.backlog[0]...)
		x.backlog[0], x.backlog = nil, x.backlog[1:]
	}
	x.bytes -= len(data)
	return data, nil
}

// Close ends the capture.
func (x *Export) Close() {
	x.shard.stateMu.Lock()
	defer x.shard.stateMu.Unlock()
	if x.shard.export == x {
		x.shard.endExport()
	}
}
