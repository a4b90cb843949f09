package node

import (
	"context"
	"math"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"strconv"
	"strings"
	"time"

	"github.com/pbnjay/memory"

	"github.com/flotilla-kv/flotilla/cluster"
	"github.com/flotilla-kv/flotilla/node/settings"
)

const (
	// The heap may grow past its live data by minHeadroomBytes or by headroomPercent, whichever
	// is more. Go's default of doubling suits data that is costly to scan. Ours is packed.
	minHeadroomBytes = 24 << 20
	headroomPercent  = 12
	// However near the limit is, the heap may grow by this much, or the collector would never rest.
	leastHeadroomBytes   = 8 << 20
	leastHeadroomPercent = 5
	// Under a limit below minBoundBytes the process is not bounded, as it would not fit.
	minBoundBytes = 64 << 20
	paceInterval  = 100 * time.Millisecond
)

// DefaultMaxMemory returns two thirds of the memory of the machine, or of the container if that is less.
// The process may take 1.3 times its limit.
func DefaultMaxMemory() int64 {
	total := int64(memory.TotalMemory())
	for _, path := range []string{"/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"} {
		text, _ := os.ReadFile(path)
		if limit, err := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64); err == nil {
			total = min(total, limit)
		}
	}
	return total / 3 * 2
}

// paceCollector keeps the garbage collector's headroom as above, and the runtime within its part
// of maxmemory. GOGC overrides the first, and GOMEMLIMIT the second.
func paceCollector(ctx context.Context, current *settings.Current) {
	samples := []metrics.Sample{
		{Name: "/gc/heap/live:bytes"}, {Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/objects:bytes"},
		{Name: "/memory/classes/heap/free:bytes"}, {Name: "/memory/classes/heap/released:bytes"},
	}
	read := func(i int) int64 { return int64(samples[i].Value.Uint64()) }
	setsPercent, setsLimit := os.Getenv("GOGC") == "", os.Getenv("GOMEMLIMIT") == ""
	for ticks, lastPercent, lastLimit := time.Tick(paceInterval), 0, int64(0); ; {
		metrics.Read(samples)
		live, overhead := max(read(0), minHeadroomBytes/4), read(1)-read(2)-read(3)-read(4)
		if percent := max(int(100*minHeadroomBytes/live), headroomPercent); setsPercent && percent != lastPercent {
			debug.SetGCPercent(percent)
			lastPercent = percent
		}
		if limit := runtimeLimit(current.Load().MaxMemory, live+overhead); setsLimit && limit != lastLimit {
			debug.SetMemoryLimit(limit)
			lastLimit = limit
		}
		select {
		case <-ticks:
		case <-ctx.Done():
			return
		}
	}
}

// runtimeLimit returns the Go runtime's limit, given the bytes that no collection can free.
func runtimeLimit(maxMemory, needed int64) int64 {
	if maxMemory < minBoundBytes {
		return math.MaxInt64
	}
	return max(cluster.RuntimeBytes(maxMemory), needed+max(leastHeadroomBytes, needed/100*leastHeadroomPercent))
}
