package check

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func holder(second time.Duration, token int64, heldUntil time.Duration) Grant {
	return Grant{Attempt: ok(second), Token: token, HeldUntil: heldUntil * time.Second}
}

func TestTokensMustGrowAndHoldersTakeTurns(t *testing.T) {
	elsewhere := holder(2, 5, 3)
	elsewhere.Key = "other"
	judgeAll(t, func(h []Grant) error { return Fencing(h, nil) }, map[string][]Grant{
		"in turn":          {holder(1, 5, 2), holder(2, 9, 0), holder(3, 10, 4)},
		"asked at once":    {holder(1, 9, 0), holder(1, 5, 0)},
		"in separate keys": {holder(1, 5, 9), elsewhere},
	}, map[string][]Grant{
		"a token twice":  {holder(1, 5, 0), holder(1, 5, 0)},
		"a lesser token": {holder(1, 9, 0), holder(2, 5, 0)},
		"two holders":    {holder(1, 5, 4), holder(2, 9, 3)},
	})
}

func TestResourceMustNotAcceptASupersededHolder(t *testing.T) {
	first, second := holder(1, 5, 0), holder(2, 9, 0)
	judgeAll(t, func(h []FencedWrite) error { return Fencing(nil, h) }, map[string][]FencedWrite{
		"fenced off": {{first, true}, {second, true}, {first, false}, {second, true}},
	}, map[string][]FencedWrite{
		"accepted": {{first, true}, {second, true}, {first, true}},
	})
}

func TestLimiterMustAllowNeitherTooManyNorTooFew(t *testing.T) {
	window := func(a Attempt, allowed bool) LimitOp {
		return LimitOp{Attempt: a, Count: 2, Period: time.Minute, Allowed: allowed}
	}
	smooth := func(a Attempt) LimitOp {
		return LimitOp{Attempt: a, Smooth: true, Count: 2, Period: time.Minute, Allowed: true}
	}
	judgeAll(t, Limits, map[string][]LimitOp{
		"two windows":      {window(ok(1), true), window(ok(2), true), window(ok(3), false), window(ok(61), true), window(ok(62), true)},
		"unknown, charged": {window(unknown(1), false), window(ok(2), true), window(ok(3), false)},
		"unknown, not":     {window(unknown(1), false), window(ok(2), true), window(ok(3), true)},
		"regained":         {smooth(ok(1)), smooth(ok(2)), smooth(ok(31))},
	}, map[string][]LimitOp{
		"one too many":      {window(ok(1), true), window(ok(2), true), window(ok(40), true)},
		"regained too fast": {smooth(ok(1)), smooth(ok(2)), smooth(ok(31)), smooth(ok(40))},
		"charged twice":     {window(ok(1), true), window(ok(2), false)},
		"refused, charged":  {window(refused(1), false), window(ok(2), true), window(ok(3), false)},
	})
}

func TestEveryJobThatWasTakenMustBeDone(t *testing.T) {
	history := func(a Attempt, done ...JobRun) JobHistory {
		return JobHistory{Enqueued: []Attempt{a}, Done: done, Drained: true}
	}
	for name, h := range map[string]JobHistory{
		"done again":    history(ok(1), JobRun{"k", 1}, JobRun{"k", 2}),
		"unknown, done": history(unknown(1), JobRun{"k", 1}),
		"unknown, not":  history(unknown(1)),
		"still waiting": {Enqueued: []Attempt{ok(1)}},
	} {
		assert.NoError(t, Jobs(h), name)
	}
	for name, h := range map[string]JobHistory{
		"lost":          history(ok(1)),
		"added twice":   history(ok(1), JobRun{"k", 1}, JobRun{"k", 1}),
		"refused, done": history(refused(1), JobRun{"k", 1}),
		"invented":      history(unknown(1), JobRun{"other", 1}),
	} {
		assert.ErrorIs(t, Jobs(h), ErrViolation, name)
	}
}
