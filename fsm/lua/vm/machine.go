package vm

import "fmt"

// A Machine runs one piece of Lua at a time. Nothing of one run is left for the next.
type Machine struct {
	Steps      int // What is left of the budget.
	Allocated  int // The bytes that the run has paid for.
	Globals    *Table
	StringMeta *Table // The metatable of every string.

	// Context is for the functions written in Go, which keep their state for the run there.
	Context any

	main        Thread
	coroutines  []*Thread
	nativeCalls int
	names       map[Value]int
}

// An Error is a Lua error on its way to whoever catches it.
type Error struct {
	Value Value
	Position
}

func (e *Error) Error() string { return e.Value.Str() }

// A Position is a line of Lua. It is zero for code written in Go.
type Position struct {
	Chunk *Chunk
	Line  int
}

// An abort ends the run, whatever pcall surrounds it.
type abort struct{ err error }

// Abort ends the run, which returns err.
func (t *Thread) Abort(err error) { panic(abort{err}) }

// Run calls body on the main thread. It returns nil, an *Error that body did not catch,
// ErrBudget, or what was given to Abort. The position is where an abort found the main thread.
func (m *Machine) Run(body func(*Thread)) (at Position, err error) {
	t := &m.main
	t.start(m)
	m.Allocated = 0
	defer m.reset() // Also after a panic that is not Lua's, since the machine is used again.
	defer func() {
		switch thrown := recover().(type) {
		case nil:
		case *Error:
			at, err = thrown.Position, thrown
		case abort:
			at, err = t.position(), thrown.err
		default:
			panic(thrown)
		}
	}()
	body(t)
	return at, nil
}

func (m *Machine) reset() {
	for _, co := range m.coroutines {
		co.stop()
	}
	m.coroutines, m.names, m.nativeCalls = nil, nil, 0
	m.main.release()
}

// Describe returns the text of v as tostring gives it without a metamethod. Where Lua shows
// an address, it shows how many values had been described when this one first was.
func (t *Thread) Describe(v Value) string {
	switch v {
	case Nil:
		return "nil"
	case True:
		return "true"
	case False:
		return "false"
	case Null:
		return "userdata: (nil)"
	}
	if s, ok := t.ToString(v); ok {
		return s
	}
	t.Alloc(2 * indexedBytes)
	if t.names == nil {
		t.names = map[Value]int{}
	}
	if t.names[v] == 0 {
		t.names[v] = len(t.names) + 1
	}
	return fmt.Sprintf("%s: 0x%08x", v.Kind(), t.names[v])
}

// Throw raises v as a Lua error.
func (t *Thread) Throw(v Value) {
	t.Charge(errorSteps)
	panic(&Error{v, t.position()})
}

// Errorf raises an error from a function written in Go, with its caller's position.
func (t *Thread) Errorf(format string, args ...any) { t.raise(1, fmt.Sprintf(format, args...)) }

// fail raises an error at the position of the running function.
func (t *Thread) fail(message string) { t.raise(0, message) }

func (t *Thread) raise(level int, message string) {
	message = t.Where(level) + message
	t.Alloc(len(message))
	t.Throw(String(message))
}

// position is that of the running function, or of its caller if it is written in Go.
func (t *Thread) position() Position {
	f := t.frame
	if f.function != nil && f.function.native != nil {
		f = f.caller
	}
	return f.position()
}

// level returns the frame so many calls up. It is nil if there is none, or a tail call erased it.
func (t *Thread) level(level int) *frame {
	f := t.frame
	for ; level > 0 && f.caller != nil; f = f.caller {
		t.Charge(NodeSteps)
		level -= 1 + f.tailCalls
	}
	if level != 0 || f.function == nil {
		return nil
	}
	return f
}

// Where returns the prefix that an error takes from the function so many calls up.
func (t *Thread) Where(level int) string {
	if f := t.level(level); f != nil && f.function.native == nil {
		at := f.position()
		return fmt.Sprintf("%s:%d: ", at.Chunk.label, at.Line)
	}
	return ""
}

// Try calls body, and returns the Lua error that ended it, if any. In that case the stack is as it was.
func (t *Thread) Try(body func()) (caught *Error) {
	frame, base, top, nesting, nativeCalls, pinned := t.frame, t.base, t.top, t.nesting, t.nativeCalls, t.pinned
	func() {
		// Recovering from an abort, only to panic again from further down, takes quadratic time.
		defer func() {
			if t.Steps >= 0 && !t.aborted {
				caught = t.catch(recover())
			}
		}()
		body()
	}()
	if caught != nil {
		t.Charge((t.nesting - nesting) * unwindSteps)
		t.frame, t.base, t.top, t.nesting, t.nativeCalls, t.pinned = frame, base, top, nesting, nativeCalls, pinned
	}
	return caught
}

func (t *Thread) catch(thrown any) *Error {
	caught, ok := thrown.(*Error)
	if !ok && thrown != nil {
		t.aborted = true
		panic(thrown)
	}
	return caught
}
