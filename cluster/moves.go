package cluster

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/flotilla-kv/flotilla/client/api"
	"github.com/flotilla-kv/flotilla/cluster/control"
	"github.com/flotilla-kv/flotilla/cluster/shard"
	"github.com/flotilla-kv/flotilla/cluster/signal"
	"github.com/flotilla-kv/flotilla/failpoint"
	"github.com/flotilla-kv/flotilla/fsm"
)

const (
	// replayBytes is the most captured writes in one step.
	replayBytes = 256 << 10
	// The slots are frozen once the target is less than freezeBacklogBytes behind, or after
	// maxCatchUps tries to get it there.
	freezeBacklogBytes = 32 << 10
	maxCatchUps        = 16
	// thawAfter is how long the target may take over one step while the slots are frozen.
	thawAfter = 250 * time.Millisecond
	// Above hurryBacklogBytes of captured writes the rate limit is ignored, or a move under
	// heavy writes might never end.
	hurryBacklogBytes = 256 << 20
	moveRetryPause    = 100 * time.Millisecond
)

var errMoveOver = errors.New("this node no longer drives the move")

// A mover drives one slot move from the node that leads its source. See fsm/move.go for the
// protocol. Whoever leads next starts again from what the source's log says.
type mover struct {
	*Cluster
	move   control.Move
	source *shard.Shard

	export *shard.Export
	seq    uint64 // Of the last step that the target has staged.

	reportMu sync.Mutex
	progress api.Progress
	failure  string
}

// tendMoves keeps a mover for each running move whose source this node leads. One that has
// finished stays, to report its progress, until the control group has ended the move.
func (c *Cluster) tendMoves(ctx context.Context) {
	for {
		changed, layout := c.Changed(), c.Layout()
		c.mu.Lock()
		maps.DeleteFunc(c.movers, func(id uint64, _ *mover) bool { return runningJob(layout.State, id) == nil })
		for _, move := range layout.State.RunningMoves() {
			if route := layout.Route(move.From); c.movers[move.ID] == nil && route != nil && route.Ready() {
				m := &mover{Cluster: c, move: *move, source: route.Local}
				c.movers[move.ID] = m
				c.tasks.Go(func() { m.drive(ctx) })
			}
		}
		c.mu.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
			return
		}
	}
}

// runningJob returns the job of a move that is running, or nil.
func runningJob(state *control.State, move uint64) *control.Job {
	for job, running := range state.RunningMoves() {
		if running.ID == move {
			return job
		}
	}
	return nil
}

// moveReport describes a local replica's latest move.
func (c *Cluster) moveReport(s *shard.Shard) control.MoveReport {
	move := s.Move()
	report := control.MoveReport{ID: move.ID, Phase: move.Phase}
	c.mu.Lock()
	m := c.movers[move.ID]
	c.mu.Unlock()
	if m != nil && m.source == s {
		m.reportMu.Lock()
		defer m.reportMu.Unlock()
		report.Progress, report.Error = m.progress, m.failure
	}
	return report
}

func (m *mover) drive(ctx context.Context) {
	for m.leading(ctx) == nil {
		err := m.advance(ctx)
		if err == nil {
			return
		}
		m.noteFailure(err)
		_ = signal.Sleep(ctx, moveRetryPause) // The loop's condition sees the end of ctx.
	}
	m.mu.Lock()
	delete(m.movers, m.move.ID)
	m.mu.Unlock()
	m.network.Changed.Raise() // This node may lead again already.
}

// advance takes the move from wherever the source's log has it to its end.
func (m *mover) advance(ctx context.Context) error {
	switch at := m.source.Move(); {
	case at.ID > m.move.ID:
		return nil
	case at.ID == m.move.ID && at.Phase == fsm.Released:
	case m.cancelled():
		abort := &fsm.Step{Kind: fsm.Abort, Move: fsm.Move{ID: m.move.ID}}
		if err := fateError(m.source.Step(abort).Fate); err != nil {
			return err
		}
		return m.toTarget(ctx, abort, m.leading)
	default:
		if err := m.copyAndRelease(ctx); err != nil {
			return err
		}
	}
	m.reached("accept")
	if err := m.toTarget(ctx, &fsm.Step{Kind: fsm.Accept, Move: m.source.Move()}, m.leading); err != nil {
		return err
	}
	m.reached("accepted")
	m.counted.movedSlots.Add(int64(m.move.Slots.Len()))
	m.announceHandover(handover{Move: m.move.ID, To: m.move.To, Slots: m.move.Slots})
	return nil
}

func (m *mover) copyAndRelease(ctx context.Context) error {
	m.reached("export")
	result := m.source.Step(&fsm.Step{Kind: fsm.Export, Move: fsm.Move{ID: m.move.ID, Slots: m.move.Slots}})
	if err := fateError(result.Fate); err != nil {
		return err
	}
	m.export, m.seq = result.Export, 0
	defer m.export.Close()
	if err := m.copyKeys(ctx); err != nil {
		return err
	}
	for {
		if err := m.catchUp(ctx); err != nil {
			return err
		}
		m.reached("freeze")
		if err := m.toSource(fsm.Freeze); err != nil {
			return err
		}
		m.reached("frozen")
		// Clients wait from here on. If the target is slow, let them go on and try again later.
		thawed := make(chan error, 1)
		watchdog := time.AfterFunc(thawAfter, func() { thawed <- m.toSource(fsm.Thaw) })
		err := m.replay(ctx, m.export.Backlog(), func() {
			if watchdog.Stop() {
				watchdog.Reset(thawAfter)
			}
		})
		switch {
		case !watchdog.Stop():
			err = errors.Join(err, <-thawed)
		case err == nil:
			m.reached("release")
			return m.toSource(fsm.Release)
		default:
			_ = m.toSource(fsm.Thaw) // The next attempt, or the next leader's, thaws them too.
		}
		if err != nil {
			return err
		}
	}
}

