package persistence

import (
	"errors"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// syncData skips the file's times, which would cost each append a second write.
func syncData(f *os.File) error {
	return os.NewSyscallError("fdatasync", syscall.Fdatasync(int(f.Fd())))
}

// preallocate reserves space, so that appending does not have to change the file's size.
func preallocate(f *os.File, size int64) error {
	err := syscall.Fallocate(int(f.Fd()), 0, 0, size)
	if errors.Is(err, errors.ErrUnsupported) || errors.Is(err, syscall.EINTR) {
		return f.Truncate(size)
	}
	return os.NewSyscallError("fallocate", err)
}

// dropCache makes reads of a synced file come from the disk. After a failed sync, Linux keeps
// pages that never got there, and takes them for clean.
func dropCache(f *os.File) { _ = unix.Fadvise(int(f.Fd()), 0, 0, unix.FADV_DONTNEED) }

// unseenBytes returns the size of a file that has no name and is open nowhere else, or else zero.
// The kernel grants a write lease only to a file's one user.
func unseenBytes(f *os.File) int64 {
	var stat unix.Stat_t
	if unix.Fstat(int(f.Fd()), &stat) != nil || stat.Nlink > 0 {
		return 0
	}
	if _, err := unix.FcntlInt(f.Fd(), unix.F_SETLEASE, unix.F_WRLCK); err != nil {
		return 0
	}
	_, _ = unix.FcntlInt(f.Fd(), unix.F_SETLEASE, unix.F_UNLCK) // Closing gives it up too.
	return stat.Size
}
