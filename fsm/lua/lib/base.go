package lib

import (
	"errors"
	"strconv"
	"strings"

	"github.com/flotilla-kv/flotilla/fsm/lua/vm"
)

func openBase(t *vm.Thread) *vm.Table {
	nextKey, nextItem := t.NewNative(next), t.NewNative(nextItem)
	base := Natives{
		"assert": assert, "error": raise, "pcall": pcall, "xpcall": xpcall,
		"collectgarbage": collectGarbage, "load": load, "next": next, "select": selectArgs, "unpack": unpack,
		"getmetatable": getMetatable, "setmetatable": setMetatable, "tonumber": toNumber, "tostring": toString,
		"gcinfo": func(t *vm.Thread) int { return t.Return(vm.Int(t.Allocated >> 10)) },
		"ipairs": func(t *vm.Thread) int { return t.Return(nextItem, t.TableArg(1).Value(), vm.Int(0)) },
		"pairs":  func(t *vm.Thread) int { return t.Return(nextKey, t.TableArg(1).Value(), vm.Nil) },
		"type":   func(t *vm.Thread) int { return t.Return(vm.String(t.AnyArg(1).Kind().String())) },
		"loadstring": func(t *vm.Thread) int {
			source := t.StringArg(1)
			return loadSource(t, source, t.StringArgOr(2, source))
		},
		"rawequal": func(t *vm.Thread) int { return t.Return(vm.Bool(t.RawEqual(t.AnyArg(1), t.AnyArg(2)))) },
		"rawget":   func(t *vm.Thread) int { return t.Return(t.RawGet(t.TableArg(1), t.AnyArg(2))) },
		"rawset": func(t *vm.Thread) int {
			t.RawSet(t.TableArg(1), t.AnyArg(2), t.AnyArg(3))
			return t.Return(t.Arg(1))
		},
	}.Table(t)
	t.SetField(base, "_VERSION", vm.String("Lua 5.1"))
	return base
}

func assert(t *vm.Thread) int {
	if !t.AnyArg(1).Truthy() {
		t.Errorf("%s", t.StringArgOr(2, "assertion failed!"))
	}
	return t.ArgCount()
}

func raise(t *vm.Thread) int {
	v, level := t.Arg(1), t.IntArgOr(2, 1)
	if message, ok := t.ToString(v); ok && level > 0 {
		t.Alloc(len(message))
		v = vm.String(t.Where(level) + message)
	}
	t.Throw(v)
	return 0
}

// pcall is Redis's: of an error that is a table with the field err, it returns only that field.
func pcall(t *vm.Thread) int {
	f, n := t.AnyArg(1), 0
	caught := t.Try(func() {
		t.Push(vm.True)
		n = t.CallAll(f, t.Args()[1:]...)
	})
	if caught == nil {
		return 1 + n
	}
	if caught.Value.Table() == nil {
		return t.Return(vm.False, caught.Value)
	}
	text := t.Index(caught.Value, vm.String("err"))
	if text.IsString() || text.IsNumber() {
		return t.Return(vm.False, text)
	}
	return t.Return(vm.False, caught.Value, text)
}

// xpcall calls the handler after the stack has unwound, which only the debug library could tell.
func xpcall(t *vm.Thread) int {
	f, handler, n := t.Arg(1), t.AnyArg(2), 0
	caught := t.Try(func() {
		t.Push(vm.True)
		n = t.CallAll(f)
	})
	if caught == nil {
		return 1 + n
	}
	result := vm.String("error in error handling")
	_ = t.Try(func() { result = t.Call(handler, caught.Value) })
	return t.Return(vm.False, result)
}

// collectGarbage collects nothing, since when Go's collector runs must not show in a result.
func collectGarbage(t *vm.Thread) int {
	switch option := t.StringArgOr(1, "collect"); option {
	case "count":
		return t.Return(vm.Number(float64(t.Allocated) / 1024))
	case "step":
		return t.Return(vm.True)
	case "setpause", "setstepmul":
		return t.Return(vm.Int(200))
	case "collect", "stop", "restart":
	default:
		t.ArgError(1, "invalid option '"+option+"'")
	}
	return t.Return(vm.Int(0))
}

