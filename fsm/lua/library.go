package lua

import (
	"errors"
	"strings"

	"github.com/flotilla-kv/flotilla/fsm/lua/vm"
	"github.com/flotilla-kv/flotilla/fsm/resp"
)

// maxLoadSteps is the budget of a library's top level, which runs again for each FCALL.
const maxLoadSteps = 1 << 26

const badName = "Library names can only contain letters, numbers, or underscores(_) and must be at least one character long"

// A registry collects what a library's top level registers.
type registry struct {
	loading   bool
	functions []Function      // Only when the library is compiled.
	names     map[string]bool // Likewise.
	callback  vm.Value        // Of the function that is to be called.
}

// CompileLibrary compiles the code of a FUNCTION LOAD, and runs its top level to learn its
// functions. It copies source. The error is a resp.Error.
func CompileLibrary(source []byte) (*Script, error) {
	s := newScript(source)
	if !s.Shebang {
		return nil, resp.Error("ERR Missing library metadata")
	}
	words, body := s.splitShebang()
	var err error
	if s.Library, err = parseMetadata(words); err != nil {
		return nil, err
	}
	if s.chunk, err = vm.Compile(body, "@user_function"); err != nil {
		return nil, resp.Error("ERR Error compiling function: " + err.Error())
	}

	r := acquire(&Invocation{Script: s, Budget: new(maxLoadSteps)})
	defer r.release()
	r.names = map[string]bool{}
	var failure string
	_, err = r.machine.Run(func(t *vm.Thread) {
		if caught := t.Try(func() { r.load(t) }); caught != nil {
			failure = errorText(t, caught.Value)
		}
	})
	switch {
	case errors.Is(err, vm.ErrBudget):
		return nil, resp.Error("ERR Error registering functions: ERR FUNCTION LOAD timeout")
	case err != nil || failure != "":
		return nil, resp.Error("ERR Error registering functions: " + failure)
	case len(r.functions) == 0:
		return nil, resp.Error("ERR No functions registered")
	}
	s.Functions = r.functions
	return s, nil
}

func parseMetadata(words []string) (name string, err error) {
	if len(words) == 0 {
		return "", resp.Error("ERR Invalid library metadata")
	}
	named := false
	for _, word := range words[1:] {
		key, value, ok := strings.Cut(word, "=")
		if !ok || !strings.EqualFold(key, "name") {
			return "", resp.Error("ERR Invalid metadata value given: " + word)
		}
		if named {
			return "", resp.Error("ERR Invalid metadata value, name argument was given multiple times")
		}
		name, named = value, true
	}
	switch engine := words[0][len("#!"):]; {
	case !named:
		return "", resp.Error("ERR Library name was not given")
	case !isName(name):
		return "", resp.Error("ERR " + badName)
	case !strings.EqualFold(engine, "lua"):
		return "", resp.Error("ERR Engine '" + engine + "' not found")
	}
	return name, nil
}

func isName(s string) bool {
	return s != "" && !strings.ContainsFunc(s, func(c rune) bool {
		return c != '_' && (c < '0' || c > '9') && (c < 'a' || c > 'z') && (c < 'A' || c > 'Z')
	})
}

// load runs the library's top level, which sees nothing that could differ from one time to the next.
func (r *run) load(t *vm.Thread) {
	t.Globals, r.loading = shared().loadGlobals, true
	t.Call(t.Load(r.Script.chunk))
	t.Globals, r.loading = shared().functionGlobals, false
}

func registerFunction(t *vm.Thread) int {
	r := current(t)
	if !r.loading {
		throw(t, "redis.register_function can only be called on FUNCTION LOAD command")
	}
	f, callback := registration(t)
	// Names match in any case, but a library may have two that differ only in that.
	if f.Name == r.Function || r.callback.IsNil() && strings.EqualFold(f.Name, r.Function) {
		r.callback = callback
	}
	if r.names == nil {
		return 0
	}
	t.Alloc(256 + len(f.Name) + len(f.Description))
	if !isName(f.Name) {
		throw(t, badName)
	}
	if r.names[f.Name] {
		throw(t, "Function already exists in the library")
	}
	// A copy does not keep alive the long string that it may be part of.
	f.Name, f.Description = strings.Clone(f.Name), strings.Clone(f.Description)
	r.names[f.Name], r.functions = true, append(r.functions, f)
	return 0
}

// registration reads the arguments of redis.register_function.
func registration(t *vm.Thread) (f Function, callback vm.Value) {
	switch t.ArgCount() {
	case 1:
		return namedRegistration(t)
	case 2:
	default:
		throw(t, "wrong number of arguments to redis.register_function")
	}
	f.Name = textOr(t, t.Arg(1), "first argument to redis.register_function must be a string")
	if t.Arg(2).Function() == nil {
		throw(t, "second argument to redis.register_function must be a function")
	}
	return f, t.Arg(2)
}

func namedRegistration(t *vm.Thread) (f Function, callback vm.Value) {
	table := t.Arg(1).Table()
	if table == nil {
		throw(t, "calling redis.register_function with a single argument is only applicable to Lua table (representing named arguments).")
	}
	named := false
	for key, v := range t.All(table) {
		switch strings.ToLower(textOr(t, key, "named argument key given to redis.register_function is not a string")) {
		case "function_name":
			f.Name, named = textOr(t, v, "function_name argument given to redis.register_function must be a string"), true
		case "description":
			f.Description = textOr(t, v, "description argument given to redis.register_function must be a string")
		case "callback":
			if callback = v; v.Function() == nil {
				throw(t, "callback argument given to redis.register_function must be a function")
			}
		case "flags":
			f.Flags = registeredFlags(t, v.Table())
		default:
			throw(t, "unknown argument given to redis.register_function")
		}
	}
	if !named {
		throw(t, "redis.register_function must get a function name argument")
	}
	if callback.IsNil() {
		throw(t, "redis.register_function must get a callback argument")
	}
	return f, callback
}

func registeredFlags(t *vm.Thread, list *vm.Table) (flags Flags) {
	if list == nil {
		throw(t, "flags argument to redis.register_function must be a table representing function flags")
	}
	for i := range sequenceLength(t, list) {
		flag := flagNamed(strings.ToLower(textOr(t, t.RawGet(list, vm.Int(i+1)), "unknown flag given")))
		if flag == 0 {
			throw(t, "unknown flag given")
		}
		flags |= flag
	}
	return flags
}

// textOr returns the text of a string or a number, and throws the problem for anything else.
func textOr(t *vm.Thread, v vm.Value, problem string) string {
	s, ok := t.ToString(v)
	if !ok {
		throw(t, problem)
	}
	t.Alloc(len(s))
	return s
}