func (m *mover) copyKeys(ctx context.Context) error {
	keys := m.export.Keys
	m.export.Keys = nil // Once copied, its pages need not stay alive.
	total := keys.StatsOf(m.move.Slots)
	m.report(func() { m.progress = api.Progress{TotalKeys: int64(total.Keys), TotalBytes: int64(total.Bytes)} })
	m.reached("stage")
	if err := m.stage(ctx, fsm.Stage, nil); err != nil {
		return err
	}
	m.reached("load")
	giveWay := signal.Courtesy(m.changes)
	return keys.Export(m.move.Slots, func(batch []byte) error {
		for left := len(batch); left > 0 && !m.hurried(); left -= m.pace.Burst() {
			if err := cmp.Or(m.pace.WaitN(ctx, min(left, m.pace.Burst())), m.copying(ctx)); err != nil {
				return err
			}
		}
		if err := m.stage(ctx, fsm.Copy, bytes.Clone(batch)); err != nil {
			return err
		}
		m.counted.movedBytes.Add(int64(len(batch)))
		m.reached("copy")
		if !m.hurried() {
			giveWay()
		}
		return nil
	})
}

func (m *mover) hurried() bool { return m.export.Backlog() >= hurryBacklogBytes }

// catchUp sends captured writes until few are left.
func (m *mover) catchUp(ctx context.Context) error {
	m.reached("replay")
	// An empty step shows that the target is there, before any client has to wait for it.
	err := m.stage(ctx, fsm.Replay, nil)
	for range maxCatchUps {
		if backlog := m.export.Backlog(); err == nil && backlog > freezeBacklogBytes {
			err = m.replay(ctx, backlog, func() {})
		}
	}
	return err
}

// replay sends at least size bytes of captured writes, and calls sent after each step. It
// fails if the capture has missed any, even when there is nothing to send.
func (m *mover) replay(ctx context.Context, size int, sent func()) error {
	for {
		data, err := m.export.Take(replayBytes)
		if err != nil || data == nil {
			return err
		}
		if err := m.stage(ctx, fsm.Replay, data); err != nil {
			return err
		}
		if sent(); len(data) >= size {
			return nil
		}
		size -= len(data)
	}
}

func (m *mover) toSource(kind fsm.StepKind) error {
	return fateError(m.source.Step(&fsm.Step{Kind: kind, Move: fsm.Move{ID: m.move.ID, Attempt: m.export.Attempt}}).Fate)
}

// stage sends the next step of this attempt to the target.
func (m *mover) stage(ctx context.Context, kind fsm.StepKind, data []byte) error {
	step := &fsm.Step{Kind: kind, Move: fsm.Move{ID: m.move.ID, Attempt: m.export.Attempt}, Data: data}
	if kind == fsm.Stage {
		step.Slots = m.move.Slots
	} else {
		m.seq++
		step.Seq = m.seq
	}
	return m.toTarget(ctx, step, m.copying)
}

// toTarget has the target's leader apply a step, repeating it for as long as going allows.
// That is safe, as the target knows a step that it has had.
func (m *mover) toTarget(ctx context.Context, step *fsm.Step, going func(context.Context) error) error {
	for {
		if err := going(ctx); err != nil {
			return err
		}
		changed := m.Changed()
		result, err := m.stepOn(ctx, m.move.To, step)
		if err == nil && result.Fate == fsm.Done {
			m.report(func() {
				m.failure = ""
				if step.Kind == fsm.Copy {
					m.progress.Keys, m.progress.Bytes = int64(result.Staged.Keys), int64(result.Staged.Bytes)
				}
			})
			return nil
		}
		if err = fmt.Errorf("shard %d: %w", m.move.To, cmp.Or(err, fateError(result.Fate))); result.Fate == fsm.Refused {
			return err
		}
		m.noteFailure(err)
		select {
		case <-changed:
		case <-time.After(moveRetryPause):
		}
	}
}

// leading returns nil while the move is this node's to drive.
func (m *mover) leading(ctx context.Context) error {
	if ctx.Err() != nil || !m.source.Ready() || runningJob(m.Layout().State, m.move.ID) == nil {
		return errMoveOver
	}
	return nil
}

// copying returns nil while the move should also go forward.
func (m *mover) copying(ctx context.Context) error {
	if m.cancelled() {
		return errors.New("the job is being cancelled")
	}
	return m.leading(ctx)
}

func (m *mover) cancelled() bool {
	job := runningJob(m.Layout().State, m.move.ID)
	return job != nil && job.State == api.JobCancelling
}

func (m *mover) report(update func()) {
	m.reportMu.Lock()
	defer m.reportMu.Unlock()
	update()
}

func (m *mover) noteFailure(err error) {
	m.log.Debug("a slot move is held up", "move", m.move.ID, "error", err)
	m.report(func() { m.failure = err.Error() })
}

// reached marks the points at which tests stop a move, to kill a node there.
func (m *mover) reached(point string) {
	m.log.Debug("a slot move goes on", "move", m.move.ID, "at", point)
	failpoint.Reach(point)
}

func fateError(fate fsm.Fate) error {
	switch fate {
	case fsm.Done:
		return nil
	case fsm.Refused:
		return errors.New("its log has refused the step")
	default:
		return errors.New("it is changing its leader")
	}
}

// setPace sets the limit on how many bytes a second this node copies to other shards.
func setPace(pace *rate.Limiter, bytesPerSecond int64) {
	pace.SetLimit(rate.Limit(bytesPerSecond))
	pace.SetBurst(int(max(bytesPerSecond/10, 1)))
}
