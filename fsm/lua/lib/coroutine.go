package lib

import "github.com/flotilla-kv/flotilla/fsm/lua/vm"

var coroutineFunctions = Natives{
	"create": func(t *vm.Thread) int { return t.Return(newCoroutine(t).Value()) },
	"status": func(t *vm.Thread) int { return t.Return(vm.String(string(coroutineArg(t).Status()))) },
	"yield":  func(t *vm.Thread) int { return t.Return(t.Yield(t.Args())...) },
	"resume": func(t *vm.Thread) int {
		values, ok := t.Resume(coroutineArg(t), t.Args()[1:])
		t.Push(vm.Bool(ok))
		return 1 + t.Return(values...)
	},
	"running": func(t *vm.Thread) int {
		if t.Status() == "" {
			return t.Return(vm.Nil)
		}
		return t.Return(t.Value())
	},
	"wrap": wrap,
}

func newCoroutine(t *vm.Thread) *vm.Thread {
	f := t.Arg(1).Function()
	t.CheckArg(f != nil && !f.IsNative(), 1, "Lua function expected")
	return t.NewCoroutine(f)
}

func coroutineArg(t *vm.Thread) *vm.Thread {
	co := t.Arg(1).Thread()
	t.CheckArg(co != nil, 1, "coroutine expected")
	return co
}

func wrap(t *vm.Thread) int {
	co := newCoroutine(t)
	return t.Return(t.NewNative(func(t *vm.Thread) int {
		values, ok := t.Resume(co, t.Args())
		if !ok {
			if message, isText := t.ToString(values[0]); isText {
				t.Errorf("%s", message)
			}
			t.Throw(values[0])
		}
		return t.Return(values...)
	}))
}
