package fsm

import (
	"errors"
	"fmt"
	"math"
	"runtime/debug"
	"slices"

	"github.com/flotilla-kv/flotilla/fsm/acl"
	"github.com/flotilla-kv/flotilla/fsm/commands"
	"github.com/flotilla-kv/flotilla/fsm/keyspace"
	"github.com/flotilla-kv/flotilla/fsm/resp"
	"github.com/flotilla-kv/flotilla/fsm/spec"
	"github.com/flotilla-kv/flotilla/fsm/value"
)

// MaxReplyBytes is the size of the largest reply. The longest string fits.
const MaxReplyBytes = value.MaxStringBytes + 64<<20

const (
	errOOM         resp.Error = "OOM command not allowed when used memory > 'maxmemory'."
	errExecOOM     resp.Error = "EXECABORT Transaction discarded because of: " + errOOM
	errReplyTooBig resp.Error = "ERR the reply is larger than the limit"
	errNoHandler   resp.Error = "ERR the command does not run on a shard"
)

// An executor runs requests, inside the log or outside it.
type executor struct {
	ctx       commands.Ctx
	out       resp.Writer
	maxBytes  int64
	overdraft overdraft
	full      bool // There was no room for more data when the request began.
	spent     int  // The steps that requests have used.
	panics    []string

	// ScriptLog, if set, is given the lines that scripts log.
	ScriptLog func(level int, text []byte)
	host      scriptHost
	trial     *Trial // Nil on a real shard.

	reading, needsLog bool // Outside the log, and whether a write has been met there.

	denied     *acl.Denial
	undeclared *Undeclared

	capturing bool
	captured  [][]byte
	// capturedConfig is what the target has been told to replay with, if anything.
	capturedConfig value.Config
}

// execute runs a request whose Tx has begun, and appends its reply to x.out.
func (x *executor) execute(s *State, r *Request, seed uint64) (result Result) {
	anySlot := r.Wide && x.whole(s)
	if (r.Slot != NoSlot && !s.owned.Has(r.Slot)) || (r.Spans && !anySlot) {
		return Result{Fate: WrongSlot}
	}
	c, start := &x.ctx, len(x.out.Buf)
	c.Out, c.Config, c.Owned, c.CanBlock = &x.out, &s.keys.Config, &s.owned, !r.Transaction
	c.Budget, c.AnySlot, x.denied, x.undeclared = commands.MaxSteps, anySlot, nil, nil
	x.out.Proto, x.full = r.Proto, x.isFull(s)
	// A bug in a handler would otherwise stop every replica, and again at every restart.
	// It panics at the same point on each, so they stay equal.
	defer func() {
		x.spent += commands.MaxSteps - c.Budget
		if cause := recover(); cause != nil {
			x.panics = append(x.panics, fmt.Sprintf("%v\n%s", cause, debug.Stack()))
			x.out.Truncate(start)
			c.Keys.Abandon()
			result = Result{Fate: Unknown}
		}
	}()

	switch {
	case x.full && slices.ContainsFunc(r.Cmds, Cmd.needsMemory):
		if r.Transaction {
			x.out.Error(errExecOOM)
		} else {
			x.out.Error(errOOM)
		}
	case r.Transaction:
		x.transact(s, r, seed)
	case x.run(s, r, &r.Cmds[0], seed):
		wait := c.Wait
		wait.Keys, wait.Args = slices.Clone(wait.Keys), slices.Clone(wait.Args)
		return Result{Fate: Blocked, Wait: &wait}
	}
	return x.finish(s, r, start)
}

func (x *executor) transact(s *State, r *Request, seed uint64) {
	for _, w := range r.Watches {
		x.ctx.Keys.DB = w.DB
		if w.Since.Shard != s.shard || w.Since.Requests < s.accepted || x.ctx.Keys.ChangedSince(w.Key, w.Since.Requests) {
			x.out.NullArray()
			return
		}
	}
	x.out.Array(len(r.Cmds))
	for i := range r.Cmds {
		x.run(s, r, &r.Cmds[i], seed+uint64(i)<<40)
	}
}

