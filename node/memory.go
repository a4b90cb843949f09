package node

import (
	"context"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"strconv"
	"strings"
	"time"

	"github.com/pbnjay/memory"
)

const (
	// The heap may grow past its live data by minHeadroomBytes or by headroomPercent, whichever
	// is more. Go's default of doubling suits data that is costly to scan. Ours is packed.
	minHeadroomBytes = 24 << 20
	headroomPercent  = 12
	paceInterval     = 100 * time.Millisecond
)

// DefaultMaxMemory returns half the memory of the machine, or of the container if that is less.
// The rest is for the collector, for buffers, and for pages copied during a snapshot.
func DefaultMaxMemory() int64 {
	total := int64(memory.TotalMemory())
	for _, path := range []string{"/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"} {
		text, _ := os.ReadFile(path)
		if limit, err := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64); err == nil {
			total = min(total, limit)
		}
	}
	return total / 2
}

// paceCollector keeps the garbage collector's headroom as above, unless GOGC says otherwise.
func paceCollector(ctx context.Context) {
	if os.Getenv("GOGC") != "" {
		return
	}
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	for ticks, current := time.Tick(paceInterval), 0; ; {
		metrics.Read(samples)
		live := max(samples[0].Value.Uint64(), minHeadroomBytes/4)
		if percent := max(int(100*minHeadroomBytes/live), headroomPercent); percent != current {
			debug.SetGCPercent(percent)
			current = percent
		}
		select {
		case <-ticks:
		case <-ctx.Done():
			return
		}
	}
}
