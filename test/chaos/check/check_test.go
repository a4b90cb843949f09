package check

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/flotilla-kv/flotilla/client/api"
	"github.com/flotilla-kv/flotilla/test/harness"
	"github.com/flotilla-kv/flotilla/test/linear"
)

// at is an attempt that takes a tenth of a second, from a whole one.
func at(second time.Duration, fate harness.Fate) Attempt {
	return Attempt{Key: "k", Call: second * time.Second, Return: second*time.Second + 100*time.Millisecond, Fate: fate}
}

func ok(second time.Duration) Attempt      { return at(second, harness.Answered) }
func refused(second time.Duration) Attempt { return at(second, harness.Refused) }
func unknown(second time.Duration) Attempt { return at(second, harness.Unknown) }

func judgeAll[Op any](t *testing.T, checker func([]Op) error, good, bad map[string][]Op) {
	t.Helper()
	for name, history := range good {
		assert.NoError(t, checker(history), name)
	}
	for name, history := range bad {
		assert.ErrorIs(t, checker(history), ErrViolation, name)
	}
}

func txn(a Attempt, steps ...Step) Txn { return Txn{Attempt: a, Steps: steps} }

func push(key int, value string, length int) Step {
	return Step{Kind: Append, Key: key, Value: value, Length: length}
}

func read(key int, value string) Step { return Step{Kind: Read, Key: key, Value: value} }

func readAll(a Attempt, values ...string) Txn {
	t := Txn{Attempt: a, Last: true}
	for key := range GroupKeys {
		t.Steps = append(t.Steps, read(key, append(values, "", "", "", "")[key]))
	}
	return t
}

func TestListsMustBeStrictlySerializable(t *testing.T) {
	judgeAll(t, func(h []Txn) error { return Serializable("lists", h) }, map[string][]Txn{
		"in turn":               {txn(ok(1), push(0, "a ", 1), read(0, "a ")), txn(ok(2), push(0, "b ", 2)), readAll(ok(3), "a b ")},
		"at once":               {txn(ok(1), push(0, "b ", 2)), txn(ok(1), push(0, "a ", 1)), readAll(ok(3), "a b ")},
		"unknown, applied late": {txn(unknown(1), read(1, ""), push(0, "a ", 0)), txn(ok(2), push(1, "b ", 1), read(0, "")), readAll(ok(3), "a ", "b ")},
		"unknown, not applied":  {txn(unknown(1), push(0, "a ", 0)), txn(ok(2), push(0, "aa ", 1)), readAll(ok(3), "aa ")},
	}, map[string][]Txn{
		"lost append":        {txn(ok(1), push(0, "a ", 1)), readAll(ok(2))},
		"stale read":         {txn(ok(1), push(0, "a ", 1)), txn(ok(2), read(0, "")), readAll(ok(3), "a ")},
		"write skew":         {txn(ok(1), read(0, ""), push(1, "a ", 1)), txn(ok(1), read(1, ""), push(0, "b ", 1))},
		"half a transaction": {txn(unknown(1), push(0, "a ", 0), push(1, "b ", 0)), readAll(ok(2), "a ")},
		"wrong length":       {txn(ok(1), push(0, "a ", 2))},
		"refused, applied":   {txn(refused(1), push(0, "a ", 0)), readAll(ok(2), "a ")},
		"unknown, undone":    {txn(unknown(1), push(0, "a ", 0)), txn(ok(2), read(0, "a ")), readAll(ok(3))},
	})
}

func transfer(a Attempt, from, to, newFrom, newTo string) Txn {
	return txn(a, Step{Kind: Watched, Value: from}, Step{Kind: Watched, Key: 1, Value: to},
		Step{Kind: Write, Value: newFrom}, Step{Kind: Write, Key: 1, Value: newTo})
}

func TestTransfersMustBeStrictlySerializable(t *testing.T) {
	first := transfer(ok(1), "", "", "90", "110")
	judgeAll(t, func(h []Txn) error { return Serializable("bank", h) }, map[string][]Txn{
		"in turn":          {first, transfer(ok(2), "90", "110", "95", "105"), readAll(ok(3), "95", "105")},
		"unknown, aborted": {first, transfer(unknown(2), "", "", "99", "101"), readAll(ok(3), "90", "110")},
	}, map[string][]Txn{
		"lost update":            {first, transfer(ok(1), "", "", "99", "101")},
		"unknown ignores watch":  {first, transfer(unknown(2), "", "", "99", "101"), readAll(ok(3), "99", "101")},
		"lost with a true total": {first, readAll(ok(2))},
	})
}

