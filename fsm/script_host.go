package fsm

import (
	"github.com/flotilla-kv/flotilla/fsm/acl"
	"github.com/flotilla-kv/flotilla/fsm/commands"
	"github.com/flotilla-kv/flotilla/fsm/lua"
	"github.com/flotilla-kv/flotilla/fsm/resp"
	"github.com/flotilla-kv/flotilla/fsm/spec"
	"github.com/flotilla-kv/flotilla/slots"
)

const (
	// A request's own arguments are limited by its size, but those that a script makes are not.
	// So each of its commands pays callSteps, and argSteps for each argument, besides their bytes.
	callSteps = 256
	argSteps  = 128
	// maxIdleScriptReplyBytes is the largest buffer that is kept for the next script's commands.
	maxIdleScriptReplyBytes = 16 << 10
)

const (
	errUnknownInScript resp.Error = "ERR Unknown Redis command called from script"
	errArityInScript   resp.Error = "ERR Wrong number of args calling Redis command from script"
	errNotInScript     resp.Error = "ERR This Redis command is not allowed from script"
	errWriteInScript   resp.Error = "ERR Write commands are not allowed from read-only scripts."
	errOtherSlot       resp.Error = "ERR Script attempted to access keys that do not hash to the same slot"
	errOtherSlotWide   resp.Error = errOtherSlot + ". Give them one hash tag, as in {user1}:a and {user1}:b, or run a cluster with --shards 1"
	errNonLocal        resp.Error = "ERR Script attempted to access a non local key in a cluster node"
	errNonLocalWide    resp.Error = "ERR Script attempted to access the keys of several shards. Keep to keys with one hash tag, or run a cluster with --shards 1"
)

// A scriptHost runs the commands of one script.
type scriptHost struct {
	x          *executor
	state      *State
	request    *Request
	invocation lua.Invocation
	out        resp.Writer // For the script's own reply.
	replies    []byte
	keys       [4][]byte       // Room for the keys of most commands.
	noted      map[string]bool // See noteReads.

	db       uint8
	seed     uint64
	user     *acl.User // Nil for one who may do anything.
	readOnly bool
	// refuseGrowth is set while memory is full and the script has not written. Once it has, it
	// goes on to its end, as stopping it halfway would break its atomicity.
	refuseGrowth bool
}

// Call runs one command. The reply is valid until the next.
func (h *scriptHost) Call(args [][]byte, proto resp.Proto) ([]byte, error) {
	x := h.x
	x.ctx.Budget = max(x.ctx.Budget-callSteps-len(args)*argSteps, 0) // At zero the script's next step ends it.
	x.out.Buf, x.out.Proto = x.out.Buf[:0], proto
	x.out.Limit(MaxReplyBytes)
	if err := h.run(args); err != nil {
		if x.trial.reached() {
			return nil, err
		}
		x.out.Error(err)
	} else if x.out.Dropped() {
		x.out.Truncate(0)
		x.out.Error(errReplyTooBig)
	}
	return x.out.Buf, nil
}

func (h *scriptHost) run(args [][]byte) error {
	command := spec.Lookup(args)
	if err := h.admit(command, args); err != nil {
		return err
	}
	if answer := keylessInScripts[command.ID]; answer != nil {
		return answer(h, args)
	} else if commands.Of(command) == nil {
		return errNotInScript
	}
	if err := h.checkSlot(command, args); err != nil {
		return err
	}
	h.noteReads(command, args)
	h.refuseGrowth = h.refuseGrowth && !command.Has(spec.Write)
	h.seed += 0x9e3779b97f4a7c15
	h.x.run(h.state, h.request, &Cmd{Spec: command, Args: args, DB: h.db}, h.seed)
	return nil
}

