//go:build !linux

package socket

import "syscall"

// tryRead reads what has arrived into b, which is not empty. The error may be EAGAIN.
func tryRead(fd uintptr, b []byte) (int, error) { return syscall.Read(int(fd), b) }

// TryWrite writes as much of b, which is not empty, as there is room for. The error may be EAGAIN.
func TryWrite(fd uintptr, b []byte) (int, error) { return syscall.Write(int(fd), b) }
