// Package lib holds the libraries that Redis gives to Lua: the safe part of the standard ones,
// cjson, cmsgpack, bit and struct. All charge for their work, and none reaches outside the machine.
package lib

import (
	"maps"
	"slices"

	"github.com/flotilla-kv/flotilla/fsm/lua/vm"
)

// State is what the libraries remember during one run. The machine's Context must embed it.
type State struct {
	firstSteps int
	random     uint64
	json       jsonSettings
}

// Reset prepares for a run that has the given budget.
func (s *State) Reset(seed uint64, steps int) {
	*s = State{firstSteps: steps, random: seed ^ seed>>16, json: defaultJSON}
}

func (s *State) libraries() *State { return s }

func state(t *vm.Thread) *State { return t.Context.(interface{ libraries() *State }).libraries() }

// Natives are functions by name.
type Natives map[string]vm.Native

// Table returns a table of the functions, in the order of their names.
func (n Natives) Table(t *vm.Thread) *vm.Table {
	table := t.NewTable(0, len(n))
	for _, name := range slices.Sorted(maps.Keys(n)) {
		t.SetField(table, name, t.NewNative(n[name]))
	}
	return table
}

// Open returns a table of the base functions and the libraries, and the metatable of strings.
// All but the first is read-only.
func Open(t *vm.Thread) (globals, stringMeta *vm.Table) {
	globals = openBase(t)
	add := func(name string, library *vm.Table) { t.SetField(globals, name, library.Freeze().Value()) }
	add("bit", bitFunctions.Table(t))
	add("cjson", openJSON(t, nil))
	add("cmsgpack", openMessagePack(t))
	add("math", openMath(t))
	add("struct", structFunctions.Table(t))
	add("coroutine", coroutineFunctions.Table(t))
	add("os", Natives{"clock": clock}.Table(t))
	add("string", stringFunctions.Table(t))
	add("table", tableFunctions.Table(t))

	stringMeta = t.NewTable(0, 1)
	t.SetField(stringMeta, "__index", globals.Field("string"))
	return globals, stringMeta.Freeze()
}

// clock takes a step for a nanosecond, since a real clock would differ between replicas.
func clock(t *vm.Thread) int { return t.Return(vm.Number(float64(state(t).firstSteps-t.Steps) / 1e9)) }
