package signal

import "time"

// A job rests once it has worked for minStint, and for no longer than maxRest.
const (
	minStint = 2 * time.Millisecond
	maxRest  = 20 * time.Millisecond
)

// Courtesy returns a function for a long job to call between its pieces. While count keeps
// changing, which means that clients are at work, the job then rests for as long as it has run.
// That leaves them half of the processor and the disk. On an idle node it never rests.
func Courtesy[T comparable](count func() T) (giveWay func()) {
	seen, since := count(), time.Now()
	return func() {
		worked := time.Since(since)
		if worked < minStint {
			return
		}
		if now := count(); now != seen {
			seen = now
			time.Sleep(min(worked, maxRest))
		}
		since = time.Now()
	}
}
