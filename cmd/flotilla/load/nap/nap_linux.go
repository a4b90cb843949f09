package nap

import (
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// A timer is a timerfd. The runtime polls it like a socket, so a sleeper holds no thread.
type timer struct {
	fd    int
	file  *os.File // It closes fd once the pool has dropped the timer.
	count [8]byte
}

var timers sync.Pool

// precisely sleeps for d, which must be positive, and reports whether it could.
func precisely(d time.Duration) bool {
	t, _ := timers.Get().(*timer)
	if t == nil {
		fd, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
		if err != nil {
			return false
		}
		t = &timer{fd: fd, file: os.NewFile(uintptr(fd), "timer")}
	}
	defer timers.Put(t)
	err := unix.TimerfdSettime(t.fd, 0, &unix.ItimerSpec{Value: unix.NsecToTimespec(d.Nanoseconds())}, nil)
	if err == nil {
		_, err = t.file.Read(t.count[:])
	}
	return err == nil
}