func (h *scriptHost) admit(command *spec.Command, args [][]byte) error {
	switch {
	case command == nil:
		return errUnknownInScript
	case !command.Accepts(len(args)):
		return errArityInScript
	case command.Has(spec.NoScript) || asksUsage(command):
		return errNotInScript
	}
	if denial := h.denial(command, args); denial != nil {
		denial.InScript, h.x.denied = true, denial
		return denial.Reply()
	}
	switch {
	case h.readOnly && (command.Has(spec.Write) || countsAsWrite[command.ID]):
		return errWriteInScript
	case h.refuseGrowth && command.Has(spec.DenyOOM):
		return errOOM
	}
	return nil
}

// checkSlot refuses a command that reaches further than the script's request may.
func (h *scriptHost) checkSlot(command *spec.Command, args [][]byte) error {
	x, r := h.x, h.request
	if command.Scope == spec.ScopeShard {
		switch {
		case x.whole(h.state):
			return x.trial.reach(0)
		case r.Wide:
			return errNonLocalWide
		}
		return errNonLocal
	}
	keys := command.AppendKeys(h.keys[:0], args)
	if len(keys) == 0 {
		return nil
	}
	slot, spans := slots.Of(keys[0]), false
	for _, key := range keys[1:] {
		spans = spans || slots.Of(key) != slot
	}
	switch {
	case x.ctx.AnySlot, !spans && (slot == r.Slot || x.trial != nil):
		return x.trial.reach(slot)
	case r.Wide:
		return errOtherSlotWide
	case spans:
		return resp.Error("ERR Command '" + command.Name + "' in script attempted to access keys that don't hash to the same slot")
	}
	return errOtherSlot
}

func (h *scriptHost) denial(command *spec.Command, args [][]byte) *acl.Denial {
	if h.user == nil {
		return nil
	}
	h.x.ctx.Budget = max(h.x.ctx.Budget-h.user.Steps(args), 0)
	return h.user.Check(command, args)
}

// Permits reports whether the script's user may run a command.
func (h *scriptHost) Permits(args [][]byte) (bool, error) {
	command := spec.Lookup(args)
	if command == nil {
		return false, resp.Error("ERR Invalid command passed to redis.acl_check_cmd()")
	}
	return h.denial(command, args) == nil, nil
}

// Log passes on a line from redis.log.
func (h *scriptHost) Log(level int, text []byte) {
	if h.x.ScriptLog != nil {
		h.x.ScriptLog(level, text)
	}
}

// byID turns a map by the names of commands into a table by their ids.
func byID[T any](named map[string]T) []T {
	table := make([]T, len(spec.All()))
	for name, entry := range named {
		table[spec.Named(name).ID] = entry
	}
	return table
}

// countsAsWrite has the commands that Redis keeps from read-only scripts, though it does not
// flag them as writes.
var countsAsWrite = byID(map[string]bool{"publish": true, "spublish": true, "pfcount": true})

// keylessInScripts answers the commands that otherwise run on a connection or a node, and whose
// reply in a script is the same on every replica.
var keylessInScripts = byID(map[string]func(*scriptHost, [][]byte) error{
	"ping": (*scriptHost).ping, "echo": (*scriptHost).ping, "time": (*scriptHost).time,
	"select": (*scriptHost).selectDB, "cluster|keyslot": (*scriptHost).keySlot,
})

func (h *scriptHost) ping(args [][]byte) error {
	switch len(args) {
	case 1:
		h.x.out.Status("PONG")
	case 2:
		h.x.out.Bulk(args[1])
	default:
		return spec.Named("ping").ArityError()
	}
	return nil
}

func (h *scriptHost) time([][]byte) error {
	millis := h.x.ctx.Keys.Now()
	h.x.out.Array(2)
	h.x.out.BulkInt(millis / 1000)
	h.x.out.BulkInt(millis % 1000 * 1000)
	return nil
}

func (h *scriptHost) selectDB(args [][]byte) error {
	db, err := commands.ParseDatabase(args[1])
	if err == nil {
		h.db = db
		h.x.out.OK()
	}
	return err
}

func (h *scriptHost) keySlot(args [][]byte) error {
	h.x.out.Int(int(slots.Of(args[2])))
	return nil
}
