// Package linear checks that a cluster's replies are linearizable. Traffic records a History,
// the model says what one copy of the data would have replied, and Check looks for an order of
// the history that the model accepts. Faults are the caller's to cause.
package linear

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/flotilla-kv/flotilla/test/harness"
)

// MaxClients is how many clients a history may have.
const MaxClients = 16

// A Kind is a command with its options.
type Kind int

// The commands that the model knows.
const (
	Get Kind = iota
	Set
	SetNX
	SetXX
	Incr
	Append
	Del
	Swap // Compare and set, by a script or by WATCH. It replies 1 or 0.
)

// A reply is written as its type byte and its text, apart from null.
const (
	replyNull       = "null"
	replyOK         = "+OK"
	replyNotInteger = "-ERR value is not an integer or out of range"
)

// An Op is one try at one command.
type Op struct {
	Kind       Kind
	Key, Value string
	Old        string // What Swap expects, or "" for no key.
	Scripted   bool   // An Incr that reads and then sets, in a script.
	// Seq counts a client's ops from one. It orders those of a pipeline, which overlap in time.
	Client, Seq  int
	Call, Return time.Duration
	Fate         harness.Fate
	Reply        string
}

// A History is ops in any order.
type History []Op

// Count returns how many ops had a fate.
func (h History) Count(fate harness.Fate) (n int) {
	for i := range h {
		if h[i].Fate == fate {
			n++
		}
	}
	return n
}

const (
	swapScript = `if (redis.call('GET', KEYS[1]) or '') ~= ARGV[1] then return 0 end redis.call('SET', KEYS[1], ARGV[2]) return 1`
	incrScript = `local n = (redis.call('GET', KEYS[1]) or 0) + 1 redis.call('SET', KEYS[1], n) return n`
)

// command returns what is sent for the op.
func (op *Op) command() []string {
	switch {
	case op.Kind == Swap:
		return []string{"EVAL", swapScript, "1", op.Key, op.Old, op.Value}
	case op.Scripted:
		return []string{"EVAL", incrScript, "1", op.Key}
	}
	return op.args()
}

func (op *Op) args() []string {
	return [...][]string{
		Get:    {"GET", op.Key},
		Set:    {"SET", op.Key, op.Value},
		SetNX:  {"SET", op.Key, op.Value, "NX"},
		SetXX:  {"SET", op.Key, op.Value, "XX"},
		Incr:   {"INCR", op.Key},
		Append: {"APPEND", op.Key, op.Value},
		Del:    {"DEL", op.Key},
		Swap:   {"swap", op.Key, "from", strconv.Quote(op.Old), "to", op.Value},
	}[op.Kind]
}

func (op *Op) String() string {
	reply := op.Reply
	if op.Fate == harness.Unknown {
		reply = "unknown"
	}
	return fmt.Sprintf("%s -> %s", strings.Join(op.args(), " "), reply)
}

// A register is the state of one key.
type register struct {
	value string // Empty if the key is absent, as no op writes an empty value.
	seqs  [MaxClients]int
}

// step reports whether op can come next, and returns the state after it. An op of unknown fate
// can come anywhere, with any reply.
func (r register) step(op *Op) (bool, register) {
	var reply string
	r.value, reply = apply(r.value, op)
	if op.Fate == harness.Unknown {
		return true, r
	}
	inOrder := op.Seq > r.seqs[op.Client]
	r.seqs[op.Client] = op.Seq
	return inOrder && reply == op.Reply, r
}

func apply(value string, op *Op) (next, reply string) {
	exists := value != ""
	switch {
	case op.Kind == Get && exists:
		return value, "$" + value
	case op.Kind == Set, op.Kind == SetNX && !exists, op.Kind == SetXX && exists:
		return op.Value, replyOK
	case op.Kind == Append:
		return value + op.Value, ":" + strconv.Itoa(len(value)+len(op.Value))
	case op.Kind == Del && exists:
		return "", ":1"
	case op.Kind == Swap && value == op.Old:
		return op.Value, ":1"
	case op.Kind == Del, op.Kind == Swap:
		return value, ":0"
	case op.Kind == Incr:
		n, err := strconv.Atoi(value)
		if exists && err != nil {
			return value, replyNotInteger
		}
		return strconv.Itoa(n + 1), ":" + strconv.Itoa(n+1)
	}
	return value, replyNull
}