func TestAccountsMustKeepTheirTotal(t *testing.T) {
	judgeAll(t, ConstantTotal,
		map[string][]Txn{"whole": {readAll(ok(1)), readAll(ok(2), "-5", "205"), readAll(unknown(3), "1")}},
		map[string][]Txn{"half a transfer": {readAll(ok(1), "90")}})
}

func grant(a Attempt, token string, ttl time.Duration) LockOp {
	return LockOp{Attempt: a, Kind: Acquire, Token: token, OK: true, TTL: ttl * time.Second, Deadline: a.Call + ttl*time.Second}
}

func ask(a Attempt, token string) LockOp     { return LockOp{Attempt: a, Kind: Acquire, Token: token} }
func inspect(a Attempt, token string) LockOp { return LockOp{Attempt: a, Kind: Inspect, Token: token} }

func release(a Attempt, token string, ok bool) LockOp {
	return LockOp{Attempt: a, Kind: Release, Token: token, OK: ok}
}

func TestLocksMustLastUntilTheirDeadlines(t *testing.T) {
	held, farOff := grant(ok(1), "a", 4), grant(ok(1), "a", 4)
	farOff.Deadline += time.Hour
	judgeAll(t, Locks, map[string][]LockOp{
		"expires":          {held, ask(ok(2), "b"), inspect(ok(3), "a"), grant(ok(5), "c", 1), release(ok(6), "a", false)},
		"expires late":     {held, inspect(ok(9), "a"), release(ok(10), "a", false), inspect(ok(11), "")},
		"released":         {held, release(ok(2), "a", true), grant(ok(3), "b", 1)},
		"perhaps released": {held, release(unknown(2), "a", false), grant(ok(3), "b", 1)},
		"perhaps acquired": {ask(unknown(1), "a"), ask(ok(2), "b"), inspect(ok(3), "a"), inspect(ok(4), "")},
	}, map[string][]LockOp{
		"granted while held":        {held, grant(ok(2), "b", 1)},
		"expires early":             {held, inspect(ok(4), "")},
		"not released, as if lost":  {held, release(ok(2), "a", false)},
		"comes back":                {held, inspect(ok(6), ""), inspect(ok(7), "a")},
		"busy with no owner":        {ask(ok(1), "a")},
		"released by another":       {held, release(ok(2), "b", true)},
		"refused, acquired":         {ask(refused(1), "a"), inspect(ok(2), "a")},
		"unknown takes a held lock": {held, ask(unknown(2), "b"), inspect(ok(3), "b")},
		"deadline by a clock ahead": {farOff},
		"unknown excuses no expiry": {held, ask(unknown(2), "b"), inspect(ok(3), "")},
		"refused, released":         {held, release(refused(2), "a", false), inspect(ok(3), "")},
	})
}

func jobs(a Attempt, kind QueueKind, names string) QueueOp {
	return QueueOp{Attempt: a, Kind: kind, Jobs: strings.Fields(names)}
}

