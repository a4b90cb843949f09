//go:build failpoints

package group

import (
	"os"
	"time"
)

var skewFile = os.Getenv("FLOTILLA_CLOCK_SKEW")

// wallClock is wrong by the duration, such as -1h, in the file that FLOTILLA_CLOCK_SKEW names.
func wallClock() int64 {
	text, _ := os.ReadFile(skewFile) // Without the file, the clock is right.
	skew, _ := time.ParseDuration(string(text))
	return time.Now().Add(skew).UnixNano()
}
