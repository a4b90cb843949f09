package vm

const (
	firstStackSize  = 64
	firstNesting    = 64
	pooledStackSize = 1 << 12 // A larger stack is not kept for the next run.
)

// A Thread is a stack of calls: the main one of a Machine, or a coroutine.
type Thread struct {
	*Machine
	coroutine

	stack     []Value // Its length is what has been paid for.
	base, top int     // Of the running function's part of the stack.
	results   int     // Where a return statement left its values.
	frame     *frame
	root      frame

	nesting, paidNesting int
	pinned               int // Calls by Go code in progress, across which a coroutine cannot yield.
	aborted              bool
}

// A frame is a call in progress. Frames are kept for later calls at the same depth.
type frame struct {
	function       *Function
	site           *site // What the function was doing when it last could fail.
	args, argCount int   // The arguments of a native, or the extra ones of a Lua function.
	tailCalls      int
	depth          int
	caller, callee *frame
}

func (f *frame) position() Position {
	if f.function == nil || f.function.native != nil {
		return Position{}
	}
	return Position{f.function.proto.chunk, f.site.line}
}

// A Native is a function written in Go. It reads its arguments with Arg and its like, pushes
// its results, and returns their number.
type Native func(t *Thread) int

// A Function is a Lua closure or a Native.
type Function struct {
	native   Native
	proto    *prototype
	upvalues []*Value
}

// IsNative reports whether the function is written in Go.
func (f *Function) IsNative() bool { return f.native != nil }

// NewNative returns a function that calls native.
func (t *Thread) NewNative(native Native) Value {
	t.Alloc(2 * functionBytes)
	return (&Function{native: native}).Value()
}

func (t *Thread) start(m *Machine) {
	if t.stack == nil {
		t.stack = make([]Value, firstStackSize)
	}
	*t = Thread{Machine: m, stack: t.stack[:firstStackSize], root: frame{callee: t.root.callee}, paidNesting: firstNesting}
	t.frame = &t.root
}

// release lets go of every value that the thread refers to.
func (t *Thread) release() {
	if clear(t.stack); len(t.stack) > pooledStackSize {
		t.stack = nil
	}
	if t.paidNesting > firstNesting {
		t.root.callee = nil
	}
	for f := t.root.callee; f != nil; f = f.callee {
		f.function, f.site = nil, nil
	}
}

// grow makes the stack at least n long. The cost does not depend on what an earlier run left.
func (t *Thread) grow(n int) {
	n = max(n, 2*len(t.stack))
	t.Alloc(n * valueBytes)
	if n > cap(t.stack) {
		t.stack = append(make([]Value, 0, n), t.stack...)
	}
	t.stack = t.stack[:n]
}

// Push puts v on the stack.
func (t *Thread) Push(v Value) {
	if t.top == len(t.stack) {
		t.grow(t.top + 1)
	}
	t.stack[t.top] = v
	t.top++
}

// Return pushes values and returns their number.
func (t *Thread) Return(values ...Value) int {
	t.Charge(2 * len(values))
	for _, v := range values {
		t.Push(v)
	}
	return len(values)
}

// setTop cuts the stack to n values, or fills it up with nils.
func (t *Thread) setTop(n int) {
	if n > len(t.stack) {
		t.grow(n)
	}
	for i := t.top; i < n; i++ {
		t.stack[i] = Nil
	}
	t.top = n
}

// moveDown moves the values from the position from upward to the position to.
func (t *Thread) moveDown(to, from int) {
	if n := t.top - from; n == 1 {
		t.stack[to] = t.stack[from]
	} else {
		t.Charge(n)
		copy(t.stack[to:], t.stack[from:t.top])
	}
	t.top -= from - to
}

// popResult removes the values from the position at upward, and returns the first.
func (t *Thread) popResult(at int) Value {
	if t.top == at {
		return Nil
	}
	t.top = at
	return t.stack[at]
}

// Call calls f, and returns its first result.
func (t *Thread) Call(f Value, args ...Value) Value {
	at := t.top
	t.CallAll(f, args...)
	return t.popResult(at)
}

// CallAll calls f, leaves its results on the stack, and returns their number.
func (t *Thread) CallAll(f Value, args ...Value) int {
	at := t.top
	t.Return(args...)
	t.callPinned(f, at)
	return t.top - at
}

func (t *Thread) callPinned(f Value, at int) {
	if t.nativeCalls >= maxNativeCalls {
		t.fail("C stack overflow")
	}
	t.nativeCalls++
	t.pinned++
	t.call(t.callable(f, at, variable{}), at)
	t.pinned--
	t.nativeCalls--
}

// callable returns the function to call for v, whose arguments start at the position at.
func (t *Thread) callable(v Value, at int, name variable) *Function {
	if f := v.Function(); f != nil {
		return f
	}
	f := t.Metafield(v, "__call").Function()
	if f == nil {
		t.typeError("call", v, name)
	}
	t.Push(Nil)
	t.Charge(t.top - at)
	copy(t.stack[at+1:t.top], t.stack[at:])
	t.stack[at] = v
	return f
}

// call replaces the arguments, which start at the position at, with the function's results.
func (t *Thread) call(function *Function, at int) {
	caller, base := t.frame, t.base
	f := caller.callee
	if f == nil {
		f = &frame{caller: caller, depth: caller.depth + 1}
		caller.callee = f
	}
	if f.depth >= maxCalls || t.nesting > maxNesting {
		t.fail("stack overflow")
	}
	t.Charge(callSteps)
	f.function, f.tailCalls, t.frame = function, 0, f
	if function.native != nil {
		f.args, f.argCount = at, t.top-at
		t.nesting += nativeNesting
		n := function.native(t)
		t.nesting -= nativeNesting
		t.moveDown(at, t.top-n)
	} else {
		for t.execute(f, at) {
			f.tailCalls++
		}
	}
	t.frame, t.base = caller, base
}

// nativeNesting is how deep a Native is taken to be.
const nativeNesting = 4

// execute runs the frame's Lua function. It reports whether that ended in a tail call, which
// has then taken over the frame and has its arguments in place.
func (t *Thread) execute(f *frame, at int) (again bool) {
	p := f.function.proto
	f.site, t.base = &p.site, at
	t.nesting += p.nesting
	t.Nest(0)
	if p.variadic {
		t.setTop(max(t.top, at+p.params))
		f.args, f.argCount, t.base = at+p.params, t.top-at-p.params, t.top
		t.Return(t.stack[at : at+p.params]...)
	}
	t.top = min(t.top, t.base+p.params)
	t.setTop(t.base + p.slots)

	flow := p.body.run(t)
	t.nesting -= p.nesting
	if flow == flowNext {
		t.top = at
		return false
	}
	t.moveDown(at, t.results)
	if flow == flowTailCall {
		t.top--
		f.function = t.stack[t.top].Function()
	}
	return flow == flowTailCall
}
