package persistence

import (
	"errors"
	"path/filepath"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/flotilla-kv/flotilla/failpoint"
)

const (
	// roomRetry is how often a write that found the disk full is tried again.
	roomRetry = 100 * time.Millisecond
	// spareBytes is the size of the file that is deleted when a vote finds no room.
	spareBytes       = 1 << 20
	reservedSegments = 2
	// slackBytes is for the writes that are accepted before every node knows of a shortage.
	slackBytes = 16 << 20
)

// lacksRoom reports whether a write failed for want of room, and may be tried again.
func lacksRoom(err error) bool {
	return (errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)) && !errors.Is(err, errSyncFailed)
}

// whenRoom repeats a write for as long as the disk is full. To the replica that is a disk
// that has stalled, and it goes on where it was once there is room.
func (f *Folder) whenRoom(write func() error) error {
	for tries := 0; ; tries++ {
		err := write()
		if !lacksRoom(err) || f.offline {
			return err
		}
		if tries == 1 && f.Waiting != nil {
			f.Waiting(err)
		}
		time.Sleep(roomRetry)
	}
}

// CheckRoom measures the disk's free space, for ShortOfRoom and Log.Full. The reserve that it
// wants is room for a snapshot of a given size, and for the log to go on while that is written.
// It is for one goroutine.
func (s *Store) CheckRoom(nextSnapshot int64) (free, reserve int64, err error) {
	var stat unix.Statfs_t
	if err := unix.Statfs(s.folder.path, &stat); err != nil {
		return 0, 0, err
	}
	if !failpoint.Full() {
		free = int64(stat.Bavail) * int64(stat.Bsize) //nolint:unconvert // The types differ between systems.
	}
	segment := int64(s.journal.segmentBytes)
	s.noSegment.Store(free < segment+spareBytes)
	reserve = nextSnapshot + reservedSegments*segment + slackBytes
	wanted := reserve
	if s.short.Load() {
		wanted += spareBytes // So that it does not come and go with each small file.
	}
	// A snapshot that is being written takes room that was reserved for it.
	s.short.Store(free+s.drafted.Load() < wanted)
	if spare := filepath.Join(s.folder.path, reserveName); !s.noSegment.Load() && !exists(spare) {
		if f, err := createAllocated(spare, spareBytes); err == nil {
			_ = f.Close() // It is only there to be deleted.
		}
	}
	return free, reserve, nil
}

// ShortOfRoom reports whether the disk had less than the reserve at the last CheckRoom.
func (l *Log) ShortOfRoom() bool { return l.store.ShortOfRoom() }

// ShortOfRoom reports whether the disk had less than the reserve at the last CheckRoom.
func (s *Store) ShortOfRoom() bool { return s.short.Load() }

// Full reports whether the journal is near the end of the last segment that it has room for.
func (l *Log) Full() bool {
	j := &l.store.journal
	return l.store.noSegment.Load() && j.tailBytes.Load() > int64(j.segmentBytes)*3/4
}
