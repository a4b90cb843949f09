package fsm

import (
	"fmt"

	"github.com/flotilla-kv/flotilla/fsm/codec"
	"github.com/flotilla-kv/flotilla/fsm/commands"
	"github.com/flotilla-kv/flotilla/fsm/spec"
	"github.com/flotilla-kv/flotilla/fsm/value"
)

// While slots are being copied, the source's leader captures each command that changes them,
// with all that it took from outside its keys. The target runs it again on the staged keys.
// So a write to a key of a million members costs the move no more than it cost the client.
//
//	captured = changed  [thresholds, if changed]  varint(now)  seed  uvarint(budget)  cmd

// StopCapture ends the capture that an Export step began.
func (a *Applier) StopCapture() {
	a.capturing, a.captured, a.capturedConfig = false, nil, value.Config{}
}

// capture notes a command that started with a seed and a budget, and has changed keys.
func (x *executor) capture(s *State, slot uint16, cmd *Cmd, seed uint64, budget int) {
	if !cmd.Spec.Has(spec.Write) || (!s.moves(slot) && !writesWholeShard(*cmd)) {
		return // All that a read can change is to expire keys, which the target does too.
	}
	e := Entry{Writer: codec.Writer{Buf: make([]byte, 0, 24+ArgsSize(cmd.Args))}}
	// An encoding decides an order, and so what SPOP takes. The target must choose the same.
	changed := x.capturedConfig != s.keys.Config
	if e.Bool(changed); changed {
		x.capturedConfig = s.keys.Config
		x.capturedConfig.EncodeThresholds(&e.Writer)
	}
	e.Int(s.now)
	e.Fixed(seed)
	e.Len(budget)
	e.cmd(cmd)
	x.captured = append(x.captured, e.Buf)
}

// replay runs captured commands on the staged keys. What they change there concerns no
// waiter or subscriber, so it uses a context of its own.
func (a *Applier) replay(captured []byte) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("replaying a command: %v", cause)
		}
	}()
	s := a.state
	var x executor
	var decoder requestDecoder
	x.out.Limit(0)
	x.ctx.Out, x.ctx.Config, x.ctx.Owned = &x.out, &s.staged.Config, &s.moving
	r := codec.NewReader(captured)
	for r.More() {
		if r.Bool() {
			s.staged.Config.DecodeThresholds(r)
		}
		now, seed, budget := r.Int(), r.Fixed(), r.Below(commands.MaxSteps+1)
		decoder.reset()
		if cmd := decoder.cmd(r); r.Err() == nil {
			x.ctx.Keys.ClearEvents()
			x.ctx.Keys.BeginWrite(s.staged, now)
			x.ctx.Budget = budget
			_ = x.call(&cmd, seed) // It ends as it did on the source.
		}
	}
	return r.Err()
}
