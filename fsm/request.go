package fsm

import (
	"bytes"

	"github.com/flotilla-kv/flotilla/fsm/acl"
	"github.com/flotilla-kv/flotilla/fsm/commands"
	"github.com/flotilla-kv/flotilla/fsm/lua"
	"github.com/flotilla-kv/flotilla/fsm/resp"
	"github.com/flotilla-kv/flotilla/fsm/spec"
	"github.com/flotilla-kv/flotilla/slots"
)

// NoSlot is the slot of a request that is for a whole shard, such as DBSIZE.
const NoSlot = 0xffff

// A Request is one atomic unit of work: a command or a transaction.
type Request struct {
	Cmds        []Cmd
	Watches     []Watch
	Slot        uint16
	Proto       resp.Proto
	Transaction bool // The reply is an array with an element for each command.
	// Wide means that the client knows nothing of slots. While the shard is Whole, the request
	// may touch any key. Spans means that it needs to, and Slot is then only that of one key.
	Wide, Spans bool
	// Tracked means that the client may cache the reply, and so wants the result's Undeclared.
	Tracked bool
	NoTouch bool // Only TOUCH counts as a use of keys.
}

// A Cmd is one command, with its arity checked.
type Cmd struct {
	Spec *spec.Command
	Args [][]byte
	// Script is what EVAL, EVALSHA or FCALL names, or nil if that was not found.
	Script *lua.Script
	// User is who runs the script, or nil for somebody who may do anything.
	User *acl.User
	DB   uint8
}

// Size returns an upper bound on what the command adds to a request's Size.
func (cmd *Cmd) Size() int {
	size := ArgsSize(cmd.Args)
	if cmd.Script != nil {
		size += len(SHA{}) + 4
	}
	if cmd.User != nil {
		size += len(cmd.User.Permissions())
	}
	return size
}

// A Watch aborts a transaction if a key has changed since an earlier result.
type Watch struct {
	Key   []byte
	Since Version
	DB    uint8
}

// A Version is a moment in the history of one shard.
type Version struct {
	Shard    uint32
	Requests uint64
}

// ReadOnly reports whether the request can be tried outside the log.
func (r *Request) ReadOnly() bool {
	for i := range r.Cmds {
		if !r.Cmds[i].ReadOnly() {
			return false
		}
	}
	return true
}

// HasShortcut reports whether the request is a write that often changes nothing.
func (r *Request) HasShortcut() bool {
	return !r.Transaction && commands.ShortcutOf(r.Cmds[0].Spec) != nil
}

// Size returns an upper bound on the bytes that the request takes in an entry, but for the texts
// of its scripts, which few entries carry. See ScriptSet.
func (r *Request) Size() int {
	size := 16
	for i := range r.Cmds {
		size += r.Cmds[i].Size()
	}
	for i := range r.Watches {
		size += r.Watches[i].Size()
	}
	return size
}

// ArgsSize returns an upper bound on what a command adds to a request's Size.
func ArgsSize(args [][]byte) int {
	size := 5
	for _, arg := range args {
		size += 4 + len(arg)
	}
	return size
}

// CloneArgs returns a copy of args that shares nothing with them.
func CloneArgs(args [][]byte) [][]byte {
	joined, clones := bytes.Join(args, nil), make([][]byte, len(args))
	for i, arg := range args {
		clones[i], joined = joined[:len(arg):len(arg)], joined[len(arg):]
	}
	return clones
}

// Size returns an upper bound on what the watch adds to a request's Size.
func (w *Watch) Size() int { return 20 + len(w.Key) }

// A Fate says what became of a request.
type Fate uint8

// Every fate but Done and Unknown means that the request certainly changed nothing.
const (
	Done      Fate = iota // It ran, and has a reply, which may be an error.
	Blocked               // It is waiting for a key to change.
	NeedsLog              // It is a read that must go through the log.
	NotLeader             // This replica could not commit it.
	WrongSlot             // The shard does not own its slot.
	Frozen                // Its slot is being handed to another shard.
	Postponed             // Those before it used up the entry's budget. It can go in the next.
	Refused               // It is a Step that does not follow from the shard's last.
	Unknown               // It may have been applied, or may be yet.
)

// A Result is the outcome of one request.
type Result struct {
	Reply   []byte         // Encoded. Set if the fate is Done.
	Wait    *commands.Wait // Set if the request has just become Blocked.
	Owned   *slots.Ranges  // What the shard owned, if the request was for the whole of it.
	Denied  *acl.Denial    // The last command that a script was not allowed, for ACL LOG.
	Version Version        // The moment just after the request ran.
	Cost    Cost
	Fate    Fate

	Undeclared *Undeclared // Nil if there are none.
}
