package lua

import (
	"math"
	"sync"

	"github.com/flotilla-kv/flotilla/fsm/lua/lib"
	"github.com/flotilla-kv/flotilla/fsm/lua/vm"
)

// The release of Redis that scripts are told of.
const (
	redisVersion       = "7.4.0"
	redisVersionNumber = 0x07_04_00
)

// An environment is the read-only tables that all machines share.
type environment struct {
	functionGlobals *vm.Table
	loadGlobals     *vm.Table // What the top level of a library sees.
	evalRedis       *vm.Table
	stringMeta      *vm.Table
}

var (
	sharedOnce        sync.Once
	sharedEnvironment environment
)

func shared() *environment {
	sharedOnce.Do(func() { build(sharedEnvironment.fill) })
	return &sharedEnvironment
}

// build calls body with a thread whose work is charged to no script.
func build(body func(*vm.Thread)) {
	machine := vm.Machine{Steps: math.MaxInt}
	if _, err := machine.Run(body); err != nil {
		panic(err)
	}
}

func (e *environment) fill(t *vm.Thread) {
	guard := lib.Natives{"__index": missingGlobal}.Table(t).Freeze()

	loadRedis := redisTable(t, lib.Natives{"register_function": registerFunction})
	loadRedis.Meta = guard
	e.loadGlobals = t.NewTable(0, 1)
	t.SetField(e.loadGlobals, "redis", loadRedis.Freeze().Value())
	e.loadGlobals.Meta = guard
	e.loadGlobals.Freeze()

	e.functionGlobals, e.stringMeta = lib.Open(t)
	t.SetField(e.functionGlobals, "redis", callerTable(t).Freeze().Value())
	t.SetField(e.functionGlobals, "_G", e.functionGlobals.Value())
	e.functionGlobals.Meta = guard
	e.functionGlobals.Freeze()

	e.evalRedis = callerTable(t)
	t.SetField(e.evalRedis, "replicate_commands", t.NewNative(func(t *vm.Thread) int { return t.Return(vm.True) }))
	// These do nothing outside Redis's debugger, of which there is none here.
	t.SetField(e.evalRedis, "breakpoint", t.NewNative(func(t *vm.Thread) int { return t.Return(vm.False) }))
	t.SetField(e.evalRedis, "debug", t.NewNative(func(*vm.Thread) int { return 0 }))
	e.evalRedis.Freeze()
}

func newEvalGlobals() (globals *vm.Table) {
	build(func(t *vm.Thread) {
		globals = t.NewTable(0, 0)
		for name, v := range t.All(shared().functionGlobals) {
			t.RawSet(globals, name, v)
		}
		t.SetField(globals, "_G", globals.Value())
		t.SetField(globals, "redis", shared().evalRedis.Value())
		t.SetField(globals, "KEYS", vm.False)
		t.SetField(globals, "ARGV", vm.False)
		globals.Meta = shared().functionGlobals.Meta
	})
	return globals.Freeze()
}

func missingGlobal(t *vm.Thread) int {
	name, ok := t.ToString(t.Arg(2))
	if !ok {
		t.Errorf("Second argument to luaProtectedTableError must be a string or number")
	}
	t.Errorf("Script attempted to access nonexistent global variable '%s'", name)
	return 0
}

// redisTable returns a table of the functions, with what every form of the table redis has.
func redisTable(t *vm.Thread, functions lib.Natives) *vm.Table {
	table := functions.Table(t)
	t.SetField(table, "log", t.NewNative(logMessage))
	for level, name := range []string{"LOG_DEBUG", "LOG_VERBOSE", "LOG_NOTICE", "LOG_WARNING"} {
		t.SetField(table, name, vm.Int(level))
	}
	t.SetField(table, "REDIS_VERSION", vm.String(redisVersion))
	t.SetField(table, "REDIS_VERSION_NUM", vm.Int(redisVersionNumber))
	return table
}

// callerTable returns the table redis for code that may call commands.
func callerTable(t *vm.Thread) *vm.Table {
	table := redisTable(t, lib.Natives{
		"call":        func(t *vm.Thread) int { return callCommand(t, true) },
		"pcall":       func(t *vm.Thread) int { return callCommand(t, false) },
		"error_reply": errorReply, "status_reply": statusReply, "sha1hex": sha1OfArg,
		"setresp": setProtocol, "set_repl": setReplication, "acl_check_cmd": checkPermission,
	})
	for mode, name := range []string{"REPL_NONE", "REPL_AOF", "REPL_REPLICA", "REPL_ALL"} {
		t.SetField(table, name, vm.Int(mode))
	}
	t.SetField(table, "REPL_SLAVE", table.Field("REPL_REPLICA"))
	return table
}
