package socket

import (
	"syscall"
	"unsafe"
)

// tryRead reads what has arrived into b, which is not empty. The error may be EAGAIN.
func tryRead(fd uintptr, b []byte) (int, error) { return try(syscall.SYS_READ, fd, b) }

// TryWrite writes as much of b, which is not empty, as there is room for. The error may be EAGAIN.
func TryWrite(fd uintptr, b []byte) (int, error) { return try(syscall.SYS_WRITE, fd, b) }

func try(call, fd uintptr, b []byte) (int, error) {
	for {
		n, _, errno := syscall.RawSyscall(call, fd, uintptr(unsafe.Pointer(&b[0])), uintptr(len(b)))
		if errno == 0 {
			return int(n), nil
		} else if errno != syscall.EINTR {
			return 0, errno
		}
	}
}
