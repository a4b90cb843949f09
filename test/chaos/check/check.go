// Package check judges the histories that clients recorded. It talks to no cluster, and no
// verdict depends on how fast one ran.
package check

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/flotilla-kv/flotilla/client/api"
	"github.com/flotilla-kv/flotilla/test/harness"
	"github.com/flotilla-kv/flotilla/test/linear"
)

// timeoutPerKey is far more than any key needs. A search that takes longer has failed.
const timeoutPerKey = time.Minute

// ErrViolation marks the error of a history that shows a promise to be broken. Other errors,
// such as that of a checker that ran out of time, show nothing either way.
var ErrViolation = errors.New("violation")

func violation(format string, args ...any) error {
	return fmt.Errorf("%w: %w", ErrViolation, fmt.Errorf(format, args...))
}

// judge turns what a search for an order has found into a verdict.
func judge(workload string, err error) error {
	if errors.Is(err, linear.ErrNotLinearizable) {
		return violation("%s: %w", workload, err)
	} else if err != nil {
		return fmt.Errorf("%s: %w", workload, err)
	}
	return nil
}

// An Attempt is what all operations have in common. Its times count from History.Started.
type Attempt struct {
	Key          string
	Client       int
	Call, Return time.Duration
	Fate         harness.Fate
}

func (a Attempt) try(input any, readOnly bool) linear.Try {
	return linear.Try{Key: a.Key, Client: a.Client, Call: a.Call, Return: a.Return, Fate: a.Fate, ReadOnly: readOnly, Input: input}
}

// A History is all that the clients of a run saw.
type History struct {
	Started   time.Time
	Registers linear.History
	Lists     []Txn
	Bank      []Txn
	Locks     []LockOp
	Queues    []QueueOp
	// These are of the client library's patterns.
	Grants []Grant
	Fenced []FencedWrite
	Limits []LimitOp
	Jobs   JobHistory
	// Surprises are replies that their commands should never get.
	Surprises []string
}

// Fates returns the fate of every operation.
func (h *History) Fates() (fates []harness.Fate) {
	for i := range h.Registers {
		fates = append(fates, h.Registers[i].Fate)
	}
	for _, t := range slices.Concat(h.Lists, h.Bank) {
		fates = append(fates, t.Fate)
	}
	for _, op := range h.Locks {
		fates = append(fates, op.Fate)
	}
	for _, op := range h.Queues {
		fates = append(fates, op.Fate)
	}
	for _, op := range h.Limits {
		fates = append(fates, op.Fate)
	}
	for _, op := range h.Jobs.Enqueued {
		fates = append(fates, op.Fate)
	}
	return fates
}

// All runs every checker, and returns the errors of those that do not pass.
func All(h *History) []error {
	verdicts := []error{
		judge("registers", linear.Check(h.Registers, timeoutPerKey)),
		Serializable("lists", h.Lists),
		ConstantTotal(h.Bank),
		Serializable("bank", h.Bank),
		Locks(h.Locks),
		Queues(h.Queues),
		Fencing(h.Grants, h.Fenced),
		Limits(h.Limits),
		Jobs(h.Jobs),
	}
	if len(h.Surprises) > 0 {
		verdicts = append(verdicts, violation("%d unexpected replies, first %s", len(h.Surprises), h.Surprises[0]))
	}
	return slices.DeleteFunc(verdicts, func(err error) bool { return err == nil })
}

// Progress verifies that each workload had a write acknowledged. A history of nothing but errors
// and reads passes every checker.
func Progress(h *History) error {
	wrote := func(t Txn) bool { return t.Fate == harness.Answered && !t.readOnly() }
	busy := map[string]bool{
		"registers": slices.ContainsFunc(h.Registers, func(op linear.Op) bool { return op.Fate == harness.Answered && op.Kind != linear.Get }),
		"lists":     slices.ContainsFunc(h.Lists, wrote),
		"bank":      slices.ContainsFunc(h.Bank, wrote),
		"locks":     slices.ContainsFunc(h.Locks, func(op LockOp) bool { return op.Kind == Acquire && op.OK }),
		"queues":    slices.ContainsFunc(h.Queues, func(op QueueOp) bool { return (op.Kind == Pop || op.Kind == Claim) && len(op.Jobs) > 0 }),
		"fencing":   len(h.Grants) > 0,
		"limits":    slices.ContainsFunc(h.Limits, func(op LimitOp) bool { return op.Allowed }),
		"jobs":      len(h.Jobs.Done) > 0,
	}
	if maps.DeleteFunc(busy, func(_ string, is bool) bool { return is }); len(busy) > 0 {
		return fmt.Errorf("the workloads %v got nothing done, so there is nothing to check", slices.Sorted(maps.Keys(busy)))
	}
	return nil
}

// Digests verifies that the copies of each shard, as far as they were reached, hold the same.
func Digests(result api.Check) error {
	for _, shard := range result.Shards {
		if len(slices.Compact(slices.Sorted(maps.Values(shard.Digests)))) > 1 {
			return violation("the copies of shard %d differ at index %d: %v", shard.ID, shard.Index, shard.Digests)
		}
	}
	return nil
}
