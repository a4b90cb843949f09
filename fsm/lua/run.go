package lua

import (
	"errors"
	"fmt"
	"sync"

	"github.com/flotilla-kv/flotilla/fsm/lua/lib"
	"github.com/flotilla-kv/flotilla/fsm/lua/vm"
	"github.com/flotilla-kv/flotilla/fsm/resp"
)

// budgetExceeded starts the reply of a script that has used all its steps.
const budgetExceeded = "ERR Script exceeded its budget of instructions and memory"

// A Host is the server as a script sees it. Its methods may keep their arguments. They may be
// called on another goroutine than Run was, but never at the same time.
type Host interface {
	// Call runs a command and returns its encoded reply, errors included, valid until the next Call.
	// A Go error ends the script at once, whatever pcall surrounds it, and Run returns it.
	Call(args [][]byte, proto resp.Proto) (reply []byte, err error)

	// Permits reports whether the user may run a command. A resp.Error, as for an unknown
	// command, is raised in the script. Any other error is like one of Call.
	Permits(args [][]byte) (bool, error)

	// Log records a message. The levels go from 0 for debugging to 3 for a warning.
	Log(level int, text []byte)
}

// An Invocation is one call of a script or a function.
type Invocation struct {
	Script     *Script
	Function   string   // The name of one of a library's functions.
	Keys, Args [][]byte // They must not change during the run.
	Seed       uint64   // For math.random.
	Budget     *int     // The steps that are left. The Host may draw on them too. Negative once exceeded.
	Host       Host
}

// A run is a machine with the state of the invocation that it serves.
type run struct {
	Invocation
	lib.State
	registry
	proto resp.Proto // Of the replies that the script gets from commands.

	machine     *vm.Machine
	evalGlobals *vm.Table // Each machine has its own, since KEYS and ARGV are among them.
}

var runs = sync.Pool{New: func() any {
	r := &run{machine: &vm.Machine{StringMeta: shared().stringMeta}, evalGlobals: newEvalGlobals()}
	r.machine.Context = r
	return r
}}

func acquire(in *Invocation) *run {
	r := runs.Get().(*run)
	r.Invocation, r.proto, r.machine.Steps = *in, resp.RESP2, *in.Budget
	r.Reset(in.Seed, *in.Budget)
	return r
}

func (r *run) release() {
	r.evalGlobals.Rebind("KEYS", vm.False)
	r.evalGlobals.Rebind("ARGV", vm.False)
	*r = run{machine: r.machine, evalGlobals: r.evalGlobals}
	runs.Put(r)
}

func current(t *vm.Thread) *run { return t.Context.(*run) }

// Run runs a script or a function, and writes exactly one reply, which is an error if the script
// failed or exceeded its budget. It returns only the Host's errors, and then writes nothing.
func Run(in *Invocation, out *resp.Writer) error {
	r, before := acquire(in), *out
	defer r.release()
	at, err := r.machine.Run(func(t *vm.Thread) {
		var result vm.Value
		if caught := t.Try(func() { result = r.call(t) }); caught != nil {
			out.Error(r.failure(errorText(t, caught.Value), caught.Position))
		} else {
			replier{t, out, r.proto}.reply(result, 0)
		}
	})
	*in.Budget = r.machine.Steps
	if err == nil {
		return nil
	}
	if *out = before; !errors.Is(err, vm.ErrBudget) {
		return err
	}
	out.Error(r.failure(budgetExceeded, at))
	return nil
}

func (r *run) call(t *vm.Thread) vm.Value {
	keys, args := stringList(t, r.Keys), stringList(t, r.Args)
	if r.Script.Library == "" {
		t.Globals = r.evalGlobals
		t.Globals.Rebind("KEYS", keys)
		t.Globals.Rebind("ARGV", args)
		return t.Call(t.Load(r.Script.chunk))
	}
	if r.load(t); r.callback.IsNil() {
		throw(t, "Function not found")
	}
	return t.Call(r.callback, keys, args)
}

func stringList(t *vm.Thread, items [][]byte) vm.Value {
	list := t.NewTable(len(items), 0)
	for _, item := range items {
		t.Append(list, vm.Bytes(item))
	}
	return list.Value()
}

// errorText returns the reply for a value that was thrown. It runs no Lua code.
func errorText(t *vm.Thread, thrown vm.Value) string {
	prefix, text := "ERR ", "unknown error"
	if table := thrown.Table(); table == nil {
		text = t.Describe(thrown)
	} else if s, ok := t.ToString(table.Field("err")); ok {
		prefix, text = "", s
	}
	t.Alloc(3 * len(text))
	return prefix + vm.CString(text)
}

// failure adds to an error's text where it happened.
func (r *run) failure(text string, at vm.Position) resp.Error {
	if at.Chunk == nil {
		return resp.Error(text)
	}
	name := r.Function
	if r.Script.Library == "" {
		name = r.Script.SHA
	}
	return resp.Error(fmt.Sprintf("%s script: %s, on %.1000s:%d.", text, name, at.Chunk.Name, at.Line))
}