func TestQueuesMustNeitherLoseNorInventJobs(t *testing.T) {
	put, empty := jobs(ok(1), Put, "a b"), jobs(ok(9), Audit, "")
	notFound := jobs(ok(3), Finish, "a")
	notFound.Missing = true
	judgeAll(t, Queues, map[string][]QueueOp{
		"popped or kept":   {put, jobs(ok(2), Pop, "a"), jobs(ok(9), Audit, "b")},
		"claimed":          {put, jobs(ok(2), Claim, "a b"), jobs(ok(3), Finish, "a"), jobs(ok(9), Audit, "b")},
		"perhaps finished": {put, jobs(ok(2), Claim, "a b"), jobs(unknown(3), Finish, "a b"), jobs(ok(9), Audit, "b")},
		"perhaps popped":   {put, jobs(unknown(2), Pop, ""), jobs(ok(9), Audit, "b")},
		"perhaps put":      {jobs(unknown(1), Put, "a b"), jobs(ok(9), Audit, "a")},
	}, map[string][]QueueOp{
		"lost":                  {put, jobs(ok(9), Audit, "a")},
		"more lost than popped": {put, jobs(unknown(2), Pop, ""), empty},
		"taken by refused pops": {put, jobs(refused(2), Pop, ""), jobs(ok(9), Audit, "b")},
		"lost once claimed":     {jobs(unknown(1), Put, "a"), jobs(ok(2), Claim, "a"), empty},
		"lost before finished":  {put, jobs(ok(2), Claim, "a"), notFound, jobs(ok(9), Audit, "b")},
		"invented":              {jobs(ok(2), Pop, "a"), empty},
		"refused, put":          {jobs(refused(1), Put, "a"), jobs(ok(9), Audit, "a")},
		"delivered twice":       {put, jobs(ok(2), Claim, "a"), jobs(ok(3), Claim, "a"), jobs(ok(9), Audit, "a b")},
		"kept twice":            {put, jobs(ok(9), Audit, "a a b")},
		"comes back":            {put, jobs(ok(2), Pop, "a"), jobs(ok(9), Audit, "a b")},
	})
}

func TestCopiesMustHaveOneDigest(t *testing.T) {
	judgeAll(t, func(shards []api.ShardCheck) error { return Digests(api.Check{Shards: shards}) },
		map[string][]api.ShardCheck{"same": {{Digests: map[string]string{"a": "1", "b": "1"}}, {Digests: map[string]string{"a": "2"}}}},
		map[string][]api.ShardCheck{"different": {{Digests: map[string]string{"a": "1", "b": "2"}}}})
}

func TestAllRunsEveryChecker(t *testing.T) {
	assert.Empty(t, All(&History{}))
	verdicts := All(&History{
		Registers: linear.History{{Kind: linear.Get, Key: "k", Seq: 1, Reply: "$1"}},
		Lists:     []Txn{readAll(ok(1), "a ")},
		Bank:      []Txn{readAll(ok(1), "90")},
		Locks:     []LockOp{ask(ok(1), "a")},
		Queues:    []QueueOp{jobs(ok(1), Pop, "a")},
		Surprises: []string{"-ERR oops"},
	})
	assert.Len(t, verdicts, 7)
	for _, err := range verdicts {
		assert.ErrorIs(t, err, ErrViolation)
	}
}

func TestRunningOutOfTimeIsNeitherAPassNorAViolation(t *testing.T) {
	err := judge("registers", &linear.Failure{Err: linear.ErrUndecided})
	assert.ErrorIs(t, err, linear.ErrUndecided)
	assert.NotErrorIs(t, err, ErrViolation)
}

func TestWorkloadThatGotNothingDoneHasNotPassed(t *testing.T) {
	h := &History{
		Registers: linear.History{{Kind: linear.Set, Fate: harness.Answered}},
		Lists:     []Txn{txn(ok(1), push(0, "a ", 1))},
		Bank:      []Txn{transfer(ok(1), "", "", "90", "110")},
		Locks:     []LockOp{grant(ok(1), "a", 1)},
		Queues:    []QueueOp{jobs(ok(1), Put, "a"), jobs(ok(2), Pop, "a")},
		Grants:    []Grant{holder(1, 5, 0)},
		Limits:    []LimitOp{{Attempt: ok(1), Allowed: true}},
		Jobs:      JobHistory{Done: []JobRun{{"a", 1}}},
	}
	assert.NoError(t, Progress(h))

	err := Progress(&History{
		Registers: linear.History{{Kind: linear.Set, Fate: harness.Unknown}, {Kind: linear.Get, Fate: harness.Answered}},
		Lists:     []Txn{txn(refused(1), push(0, "a ", 0)), readAll(ok(2))},
		Bank:      []Txn{readAll(ok(1))},
		Locks:     []LockOp{ask(unknown(1), "a"), inspect(ok(2), "")},
		Queues:    []QueueOp{jobs(ok(1), Put, "a"), jobs(ok(2), Pop, "")},
	})
	assert.ErrorContains(t, err, "[bank fencing jobs limits lists locks queues registers]")
	assert.NotErrorIs(t, err, ErrViolation)
}
