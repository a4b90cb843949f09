package fsm

import (
	"math"
	"sync"

	"github.com/flotilla-kv/flotilla/fsm/acl"
	"github.com/flotilla-kv/flotilla/fsm/commands"
	"github.com/flotilla-kv/flotilla/fsm/resp"
)

const errNoKeys resp.Error = "ERR the command's keys cannot be told from its arguments"

// A Trial runs a request that names no key against no data, on any node and outside the log:
// a script that declares none, or a malformed command.
type Trial struct {
	Now  int64 // Unix milliseconds.
	Seed uint64
	// Whole says that one shard has every slot.
	Whole     bool
	ScriptLog func(level int, text []byte)

	// Slot is set by Run. Unless it is NoSlot, a script went for a key in that slot and was
	// stopped there. It has changed nothing, and belongs on that slot's shard.
	Slot     uint16
	Reply    []byte
	Messages []commands.Message
	Denied   *acl.Denial
}

// An emptyShard is what trials run on.
type emptyShard struct {
	executor
	state *State
}

var emptyShards = sync.Pool{New: func() any { return &emptyShard{state: New(0, 0, allSlots)} }}

// Run runs the request.
func (t *Trial) Run(r Request) {
	x := emptyShards.Get().(*emptyShard)
	r.Slot, r.Watches, t.Slot = NoSlot, nil, NoSlot
	x.trial, x.ScriptLog, x.maxBytes = t, t.ScriptLog, math.MaxInt64
	x.out.Limit(MaxReplyBytes)
	x.ctx.Keys.BeginWrite(x.state.keys, t.Now)
	result := x.execute(x.state, &r, t.Seed)
	if len(x.ctx.Keys.Changes) > 0 || result.Fate != Done { // Never OK for a write that went nowhere.
		var out resp.Writer
		out.Error(errNoKeys)
		t.Reply = out.Buf
		return
	}
	t.Reply, t.Messages, t.Denied = result.Reply, x.ctx.Messages, result.Denied
	x.trial, x.ScriptLog, x.out.Buf, x.ctx.Messages = nil, nil, nil, nil
	emptyShards.Put(x)
}

// reach stops a trial, if this is one, at a command that needs a slot's data.
func (t *Trial) reach(slot uint16) error {
	if t == nil {
		return nil
	}
	t.Slot = slot
	return errOtherSlot
}

func (t *Trial) reached() bool { return t != nil && t.Slot != NoSlot }

// whole is State.Whole, but in a trial it speaks of the cluster.
func (x *executor) whole(s *State) bool {
	if x.trial != nil {
		return x.trial.Whole
	}
	return s.Whole()
}
