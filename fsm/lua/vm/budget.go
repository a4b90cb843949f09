package vm

import "errors"

// ErrBudget ends a run that has used all its steps. Lua code cannot catch it.
var ErrBudget = errors.New("vm: out of steps")

// The costs of work, in steps of about a nanosecond. They decide which scripts fail, so all
// replicas must agree on them.
const (
	NodeSteps    = 4   // One node of the syntax tree, or one value copied.
	NumeralSteps = 120 // Printing or reading a number.

	stepsPerByte = 2 // Memory is never refunded, so 2^30 steps allocate at most 512 MiB.
	blockSteps   = 6
	callSteps    = 24
	errorSteps   = 2000
	unwindSteps  = 200 // For each level of nesting that an error leaves.
	switchSteps  = 400 // Into a coroutine and back.

	// SourceByteSteps is enough for the time and the memory that the densest source takes to compile.
	SourceByteSteps = 1000
)

// The sizes that memory is charged by.
const (
	valueBytes     = 16
	entryBytes     = 32
	indexedBytes   = 96
	tableBytes     = 80
	functionBytes  = 64
	nestingBytes   = 320 // Of Go's stack.
	coroutineBytes = 8 << 10
)

// The limits that keep Go's stack small. Lua 5.1 has the same ones for calls.
const (
	maxCalls       = 20_000
	maxNativeCalls = 200     // Calls by Go code within one another, such as pcall's and metamethods'.
	maxNesting     = 200_000 // The depth of syntax, summed over the functions in progress.
	maxSyntaxDepth = 1000

	// MaxResults is the most values that a function written in Go may return.
	MaxResults = 8000
)

// lookupSteps is the cost of using the index of a table with n entries. A large one misses the cache.
func lookupSteps(n int) int {
	if n > 1<<14 {
		return 100
	}
	return 16
}

// Charge takes n steps from the budget, and ends the run if there were not so many.
func (t *Thread) Charge(n int) {
	if t.Steps -= n; t.Steps < 0 {
		panic(abort{ErrBudget})
	}
}

// Alloc charges for n bytes, before they are allocated.
func (t *Thread) Alloc(n int) {
	t.Charge(min(n, 1<<40) * stepsPerByte)
	t.Allocated += n
}

// Nest pays for Go's stack, before the running function recurses to the given depth.
// Each coroutine has a stack of its own, which stays as large as it has once been.
func (t *Thread) Nest(depth int) {
	if depth += t.nesting; depth > t.paidNesting {
		t.Alloc((depth - t.paidNesting) * nestingBytes)
		t.paidNesting = depth
	}
}

// A Buffer builds a string, and charges for its memory.
type Buffer struct {
	Data []byte

	thread *Thread
	room   int
}

// Buffer returns an empty Buffer.
func (t *Thread) Buffer() Buffer { return Buffer{thread: t} }

// Reserve pays for n more bytes, which the caller may then append to Data.
func (b *Buffer) Reserve(n int) {
	if need := len(b.Data) + n; need > b.room {
		b.room = max(need, 2*b.room, 32)
		b.thread.Alloc(b.room)
		b.Data = append(make([]byte, 0, b.room), b.Data...)
	}
}

// Add appends s.
func (b *Buffer) Add(s string) {
	b.Reserve(len(s))
	b.Data = append(b.Data, s...)
}

// AddByte appends c.
func (b *Buffer) AddByte(c byte) {
	b.Reserve(1)
	b.Data = append(b.Data, c)
}

// Value returns the string. The buffer must not be used afterwards.
func (b *Buffer) Value() Value { return Bytes(b.Data) }
