package workload

import (
	"math"
	"strconv"
	"time"
)

// Redis runs on the real clock, so a deadline that it is given must be far off or long past.
// Far TTLs come from so wide a range that two of them practically never compete in GT or LT.
const (
	minFarTTLMs      = 10_000_000_000    // About four months.
	maxFarTTLMs      = 1_000_000_000_000 // About 32 years.
	maxPastMs        = 1_500_000_000_000 // In 2017.
	minFarDeadlineMs = 7_000_000_000_000 // In 2191.
	maxNearTTLMs     = 3000
)

// TTL returns a time to live, in time.Second or time.Millisecond. It is mostly far, or short
// when the stream has a clock, and sometimes invalid. The command's rule needs RacyTTL.
func (g *Gen) TTL(unit time.Duration) string {
	switch {
	case g.Chance(8):
		return g.OneOf("0", "-1", "-100", g.EdgeInt())
	case g.nowMs != nil && g.Chance(70):
		return g.timeBetween(unit.Milliseconds(), maxNearTTLMs, unit)
	}
	return g.timeBetween(minFarTTLMs, maxFarTTLMs, unit)
}

// Deadline is like TTL for a Unix time. The command's rule needs RacyDeadline.
func (g *Gen) Deadline(unit time.Duration) string {
	switch {
	case g.Chance(10):
		return g.OneOf("0", "1", g.timeBetween(1000, maxPastMs, unit), g.EdgeInt())
	case g.nowMs != nil && g.Chance(70):
		return g.timeBetween(g.nowMs(), g.nowMs()+maxNearTTLMs, unit)
	}
	return g.timeBetween(minFarDeadlineMs, minFarDeadlineMs+3000, unit)
}

func (g *Gen) timeBetween(lowMs, highMs int64, unit time.Duration) string {
	return strconv.FormatInt((lowMs+g.Rand.Int64N(highMs-lowMs+1))/unit.Milliseconds(), 10)
}

// RacyTTL reports whether argument i is a time to live whose effect could depend on the clock.
func (c Command) RacyTTL(i int, unit time.Duration) bool {
	ms := unit.Milliseconds()
	const alwaysOverflowsMs = math.MaxInt64 - maxPastMs
	return c.Between(i, 1, alwaysOverflowsMs/ms) && !c.Between(i, minFarTTLMs/ms, maxFarTTLMs/ms)
}

// RacyDeadline reports whether argument i is a Unix time that is neither far off nor long past.
func (c Command) RacyDeadline(i int, unit time.Duration) bool {
	ms := unit.Milliseconds()
	return c.Between(i, maxPastMs/ms+1, minFarDeadlineMs/ms-1)
}

// racyTTL is the rule for a command whose second argument is a time to live.
func racyTTL(unit time.Duration) func(Command) Rule {
	return func(c Command) Rule { return Rule{Racy: c.RacyTTL(2, unit)} }
}

// racyDeadline is the rule for a command whose second argument is a Unix time.
func racyDeadline(unit time.Duration) func(Command) Rule {
	return func(c Command) Rule { return Rule{Racy: c.RacyDeadline(2, unit)} }
}
