package web

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"
)

// latencyBounds are the upper ends of the buckets for commits and syncs, in seconds.
var latencyBounds = [...]float64{.0001, .00025, .0005, .001, .002, .004, .008, .016, .032, .064, .125, .25, .5, 1, 2.5, 10}

// Timings are histograms of the time that the cluster's work takes.
type Timings struct{ commit, sync, snapshot prometheus.Histogram }

func newTimings() *Timings {
	histogram := func(name, help string, bounds []float64) prometheus.Histogram {
		return prometheus.NewHistogram(prometheus.HistogramOpts{Namespace: namespace, Name: name, Help: help, Buckets: bounds})
	}
	return &Timings{
		commit:   histogram("commit_duration_seconds", "Time from proposing an entry of a shard to having applied it.", latencyBounds[:]),
		sync:     histogram("fsync_duration_seconds", "Time to append to the log and sync it.", latencyBounds[:]),
		snapshot: histogram("snapshot_duration_seconds", "Time to write a snapshot.", prometheus.ExponentialBuckets(0.01, 4, 8)),
	}
}

// Committed takes the time of an entry.
func (t *Timings) Committed(took time.Duration) { t.commit.Observe(took.Seconds()) }

// Note takes the time of an event, by the name that LATENCY has for it.
func (t *Timings) Note(event string, took time.Duration) {
	switch event {
	case "log-fsync":
		t.sync.Observe(took.Seconds())
	case "snapshot":
		t.snapshot.Observe(took.Seconds())
	}
}

// latencies returns how many commits each bucket has, leaving out those of the buckets before it.
func (t *Timings) latencies() (counts [len(latencyBounds)]uint64) {
	var metric dto.Metric
	_ = t.commit.Write(&metric) // A histogram's never fails.
	var below uint64
	for i, bucket := range metric.GetHistogram().GetBucket() {
		counts[i], below = bucket.GetCumulativeCount()-below, bucket.GetCumulativeCount()
	}
	return counts
}
