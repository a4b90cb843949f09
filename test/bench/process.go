package main

import (
	"bytes"
	"fmt"
	"os"
	"runtime"
	"time"

	"github.com/flotilla-kv/flotilla/test/harness"
)

// tick is the unit of CPU time in /proc.
const tick = 10 * time.Millisecond

// Servers are idle when together they use at most idleTicks in idleWindow.
const (
	idleWindow = 100 * time.Millisecond
	idleTicks  = 2
)

// awaitIdle waits out snapshots, collections and the like. It can see them only on Linux.
func awaitIdle(pids []int) error {
	if runtime.GOOS != "linux" || len(pids) == 0 {
		return nil
	}
	return harness.Await(func() error {
		before, err := cpuTicks(pids)
		if err != nil {
			return err
		}
		time.Sleep(idleWindow)
		after, err := cpuTicks(pids)
		if err == nil && after-before > idleTicks {
			err = fmt.Errorf("servers with no load used %d0 ms of CPU in %v", after-before, idleWindow)
		}
		return err
	})
}

// cpuPercents returns the share of one core that each process uses over the coming window.
func cpuPercents(pids []int, window time.Duration) ([]float64, error) {
	before, start := make([]int, len(pids)), time.Now()
	for i := range pids {
		var err error
		if before[i], err = cpuTicks(pids[i : i+1]); err != nil {
			return nil, err
		}
	}
	time.Sleep(window)
	percents := make([]float64, len(pids))
	for i := range pids {
		after, err := cpuTicks(pids[i : i+1])
		if err != nil {
			return nil, err
		}
		percents[i] = 100 * float64(after-before[i]) * tick.Seconds() / time.Since(start).Seconds()
	}
	return percents, nil
}

func cpuTicks(pids []int) (total int, err error) {
	for _, pid := range pids {
		stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
		if err != nil {
			return 0, err
		}
		const utime = 11 // Its place among the fields after the program's name. Next comes stime.
		fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:])
		var user, system int
		if _, err := fmt.Sscan(string(fields[utime])+" "+string(fields[utime+1]), &user, &system); err != nil {
			return 0, err
		}
		total += user + system
	}
	return total, nil
}

// A footprint is resident memory in MiB: now, and the most that it has been.
type footprint struct{ now, peak float64 }

// raise lifts f to the footprint of the largest of the processes.
func (f *footprint) raise(pids []int) error {
	for _, pid := range pids {
		status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
		if err != nil {
			return err
		}
		fields := fieldsOf(string(status))
		var nowKiB, peakKiB float64
		if _, err := fmt.Sscanf(fields["VmRSS"]+" "+fields["VmHWM"], "%f kB %f kB", &nowKiB, &peakKiB); err != nil {
			return fmt.Errorf("reading the memory of process %d: %w", pid, err)
		}
		f.now, f.peak = max(f.now, nowKiB/1024), max(f.peak, peakKiB/1024)
	}
	return nil
}
