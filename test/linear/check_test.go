package linear

import (
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/test/harness"
)

func answered(kind Kind, value, reply string) Op { return Op{Kind: kind, Value: value, Reply: reply} }
func read(reply string) Op                       { return answered(Get, "", reply) }
func write(value string) Op                      { return answered(Set, value, replyOK) }
func refused(kind Kind, value string) Op         { return Op{Kind: kind, Value: value, Fate: harness.Refused} }
func unknown(kind Kind, value string) Op         { return Op{Kind: kind, Value: value, Fate: harness.Unknown} }

func swap(old, value, reply string) Op { return Op{Kind: Swap, Old: old, Value: value, Reply: reply} }

// inTurn has each op return before the next is called, by alternating clients.
func inTurn(ops ...Op) History {
	for i := range ops {
		ops[i].Key, ops[i].Client, ops[i].Seq = "k", i%2, i+1
		ops[i].Call, ops[i].Return = time.Duration(2*i), time.Duration(2*i+1)
	}
	return ops
}

// pipelined has one client send all the ops together.
func pipelined(ops ...Op) History {
	for i := range ops {
		ops[i].Key, ops[i].Seq, ops[i].Return = "k", i+1, 1
	}
	return ops
}

// atOnce has a client for each op.
func atOnce(ops ...Op) History {
	for i := range pipelined(ops...) {
		ops[i].Client = i
	}
	return ops
}

func TestCheckAcceptsLinearizableHistories(t *testing.T) {
	for name, history := range map[string]History{
		"every command": inTurn(
			read(replyNull), answered(SetXX, "1", replyNull), answered(SetNX, "2", replyOK), answered(SetNX, "3", replyNull),
			answered(SetXX, "4", replyOK), answered(Incr, "", ":5"), answered(Append, ",a", ":3"), read("$5,a"),
			answered(Incr, "", replyNotInteger), answered(Del, "", ":1"), answered(Del, "", ":0"), answered(Incr, "", ":1")),
		"concurrent ops in any order":   atOnce(answered(Incr, "", ":2"), read(replyNull), answered(Incr, "", ":1")),
		"unknown write never applied":   inTurn(write("1"), unknown(Set, "2"), read("$1")),
		"unknown write applied late":    inTurn(unknown(Set, "1"), write("2"), read("$2"), read("$1")),
		"refused write leaves no trace": inTurn(write("1"), refused(Set, "2"), read("$1")),
		"compare and set":               inTurn(swap("", "1", ":1"), swap("", "2", ":0"), swap("1", "3", ":1"), read("$3")),
		"pipeline in order":             pipelined(write("1"), read("$1"), write("2")),
	} {
		assert.NoError(t, Check(history, time.Minute), name)
	}
}

func TestCheckRejectsKnownBadHistories(t *testing.T) {
	for name, history := range map[string]History{
		"stale read":                  inTurn(write("1"), write("2"), read("$1")),
		"lost write":                  inTurn(write("1"), read(replyNull)),
		"read from the future":        inTurn(read("$1"), write("1")),
		"deleted key returns":         inTurn(write("1"), answered(Del, "", ":1"), read("$1")),
		"refused write applied":       inTurn(refused(Set, "1"), read("$1")),
		"refused increment applied":   inTurn(refused(Incr, ""), answered(Incr, "", ":2")),
		"unknown write applied twice": inTurn(unknown(Append, ",a"), read("$,a,a")),
		"unknown write undone":        inTurn(write("1"), unknown(Set, "2"), read("$2"), read("$1")),
		"two winners of NX":           atOnce(answered(SetNX, "1", replyOK), answered(SetNX, "2", replyOK)),
		"two winners of a swap":       atOnce(swap("", "1", ":1"), swap("", "2", ":1")),
		"swap fails without cause":    inTurn(write("1"), swap("1", "2", ":0")),
		"lost increment":              atOnce(answered(Incr, "", ":1"), answered(Incr, "", ":1")),
		"pipeline out of order":       pipelined(write("1"), read(replyNull)),
		"unexpected error":            inTurn(answered(Set, "1", "-ERR oops")),
	} {
		assert.ErrorIs(t, Check(history, time.Minute), ErrNotLinearizable, name)
	}
}

func TestRunningOutOfTimeIsAFailure(t *testing.T) {
	var ops []Op
	for i := range 30 {
		ops = append(ops, unknown(Append, ","+strconv.Itoa(i)))
	}
	assert.ErrorIs(t, Check(inTurn(append(ops, read("$never"))...), 10*time.Millisecond), ErrUndecided)
}

func TestFailureCanBeDrawn(t *testing.T) {
	var failure *Failure
	require.ErrorAs(t, Check(inTurn(write("123"), read(replyNull)), time.Minute), &failure)
	path := filepath.Join(t.TempDir(), "history.html")
	require.NoError(t, failure.Draw(path))
	page, err := os.ReadFile(path)
	require.NoError(t, err)
	assert.Contains(t, string(page), "SET k 123")
}
