package persistence

import (
	"errors"
	"syscall"
	"time"
)

// roomRetry is how often a write that found the disk full is tried again.
const roomRetry = 100 * time.Millisecond

// lacksRoom reports whether a write failed for want of room, and may be tried again.
func lacksRoom(err error) bool {
	return (errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)) && !errors.Is(err, errSyncFailed)
}

// whenRoom repeats a write for as long as the disk is full. To the replica that is a disk
// that has stalled, and it goes on where it was once there is room.
func (f *Folder) whenRoom(write func() error) error {
	for tries := 0; ; tries++ {
		err := write()
		if !lacksRoom(err) {
			return err
		}
		if tries == 1 && f.Waiting != nil {
			f.Waiting(err)
		}
		time.Sleep(roomRetry)
	}
}
