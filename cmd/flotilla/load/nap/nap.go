// Package nap sleeps for fractions of a millisecond. In a process with nothing else to do,
// time.Sleep wakes up to a millisecond late, which is longer than most commands take.
package nap

import "time"

// Until returns at t, or as soon after it as the system allows.
func Until(t time.Time) {
	if d := time.Until(t); d > 0 && !precisely(d) {
		time.Sleep(time.Until(t))
	}
}
