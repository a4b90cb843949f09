package persistence

import (
	"errors"
	"os"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Go answers a system call that may block by waking its monitor thread, which hands the processor
// to another. At a few thousand appends a second, that costs a fifth of a node's writes. So small
// appends are made without telling the scheduler, and their syncs by the kernel's own threads.

// writeQuietly copies b to the page cache, and reports whether all of it got there. Should the
// kernel make it wait, so does the next garbage collection, and peers see a node that has frozen.
func writeQuietly(f *os.File, b []byte, at int64) bool {
	if len(b) == 0 || unsafe.Sizeof(uintptr(0)) < unsafe.Sizeof(at) { // The offset must fit one register.
		return false
	}
	n, _, errno := syscall.RawSyscall6(unix.SYS_PWRITE64, f.Fd(), uintptr(unsafe.Pointer(&b[0])), uintptr(len(b)), uintptr(at), 0, 0)
	return errno == 0 && int(n) == len(b)
}

// A syncQueue has Linux's asynchronous I/O sync one file at a time, and waits for that as for a
// socket. A nil one calls fdatasync.
type syncQueue struct {
	context uintptr
	signal  *os.File // An eventfd, which each completion raises.
	request *iocb
}

// iocb and ioEvent are the structures of <linux/aio_abi.h>.
type iocb struct {
	_              [2]uint64
	opcode         uint16
	_              int16
	fd             uint32
	_              [4]uint64
	flags, eventFD uint32
}

type ioEvent struct {
	_         [2]uint64
	result, _ int64
}

const (
	iocbCmdFdsync = 3
	iocbFlagResFD = 1
)

// newSyncQueue returns nil where the kernel or a sandbox does not offer one.
func newSyncQueue() *syncQueue {
	fd, err := unix.Eventfd(0, unix.EFD_NONBLOCK|unix.EFD_CLOEXEC)
	if err != nil {
		return nil
	}
	q := &syncQueue{signal: os.NewFile(uintptr(fd), "eventfd"), request: &iocb{opcode: iocbCmdFdsync, flags: iocbFlagResFD, eventFD: uint32(fd)}}
	if _, _, errno := syscall.Syscall(unix.SYS_IO_SETUP, 1, uintptr(unsafe.Pointer(&q.context)), 0); errno != 0 {
		_ = q.signal.Close()
		return nil
	}
	return q
}

func (q *syncQueue) sync(f *os.File) error {
	if q == nil {
		return syncData(f)
	}
	poller, err := q.signal.SyscallConn()
	if err != nil {
		return err
	}
	var submitted bool
	var result syscall.Errno
	// Submitting inside Read means that the poller cannot miss the completion. It reports every
	// raise of the counter, so that need never be read.
	err = poller.Read(func(uintptr) (done bool) {
		if !submitted {
			submitted = q.submit(f)
			return !submitted
		}
		result, done = q.reap()
		return done
	})
	switch {
	case err != nil:
		return err
	case !submitted: // Linux has had this request since 4.18.
		return syncData(f)
	case result != 0:
		return os.NewSyscallError("fdatasync", result)
	}
	return nil
}

func (q *syncQueue) submit(f *os.File) bool {
	q.request.fd = uint32(f.Fd())
	n, _, errno := syscall.RawSyscall(unix.SYS_IO_SUBMIT, q.context, 1, uintptr(unsafe.Pointer(&q.request)))
	return errno == 0 && n == 1
}

// reap returns the result of the request, if it has one yet.
func (q *syncQueue) reap() (result syscall.Errno, done bool) {
	var event ioEvent
	var noWait syscall.Timespec
	n, _, errno := syscall.RawSyscall6(unix.SYS_IO_GETEVENTS, q.context, 0, 1, uintptr(unsafe.Pointer(&event)), uintptr(unsafe.Pointer(&noWait)), 0)
	switch {
	case errno == syscall.EINTR:
		return q.reap()
	case errno != 0:
		return errno, true
	}
	return syscall.Errno(-event.result), n == 1
}

func (q *syncQueue) close() error {
	if q == nil {
		return nil
	}
	var err error
	if _, _, errno := syscall.Syscall(unix.SYS_IO_DESTROY, q.context, 0, 0); errno != 0 {
		err = os.NewSyscallError("io_destroy", errno)
	}
	return errors.Join(err, q.signal.Close())
}
