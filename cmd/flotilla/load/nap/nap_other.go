//go:build !linux

package nap

import "time"

func precisely(time.Duration) bool { return false }