func loadSource(t *vm.Thread, source, name string) int {
	f, err := t.LoadSource(source, name)
	if err != nil {
		return t.Return(vm.Nil, vm.String(err.Error()))
	}
	return t.Return(f)
}

func load(t *vm.Thread) int {
	name, reader, source := t.StringArgOr(2, "=(load)"), t.KindArg(1, vm.KindFunction), t.Buffer()
	caught := t.Try(func() {
		for piece := t.Call(reader); !piece.IsNil(); piece = t.Call(reader) {
			text, ok := t.ToString(piece)
			if !ok {
				t.Errorf("reader function must return a string")
			}
			if text == "" {
				return
			}
			source.Add(text)
		}
	})
	if caught != nil {
		return t.Return(vm.Nil, caught.Value)
	}
	return loadSource(t, source.Value().Str(), name)
}

func next(t *vm.Thread) int {
	key, value := t.Next(t.TableArg(1), t.Arg(2))
	if key.IsNil() {
		return t.Return(vm.Nil)
	}
	return t.Return(key, value)
}

func nextItem(t *vm.Thread) int {
	key := vm.Int(t.IntArg(2) + 1)
	if value := t.RawGet(t.TableArg(1), key); !value.IsNil() {
		return t.Return(key, value)
	}
	return 0
}

func selectArgs(t *vm.Thread) int {
	n := t.ArgCount()
	if strings.HasPrefix(t.Arg(1).Str(), "#") {
		return t.Return(vm.Int(n - 1))
	}
	i := min(t.IntArg(1), n)
	if i < 0 {
		i += n
	}
	t.CheckArg(i >= 1, 1, "index out of range")
	return n - i
}

func unpack(t *vm.Thread) int {
	table := t.TableArg(1)
	first, last := t.IntArgOr(2, 1), t.IntArgOr(3, table.Len())
	n := max(0, last-first+1)
	if n+t.ArgCount() > vm.MaxResults {
		t.Errorf("too many results to unpack")
	}
	for i := first; i <= last; i++ {
		t.Push(item(t, table, i))
	}
	return n
}

func getMetatable(t *vm.Thread) int {
	meta := t.Metatable(t.AnyArg(1))
	if shown := meta.Field("__metatable"); !shown.IsNil() {
		return t.Return(shown)
	}
	return t.Return(meta.Value())
}

func setMetatable(t *vm.Thread) int {
	table, meta := t.TableArg(1), t.Arg(2)
	t.CheckArg(t.ArgCount() >= 2 && (meta.IsNil() || meta.Table() != nil), 2, "nil or table expected")
	if !table.Meta.Field("__metatable").IsNil() {
		t.Errorf("cannot change a protected metatable")
	}
	t.CheckWritable(table)
	table.Meta = meta.Table()
	return t.Return(table.Value())
}

func toNumber(t *vm.Thread) int {
	base := t.IntArgOr(2, 10)
	if base == 10 {
		if f, ok := t.ToNumber(t.AnyArg(1)); ok {
			return t.Return(vm.Number(f))
		}
		return t.Return(vm.Nil)
	}
	text := t.StringArg(1)
	t.CheckArg(base >= 2 && base <= 36, 2, "base out of range")
	t.Charge(vm.NumeralSteps + vm.NodeSteps*len(text))
	// This is C's strtoul, which wraps a negative number and clamps a large one.
	text, negative := strings.CutPrefix(strings.ToLower(vm.TrimSpace(text)), "-")
	if !negative {
		text = strings.TrimPrefix(text, "+")
	}
	if base == 16 {
		text = strings.TrimPrefix(text, "0x")
	}
	n, err := strconv.ParseUint(text, base, 64)
	if errors.Is(err, strconv.ErrSyntax) {
		return t.Return(vm.Nil)
	}
	if negative && err == nil {
		n = -n
	}
	return t.Return(vm.Number(float64(n)))
}

func toString(t *vm.Thread) int { return t.Return(ToString(t, t.AnyArg(1))) }

// ToString is Lua's tostring. A metamethod may make it return any kind of value.
func ToString(t *vm.Thread, v vm.Value) vm.Value {
	if handler := t.Metafield(v, "__tostring"); !handler.IsNil() {
		return t.Call(handler, v)
	}
	return vm.String(t.Describe(v))
}
