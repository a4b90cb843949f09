package prompt

import (
	"errors"

	"github.com/flotilla-kv/flotilla/fsm/resp"
)

// A transaction mirrors what the node holds for MULTI and WATCH. Without it, a command that
// followed a redirect or a lost connection would run by itself, or unguarded.
type transaction struct {
	open, watching bool
	queued         [][][]byte // From MULTI on, for a node that takes the transaction over.
	failed         bool       // A command was refused, so EXEC must be too.
	lost           bool       // The connection that held it has gone.
}

// note follows a command and its reply, and returns the commands that have now succeeded.
func (t *transaction) note(args [][]byte, reply resp.Value) (succeeded [][][]byte) {
	switch name := nameOf(args); {
	case t.open && name == "exec":
		for i, item := range reply.Items {
			if !isError(item) && i+1 < len(t.queued) {
				succeeded = append(succeeded, t.queued[i+1])
			}
		}
		*t = transaction{}
		return succeeded
	case isError(reply):
		t.failed = t.open
		return nil
	case name == "discard" || name == "reset" || (name == "unwatch" && !t.open):
		*t = transaction{}
	case name == "multi" || t.open:
		t.open, t.queued = true, append(t.queued, args)
		return nil
	case name == "watch":
		t.watching = true
	}
	return [][][]byte{args}
}

// whyItStays returns what keeps the session from another node, or "".
func (t *transaction) whyItStays() string {
	switch {
	case t.watching:
		return "the watched keys are on this node"
	case t.failed:
		return "the transaction has failed"
	}
	return ""
}

// whileLost stands in for the node, from a lost connection until its transaction is ended.
func (t *transaction) whileLost(name string) (handled bool, err error) {
	switch {
	case !t.lost || name == "reset":
		return false, nil
	case !t.open:
		t.open = name == "multi"
		return t.open, nil
	case name == "discard":
		*t = transaction{}
		return true, nil
	case name == "exec":
		*t = transaction{}
	}
	return true, errors.New("the transaction was lost with its connection, and none of it is applied")
}
