package check

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/anishathalye/porcupine"

	"github.com/flotilla-kv/flotilla/test/harness"
	"github.com/flotilla-kv/flotilla/test/linear"
)

const (
	// GroupKeys is how many keys a transaction can choose from.
	GroupKeys = 4
	// OpeningBalance is what an account holds before it is first written.
	OpeningBalance = 100
)

// A Txn is a transaction on the group of keys that its Key names.
type Txn struct {
	Attempt
	Steps []Step
	// Last marks a read of the whole group, after all other transactions have ended.
	Last bool
}

// A Step is one command of a transaction.
type Step struct {
	Kind StepKind
	Key  int // Which of the group.
	// Value is what was read, watched, written or appended. A list is its elements, each followed by a space.
	Value  string
	Length int // The reply to Append.
}

// A StepKind says what a step does.
type StepKind string

// The kinds of step.
const (
	Read    StepKind = "read"
	Watched StepKind = "watched" // A read before the transaction, which is not applied unless it still holds.
	Write   StepKind = "write"
	Append  StepKind = "append"
)

func (t *Txn) readOnly() bool {
	return !slices.ContainsFunc(t.Steps, func(s Step) bool { return s.Kind != Read })
}

func (t *Txn) String() string {
	parts := make([]string, len(t.Steps))
	for i, s := range t.Steps {
		parts[i] = fmt.Sprintf("%s %d %q", s.Kind, s.Key, s.Value)
	}
	return strings.Join(parts, ", ") + unknownMark(t.Fate)
}

func unknownMark(fate harness.Fate) string {
	if fate == harness.Unknown {
		return " (unknown)"
	}
	return ""
}

type group [GroupKeys]string

func (before group) step(t *Txn) (bool, group) {
	after, answered := before, t.Fate == harness.Answered
	for _, s := range t.Steps {
		switch value := &after[s.Key]; {
		case s.Kind == Write:
			*value = s.Value
		case s.Kind == Append:
			if *value += s.Value; answered && strings.Count(*value, " ") != s.Length {
				return false, before
			}
		case *value != s.Value && (answered || s.Kind == Watched):
			return !answered, before
		}
	}
	return true, after
}

var txnModel = porcupine.Model{
	Init:              func() any { return group{} },
	Step:              func(state, txn, _ any) (bool, any) { return state.(group).step(txn.(*Txn)) },
	DescribeOperation: func(txn, _ any) string { return txn.(*Txn).String() },
	DescribeState:     func(state any) string { return fmt.Sprintf("%q", state) },
}

// Serializable verifies that transactions are strictly serializable. As each stays in one group,
// that is so if every group is linearizable as one object (Herlihy and Wing's locality).
func Serializable(workload string, txns []Txn) error {
	last := map[string]*Txn{}
	for i := range txns {
		if t := &txns[i]; t.Last && t.Fate == harness.Answered {
			last[t.Key] = t
		}
	}
	var tries []linear.Try
	for i := range txns {
		if t := &txns[i]; t.Fate != harness.Unknown || !leftNoTrace(t, last[t.Key]) {
			tries = append(tries, t.try(t, t.readOnly()))
		}
	}
	return judge(workload, linear.CheckModel(txnModel, linear.Operations(tries), timeoutPerKey))
}

// leftNoTrace reports whether the last read lacks an element that t appends. Lists only grow, so
// t cannot have been applied before that read, and the search is spared it.
func leftNoTrace(t, last *Txn) bool {
	return last != nil && slices.ContainsFunc(t.Steps, func(s Step) bool {
		return s.Kind == Append && !strings.Contains(" "+last.Steps[s.Key].Value, " "+s.Value)
	})
}

// Balance returns what an account with a value holds.
func Balance(value string) int {
	if value == "" {
		return OpeningBalance
	}
	n, _ := strconv.Atoi(value) // No client writes anything else, as Serializable verifies.
	return n
}

// ConstantTotal verifies that every read of a whole group of accounts adds up to what they opened with.
func ConstantTotal(txns []Txn) error {
	for i := range txns {
		t, total := &txns[i], 0
		if t.Fate != harness.Answered || !t.readOnly() || len(t.Steps) != GroupKeys {
			continue
		}
		for _, s := range t.Steps {
			total += Balance(s.Value)
		}
		if total != GroupKeys*OpeningBalance {
			return violation("bank: %s held %d in all at %v: %v", t.Key, total, t.Call, t)
		}
	}
	return nil
}
