package vm

// These methods serve a Native. Arguments are numbered from 1, as Lua's messages do.

// Args returns the arguments. The slice is valid until the Native returns.
func (t *Thread) Args() []Value { return t.stack[t.frame.args : t.frame.args+t.frame.argCount] }

// ArgCount returns the number of arguments.
func (t *Thread) ArgCount() int { return t.frame.argCount }

// Arg returns an argument, or nil if there are not so many.
func (t *Thread) Arg(i int) Value {
	if i > t.frame.argCount {
		return Nil
	}
	return t.stack[t.frame.args+i-1]
}

// ArgError raises the error for a bad argument.
func (t *Thread) ArgError(i int, problem string) {
	name := variable{name: "?"}
	if caller := t.frame.caller; caller.position().Chunk != nil && caller.site.first.name != "" {
		name = caller.site.first
	}
	if name.scope == "method" {
		if i--; i == 0 {
			t.Errorf("calling '%s' on bad self", name.name)
		}
	}
	t.Errorf("bad argument #%d to '%s' (%s)", i, name.name, problem)
}

// CheckArg raises the error for a bad argument unless ok.
func (t *Thread) CheckArg(ok bool, i int, problem string) {
	if !ok {
		t.ArgError(i, problem)
	}
}

// ArgKindError raises the error for an argument of the wrong type.
func (t *Thread) ArgKindError(i int, want Kind) {
	got := "no value"
	if i <= t.ArgCount() {
		got = t.Arg(i).Kind().String()
	}
	t.ArgError(i, want.String()+" expected, got "+got)
}

// AnyArg returns an argument that must be present.
func (t *Thread) AnyArg(i int) Value {
	t.CheckArg(i <= t.ArgCount(), i, "value expected")
	return t.Arg(i)
}

// KindArg returns an argument that must be of the given kind.
func (t *Thread) KindArg(i int, want Kind) Value {
	v := t.Arg(i)
	if v.Kind() != want {
		t.ArgKindError(i, want)
	}
	return v
}

// TableArg returns an argument that must be a table.
func (t *Thread) TableArg(i int) *Table { return t.KindArg(i, KindTable).Table() }

// StringArg returns an argument that must be a string or a number.
func (t *Thread) StringArg(i int) string {
	s, ok := t.ToString(t.Arg(i))
	if !ok {
		t.ArgKindError(i, KindString)
	}
	return s
}

// NumberArg returns an argument that must be a number, or spell one.
func (t *Thread) NumberArg(i int) float64 {
	f, ok := t.ToNumber(t.Arg(i))
	if !ok {
		t.ArgKindError(i, KindNumber)
	}
	return f
}

// IntArg is NumberArg, cut to a C int.
func (t *Thread) IntArg(i int) int { return int(int32(Truncate(t.NumberArg(i)))) }

// IntArgOr is IntArg for an argument that may be nil or absent.
func (t *Thread) IntArgOr(i, otherwise int) int {
	if t.Arg(i).IsNil() {
		return otherwise
	}
	return t.IntArg(i)
}

// StringArgOr is StringArg for an argument that may be nil or absent.
func (t *Thread) StringArgOr(i int, otherwise string) string {
	if t.Arg(i).IsNil() {
		return otherwise
	}
	return t.StringArg(i)
}
