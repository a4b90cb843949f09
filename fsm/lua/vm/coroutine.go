package vm

import "iter"

// A Status is the state of a coroutine, in the words of coroutine.status.
type Status string

// The states of a coroutine.
const (
	Suspended Status = "suspended"
	Running   Status = "running"
	Normal    Status = "normal" // It has resumed another.
	Dead      Status = "dead"
)

// A coroutine runs on a goroutine of its own, but never beside the thread that resumed it.
type coroutine struct {
	status  Status
	passed  []Value // What is being handed over, in either direction.
	failure *Error
	resume  func() (struct{}, bool)
	yield   func(struct{}) bool
	stop    func()
}

// stopped unwinds a coroutine that is still suspended when the run ends.
type stopped struct{}

// NewCoroutine returns a suspended coroutine that will call f.
func (t *Thread) NewCoroutine(f *Function) *Thread {
	t.Alloc(coroutineBytes)
	co := new(Thread)
	co.start(t.Machine)
	co.status = Suspended
	co.resume, co.stop = iter.Pull(func(yield func(struct{}) bool) {
		defer func() {
			if thrown := recover(); thrown != (stopped{}) {
				co.failure = co.catch(thrown)
			}
		}()
		co.yield = yield
		co.Return(co.passed...)
		co.call(f, 0)
		co.passed = co.stack[:co.top]
	})
	t.coroutines = append(t.coroutines, co)
	return co
}

// Status returns the state of a coroutine, or "" for the main thread.
func (t *Thread) Status() Status {
	if t == &t.main {
		return ""
	}
	return t.status
}

// Resume runs co until it yields or ends. It returns the values handed back, which are valid
// until co is resumed again, or else the error as the only value.
func (t *Thread) Resume(co *Thread, args []Value) (values []Value, ok bool) {
	if co.status != Suspended {
		return []Value{String("cannot resume " + string(co.status) + " coroutine")}, false
	}
	nativeCalls := t.nativeCalls
	if nativeCalls >= maxNativeCalls {
		return []Value{String("C stack overflow")}, false
	}
	t.Charge(switchSteps)
	t.nativeCalls++
	t.status, co.status, co.passed = Normal, Running, args
	_, alive := co.resume()
	t.status, co.status, t.nativeCalls = Running, Dead, nativeCalls
	if alive {
		co.status = Suspended
	}
	if co.failure != nil {
		return []Value{co.failure.Value}, false
	}
	return co.passed, true
}

// Yield suspends the coroutine, and returns the values that it is resumed with.
func (t *Thread) Yield(values []Value) []Value {
	if t.yield == nil || t.pinned > 0 {
		t.fail("attempt to yield across metamethod/C-call boundary")
	}
	t.passed = values
	if !t.yield(struct{}{}) {
		panic(stopped{})
	}
	return t.passed
}
