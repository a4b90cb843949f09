package shard

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

const wrongByYears = 10 * 365 * 24 * time.Hour

// A clockBench steers a clock by wall clocks that differ from the true time by set amounts.
type clockBench struct {
	clock
	truth time.Time
}

func newClockBench(lead time.Duration) *clockBench {
	b := &clockBench{truth: time.Unix(1_800_000_000, 0)}
	b.reset(b.truth.Add(lead).UnixMilli(), b.truth)
	return b
}

// pass steers the clock of a group of three, and then lets time go by.
func (b *clockBench) pass(d time.Duration, offsets ...time.Duration) {
	var clocks []int64
	for _, offset := range offsets {
		clocks = append(clocks, b.truth.Add(offset).UnixNano())
	}
	slices.Sort(clocks)
	b.steer(clocks, 2, b.truth)
	b.truth = b.truth.Add(d)
}

func (b *clockBench) nanos() int64 { return b.setting.Load().read(b.truth) }

func (b *clockBench) lead() time.Duration { return time.Duration(b.nanos() - b.truth.UnixNano()) }

func TestOneWrongClockNeitherJumpsNorStopsLogTime(t *testing.T) {
	for _, offsets := range [][]time.Duration{{0, 0, wrongByYears}, {0, 0, -wrongByYears}, {0, wrongByYears}, {0, -wrongByYears}} {
		b := newClockBench(0)
		for range 10 {
			b.pass(time.Second, offsets...)
			require.Zero(t, b.lead(), "clocks off by %v", offsets)
		}
	}
}

func TestLogTimeJumpsToWhatAMajorityHasReached(t *testing.T) {
	b := newClockBench(-time.Hour)
	b.pass(0, -time.Minute, 0, time.Minute)
	require.Zero(t, b.lead())
}

func TestNewTermCountsIdleTimeAsFarAsAWallClockBearsItOut(t *testing.T) {
	for latest, lead := range map[time.Duration]time.Duration{0: 0, wrongByYears: 0, -time.Minute: -time.Minute, -wrongByYears: -time.Hour} {
		b, lastEntry := newClockBench(0), newClockBench(0)
		b.truth = b.truth.Add(time.Hour)
		b.resume(&lastEntry.clock, []int64{0, b.truth.Add(latest).UnixNano()}, b.truth)
		require.Equal(t, lead, b.lead(), "the latest clock is off by %v", latest)
	}
}

func TestLogTimeSlowsWhileItIsAhead(t *testing.T) {
	b := newClockBench(time.Second)
	b.pass(time.Second, 0, 0, 0)
	require.Equal(t, time.Second-time.Second/slowdown, b.lead())
	for range 2 * slowdown {
		b.pass(time.Second, 0, 0, 0)
	}
	require.Zero(t, b.lead())
}

func TestLogTimeAlwaysAdvances(t *testing.T) {
	b, rng := newClockBench(0), rand.New(rand.NewPCG(1, 0))
	offset := func() time.Duration { return time.Duration(rng.Int64N(int64(2*time.Hour))) - time.Hour }
	for range 1000 {
		before := b.nanos()
		b.pass(time.Millisecond, offset(), offset(), offset())
		require.GreaterOrEqual(t, time.Duration(b.nanos()-before), time.Millisecond-time.Millisecond/slowdown)
	}
}

func TestABareMajorityThatDisagreesLeavesTimeInDoubt(t *testing.T) {
	now := time.Now()
	right, slow := now.UnixNano(), now.Add(-5*time.Second).UnixNano()
	inDoubt := func(clocks ...int64) bool {
		var c clock
		c.reset(now.Add(-time.Minute).UnixMilli(), now)
		c.steer(clocks, 2, now)
		return c.inDoubt(clocks, 2, now)
	}
	require.True(t, inDoubt(slow, right))
	require.False(t, inDoubt(right, right+int64(time.Millisecond)))
	require.False(t, inDoubt(slow, right, right))
}