// run runs a command of a request or of its script, and reports whether it blocked instead of replying.
func (x *executor) run(s *State, r *Request, cmd *Cmd, seed uint64) (blocked bool) {
	start, dropped := len(x.out.Buf), x.out.Dropped()
	budget, changes := x.ctx.Budget, len(x.ctx.Keys.Changes)
	var err error
	if cmd.Spec.RunsScript() {
		err = x.runScript(s, r, cmd, seed)
	} else {
		if x.ctx.Keys.Rule() != keyspace.NoEviction {
			x.touch(r, cmd, seed)
		}
		err = x.call(cmd, seed)
	}
	if x.capturing && len(x.ctx.Keys.Changes) > changes {
		x.capture(s, r.Slot, cmd, seed, budget)
	}
	if err == nil {
		return false
	}
	if !dropped {
		x.out.Truncate(start)
	}
	if blocked = errors.Is(err, commands.ErrBlocked); !blocked {
		x.out.Error(err)
	}
	return blocked
}

func (x *executor) call(cmd *Cmd, seed uint64) error {
	handler := commands.Of(cmd.Spec)
	if handler == nil {
		return errNoHandler
	}
	x.ctx.Keys.DB = cmd.DB
	x.ctx.Seed(seed)
	if x.reading && cmd.Spec.Has(spec.Write) {
		shortcut := commands.ShortcutOf(cmd.Spec)
		x.needsLog = shortcut == nil || !shortcut(&x.ctx, cmd.Args) || x.needsLog
		return nil
	}
	err := handler(&x.ctx, cmd.Args)
	x.ctx.Keys.Settle()
	return err
}

// finish makes the result of a request whose reply was written from start on.
func (x *executor) finish(s *State, r *Request, start int) Result {
	if x.out.Dropped() {
		x.out.Truncate(start)
		if !r.ReadOnly() {
			return Result{Fate: Unknown}
		}
		x.out.Error(errReplyTooBig)
	}
	result := Result{Reply: x.out.Buf[start:len(x.out.Buf):len(x.out.Buf)], Version: s.version(), Denied: x.denied, Undeclared: x.undeclared}
	if r.Slot == NoSlot {
		result.Owned = new(s.Owned())
	}
	return result
}

// A Reader runs requests outside the log, if they change nothing. It is for one goroutine at a time.
type Reader struct{ executor }

// BeginTurn starts a run of Reads, during which the state cannot change.
func (rd *Reader) BeginTurn() { rd.spent = 0 }

// TurnIsOver reports whether the requests of one entry, or the Reads since BeginTurn, have used
// a whole budget between them. The rest must then wait, or a pipeline could hold a shard for hours.
func (x *executor) TurnIsOver() bool { return x.spent >= commands.MaxSteps }

// Read runs r at the time now, which is no earlier than the log's, and appends its reply to
// buf. The fate is NeedsLog if the reply would depend on that time, or if r would write or block.
func (rd *Reader) Read(s *State, r *Request, now int64, seed uint64, buf []byte) (Result, []byte) {
	rd.maxBytes, rd.out.Buf, rd.reading, rd.needsLog = math.MaxInt64, buf, true, false
	rd.out.Limit(len(buf) + MaxReplyBytes)
	rd.ctx.Keys.BeginRead(s.keys, s.now, now)
	result := rd.execute(s, r, seed)
	// The log also reports a handler's panic, and gives the request its final fate.
	if rd.needsLog || rd.ctx.Keys.Timed() || result.Fate == Blocked || result.Fate == Unknown {
		result = Result{Fate: NeedsLog}
	} else {
		buf = rd.out.Buf
	}
	rd.ctx.Keys.End()
	rd.ctx.Config, rd.ctx.Owned, rd.out.Buf, rd.panics = nil, nil, nil, nil
	return result, buf
}
