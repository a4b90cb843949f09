//go:build !failpoints

package group

import "time"

// wallClock returns this node's time in Unix nanoseconds.
func wallClock() int64 { return time.Now().UnixNano() }
