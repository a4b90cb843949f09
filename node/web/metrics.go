package web

import (
	"net/http"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/flotilla-kv/flotilla/cluster"
	"github.com/flotilla-kv/flotilla/node/conn"
	"github.com/flotilla-kv/flotilla/node/stats"
)

const (
	namespace  = "flotilla"
	maxScrapes = 8 // At one time.
	// The buckets of a command's times end at powers of four, in nanoseconds, between these.
	firstCommandBound time.Duration = 1 << 12
	lastCommandBound  time.Duration = 1 << 30
)

func (s *Server) metrics(c *cluster.Cluster) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(
		collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
		s.Timings.commit, s.Timings.sync, s.Timings.snapshot, collector{c, s.clients},
	)
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: maxScrapes})
}

// A collector reads the node's own counters at each scrape. It asks no other node, so it answers
// during an outage too.
type collector struct {
	cluster *cluster.Cluster
	clients *conn.Server
}

// Describe sends nothing, as the series come and go with the node's replicas.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(metrics chan<- prometheus.Metric) {
	out := sink(metrics)
	c.commands(out)
	c.connections(out)
	c.data(out)
	c.replication(out)
}

func (c collector) commands(out sink) {
	calls := out.counter("commands_total", "Commands run, including those that gave an error.", "command")
	failed := out.counter("commands_failed_total", "Commands that ran and gave an error.", "command")
	rejected := out.counter("commands_rejected_total", "Commands that were refused or redirected.", "command")
	times := describe("command_duration_seconds", "Time to run a command, without its wait for the log.", "command")
	for _, command := range c.clients.Figures.Commands() {
		name := command.Spec.Name
		calls.set(command.Calls, name)
		failed.set(command.Failed, name)
		rejected.set(command.Rejected, name)
		out <- prometheus.MustNewConstHistogram(times, uint64(command.Times.Count), command.Time.Seconds(), buckets(&command.Times), name)
	}
	totals := c.clients.Figures.Totals()
	out.counter("keyspace_hits_total", "Reads that found their key.").set(totals.Hits)
	out.counter("keyspace_misses_total", "Reads that did not find their key.").set(totals.Misses)
	out.counter("received_bytes_total", "Bytes from clients.").set(totals.ReceivedBytes)
	out.counter("sent_bytes_total", "Bytes to clients.").set(totals.SentBytes)
}

// buckets gives every histogram the same bounds, so that those of several nodes can be added.
func buckets(h *stats.Histogram) map[float64]uint64 {
	below := map[float64]uint64{}
	for bound := firstCommandBound; bound <= lastCommandBound; bound *= 4 {
		below[bound.Seconds()] = 0
		for limit, count := range h.Doublings() {
			if limit <= bound {
				below[bound.Seconds()] = uint64(count)
			}
		}
	}
	return below
}

func (c collector) connections(out sink) {
	open := c.clients.Stats()
	out.gauge("connections", "Open client connections.").set(int64(open.Connected))
	out.gauge("connections_limit", "The setting maxclients.").set(int64(c.cluster.Settings().MaxClients))
	out.gauge("connections_blocked", "Connections that wait in a blocking command.").set(int64(open.Blocked))
	out.gauge("connections_subscribed", "Connections with subscriptions.").set(int64(open.Subscribed))
	out.counter("connections_accepted_total", "Connections accepted.").set(c.clients.Figures.Accepted.Load())
	out.counter("connections_rejected_total", "Connections refused for maxclients.").set(c.clients.Figures.Rejected.Load())
	out.gauge("memory_output_bytes", "Replies that clients have yet to read.").set(open.OutputBytes)
}

func (c collector) data(out sink) {
	out.gauge("memory_data_bytes", "Estimated size of the data in all the node's copies.").set(c.cluster.DataBytes())
	out.gauge("memory_budget_bytes", "The part of maxmemory that is for data.").set(c.cluster.DataBudget())
	out.gauge("memory_limit_bytes", "The setting maxmemory.").set(c.cluster.Settings().MaxMemory)
	out.gauge("log_bytes", "Size of the log on disk.").set(c.cluster.LogBytes())
	keys := out.gauge("keys", "Keys in this node's copy of a shard.", "group")
	expired := out.counter("expired_keys_total", "Keys that have expired in this node's copy of a shard.", "group")
	evicted := out.counter("evicted_keys_total", "Keys that have been evicted from this node's copy of a shard.", "group")
	for _, route := range c.cluster.Layout().Routes {
		if route.Local != nil {
			figures, name := route.Local.Stats(), strconv.Itoa(int(route.ID))
			keys.set(int64(route.Local.Keys()), name)
			expired.set(figures.Expired, name)
			evicted.set(figures.Evicted, name)
		}
	}
}

func (c collector) replication(out sink) {
	var unreachable int64
	nodes := c.cluster.Layout().State.Nodes
	for _, node := range nodes {
		unreachable += oneIf(!c.cluster.Network().Reachable(node.ID))
	}
	out.gauge("nodes", "Nodes in the cluster.").set(int64(len(nodes)))
	out.gauge("nodes_unreachable", "Nodes that this one has no working link to.").set(unreachable)

	f := c.cluster.Figures()
	out.counter("elections_won_total", "Terms in which this node came to lead a shard, handovers included.").set(f.Elections)
	out.gauge("moves", "Slot moves that this node is driving.").set(int64(f.Moves))
	out.counter("moved_bytes_total", "Data that this node has copied in slot moves.").set(f.MovedBytes)
	out.counter("moved_slots_total", "Slots that this node has handed over.").set(f.MovedSlots)
	out.gauge("disk_nearly_full", "1 while the disk is too full for writes.").set(oneIf(f.DiskShort))

	leading := out.gauge("group_leading", "1 if this node leads the group.", "group")
	hasLeader := out.gauge("group_has_leader", "1 if this node leads the group or hears from its leader.", "group")
	term := out.gauge("group_term", "The Raft term of this node's copy.", "group")
	applied := out.gauge("group_applied_index", "The last log entry that this node's copy has applied.", "group")
	lag := out.gauge("replication_lag_entries", "Log entries that the slowest voter lacks, in a group that this node leads.", "group")
	for _, g := range f.Groups {
		leading.set(oneIf(g.Leading), g.Name)
		hasLeader.set(oneIf(g.HasLeader), g.Name)
		term.set(int64(g.Term), g.Name)
		applied.set(int64(g.Applied), g.Name)
		if g.Leading {
			lag.set(int64(g.Lag), g.Name)
		}
	}
}

func oneIf(condition bool) int64 {
	if condition {
		return 1
	}
	return 0
}

// A sink takes the metrics of one scrape.
type sink chan<- prometheus.Metric

// A family is the series of one name.
type family struct {
	out  sink
	desc *prometheus.Desc
	kind prometheus.ValueType
}

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc(namespace+"_"+name, help, labels, nil)
}

func (out sink) gauge(name, help string, labels ...string) family {
	return family{out, describe(name, help, labels...), prometheus.GaugeValue}
}

func (out sink) counter(name, help string, labels ...string) family {
	return family{out, describe(name, help, labels...), prometheus.CounterValue}
}

func (f family) set(value int64, labels ...string) {
	f.out <- prometheus.MustNewConstMetric(f.desc, f.kind, float64(value), labels...)
}
