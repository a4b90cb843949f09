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
