package shard

import (
	"sync/atomic"
	"time"
)

const (
	// While log time is ahead of a majority's clocks by more than aheadTolerance, it loses one
	// part in slowdown.
	aheadTolerance = 5 * time.Millisecond
	slowdown       = 64
	// A new leader waits up to doubtPatience for another clock, if one is doubtTolerance ahead.
	doubtTolerance = 250 * time.Millisecond
	doubtPatience  = time.Second
)

// A clock gives a leader the time for its entries. That time never goes back. It advances
// with the monotonic clock, and jumps only to a time that a majority's wall clocks have
// reached. Otherwise one wrong clock could expire every key, and then stop time for years.
type clock struct{ setting atomic.Pointer[clockSetting] }

type clockSetting struct {
	nanos int64     // Log time, in Unix nanoseconds,
	at    time.Time // at this monotonic time.
	slow  bool
}

func (s *clockSetting) read(now time.Time) int64 {
	elapsed := int64(now.Sub(s.at))
	if s.slow {
		elapsed -= elapsed / slowdown
	}
	return s.nanos + elapsed
}

// now returns the time in Unix milliseconds.
func (c *clock) now() int64 { return c.setting.Load().read(time.Now()) / int64(time.Millisecond) }

// reset sets the clock to the time of the log's last entry.
func (c *clock) reset(logMillis int64, now time.Time) {
	c.setting.Store(&clockSetting{nanos: logMillis * int64(time.Millisecond), at: now})
}

// resume starts a term from a clock that was reset at the log's last entry, and the voters' wall
// clocks in ascending order. The time since that entry counts, as far as any wall clock bears it
// out. Otherwise one slow clock in the new majority would leave log time behind, and the jump
// that made up for it later would cut TTLs short.
func (c *clock) resume(lastEntry *clock, clocks []int64, now time.Time) {
	last := lastEntry.setting.Load()
	c.setting.Store(&clockSetting{nanos: max(last.nanos, min(last.read(now), clocks[len(clocks)-1])), at: now})
}

// inDoubt reports whether one more clock could make log time jump, and so cut short the TTLs that
// were set before it. Of a bare majority that disagrees, nobody can tell which clock is wrong.
func (c *clock) inDoubt(clocks []int64, majority int, now time.Time) bool {
	return len(clocks) == majority && clocks[len(clocks)-1] > c.setting.Load().read(now)+int64(doubtTolerance)
}

// steer takes the voters' wall clocks, in ascending order, of which there are at least majority.
func (c *clock) steer(clocks []int64, majority int, now time.Time) {
	nanos := c.setting.Load().read(now)
	reached, notPassed := clocks[len(clocks)-majority], clocks[majority-1]
	c.setting.Store(&clockSetting{nanos: max(nanos, reached), at: now, slow: nanos > notPassed+int64(aheadTolerance)})
}
