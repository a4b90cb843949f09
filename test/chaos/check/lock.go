package check

import (
	"fmt"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/flotilla-kv/flotilla/test/harness"
	"github.com/flotilla-kv/flotilla/test/linear"
)

// clockGrain allows for deadlines being whole milliseconds.
const clockGrain = 2 * time.Millisecond

// A LockOp is an operation on a lock, which is a key that holds its owner's token until a deadline.
type LockOp struct {
	Attempt
	Kind LockKind
	// Token is unique to an Acquire, and names it in a Release. For Inspect it is the owner's, or "".
	Token string
	OK    bool // The lock was acquired, or released.
	// TTL is what Acquire asked for. Deadline is what the server made of that, by PEXPIRETIME.
	TTL, Deadline time.Duration
}

// A LockKind says what a LockOp does.
type LockKind string

// The operations on a lock.
const (
	Acquire LockKind = "acquire"
	Release LockKind = "release"
	Inspect LockKind = "inspect"
)

func (op *LockOp) String() string {
	if op.Kind == Inspect {
		return fmt.Sprintf("inspect: %q", op.Token)
	} else if op.Kind == Acquire && op.OK {
		return fmt.Sprintf("acquire %s until %v", op.Token, op.Deadline)
	}
	return fmt.Sprintf("%s %s: %t%s", op.Kind, op.Token, op.OK, unknownMark(op.Fate))
}

type lock struct {
	owner    string
	deadline time.Duration
	// reached is a true time that has certainly come, because a lock has expired at it.
	reached time.Duration
}

// expired returns the lock once its owner, if any, has lost it to the deadline.
func (l lock) expired() lock { return lock{reached: max(l.reached, l.deadline)} }

// step lets the lock expire exactly when an op needs it to have. The op, or one after it, then
// fails if it had returned before the deadline.
func (l lock) step(op *LockOp) (ok bool, next lock) {
	unknown := op.Fate == harness.Unknown
	ok, next = true, l
	switch {
	case op.Kind == Acquire && (op.OK || unknown):
		next = l.expired()
		next.owner, next.deadline = op.Token, op.Deadline
		ok = unknown || op.Deadline <= op.Return+op.TTL+clockGrain
	case op.Kind == Acquire:
		ok = l.owner != ""
	case op.Kind == Inspect && op.Token != "":
		ok = l.owner == op.Token
	case op.Kind == Inspect:
		next = l.expired()
	case l.owner != op.Token:
		ok = !op.OK
	case op.OK || unknown:
		next = lock{reached: l.reached}
	default:
		next = l.expired()
	}
	return ok && (unknown || op.Return+clockGrain >= next.reached), next
}

var lockModel = porcupine.Model{
	Init:              func() any { return lock{} },
	Step:              func(state, op, _ any) (bool, any) { return state.(lock).step(op.(*LockOp)) },
	DescribeOperation: func(op, _ any) string { return op.(*LockOp).String() },
	DescribeState:     func(state any) string { return fmt.Sprintf("%+v", state) },
}

// Locks verifies that no lock is granted or seen free while it is held, unless the true time has
// reached its deadline; that no deadline is further off than was asked; and that a lock that has
// been seen free stays so. It holds while at most one clock is wrong.
func Locks(ops []LockOp) error {
	tries := make([]linear.Try, len(ops))
	for i := range ops {
		tries[i] = ops[i].try(&ops[i], ops[i].Kind == Inspect)
	}
	return judge("locks", linear.CheckModel(lockModel, linear.Operations(tries), timeoutPerKey))
}

// ClockLag returns the most that a lock's TTL was counted from before the lock was asked for.
func ClockLag(ops []LockOp) (lag time.Duration) {
	for _, op := range ops {
		if op.Kind == Acquire && op.OK {
			lag = max(lag, op.Call+op.TTL-op.Deadline)
		}
	}
	return lag
}
