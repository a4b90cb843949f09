package admin

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/flotilla-kv/flotilla/fsm/resp"
	"github.com/flotilla-kv/flotilla/fsm/spec"
	"github.com/flotilla-kv/flotilla/node/stats"
)

// graphColumns is the length of the longest bar of LATENCY GRAPH.
const graphColumns = 50

func init() {
	register(map[string]handler{
		"latency|latest":    (*Admin).latencyLatest,
		"latency|history":   (*Admin).latencyHistory,
		"latency|reset":     (*Admin).latencyReset,
		"latency|graph":     (*Admin).latencyGraph,
		"latency|doctor":    (*Admin).latencyDoctor,
		"latency|histogram": (*Admin).latencyHistogram,
	})
}

var advice = map[string]string{
	"command":      "A slow command holds up its whole shard. SLOWLOG GET names it.",
	"fast-command": "These commands do little, so the node was probably short of CPU, or the values are very large.",
	"log-fsync":    "Every write waits for the disks of a majority. Give the data folder a faster disk, or one of its own.",
	"snapshot":     "Commands go on during a snapshot, but share the disk with it. A larger snapshot-bytes makes them rarer.",
	"expire-cycle": "Many keys, or large ones, expire together. Spread their TTLs.",
}

func (a *Admin) latencyLatest(out *resp.Writer, _ [][]byte) error {
	events := a.figures.Spikes.Events()
	out.Array(len(events))
	for _, e := range events {
		last := e.Spikes[len(e.Spikes)-1]
		out.Array(4)
		out.BulkString(e.Name)
		writeNumbers(out, last.Unix, last.Millis, e.WorstMillis)
	}
	return nil
}

// event returns the event with a name, which has no spikes if there is none.
func (a *Admin) event(name []byte) stats.Event {
	for _, e := range a.figures.Spikes.Events() {
		if e.Name == string(name) {
			return e
		}
	}
	return stats.Event{}
}

func (a *Admin) latencyHistory(out *resp.Writer, args [][]byte) error {
	spikes := a.event(args[2]).Spikes
	out.Array(len(spikes))
	for _, s := range spikes {
		out.Array(2)
		writeNumbers(out, s.Unix, s.Millis)
	}
	return nil
}

func (a *Admin) latencyReset(out *resp.Writer, args [][]byte) error {
	out.Int(a.figures.Spikes.Forget(func(name string) bool {
		return len(args) == 2 || slices.ContainsFunc(args[2:], func(arg []byte) bool { return string(arg) == name })
	}))
	return nil
}

func summarize(e stats.Event) string {
	var sum int64
	for _, s := range e.Spikes {
		sum += s.Millis
	}
	return fmt.Sprintf("%s - spikes: %d, mean: %d ms, worst ever: %d ms\n", e.Name, len(e.Spikes), sum/int64(len(e.Spikes)), e.WorstMillis)
}

func (a *Admin) latencyGraph(out *resp.Writer, args [][]byte) error {
	e := a.event(args[2])
	if e.Spikes == nil {
		return resp.Error("ERR No samples available for event " + spec.Quote(args[2], maxQuotedBytes))
	}
	var graph strings.Builder
	graph.WriteString(summarize(e))
	for _, s := range e.Spikes {
		bar := strings.Repeat("#", max(int(s.Millis*graphColumns/e.WorstMillis), 1))
		fmt.Fprintf(&graph, "%10s ago %6d ms %s\n", time.Since(time.Unix(s.Unix, 0)).Truncate(time.Second), s.Millis, bar)
	}
	out.Verbatim(graph.String())
	return nil
}

func (a *Admin) latencyDoctor(out *resp.Writer, _ [][]byte) error {
	var report strings.Builder
	for _, e := range a.figures.Spikes.Events() {
		report.WriteString(summarize(e) + "  " + advice[e.Name] + "\n")
	}
	if threshold := a.cluster.Settings().SpikeMillis; threshold == 0 {
		report.WriteString("Spikes are not being recorded. Start with CONFIG SET latency-monitor-threshold <milliseconds>.\n")
	} else if report.Len() == 0 {
		fmt.Fprintf(&report, "Nothing on this node has taken %d ms or more.\n", threshold)
	}
	out.Verbatim(report.String())
	return nil
}

func (a *Admin) latencyHistogram(out *resp.Writer, args [][]byte) error {
	asked := map[*spec.Command]bool{}
	for _, name := range args[2:] {
		asked[spec.Named(string(name))] = true
	}
	commands := slices.DeleteFunc(a.figures.Commands(), func(c *stats.Command) bool {
		return c.Times.Count == 0 || (len(asked) > 0 && !asked[c.Spec] && !asked[cmp.Or(c.Spec.Parent, c.Spec)])
	})
	out.Map(len(commands))
	for _, c := range commands {
		out.BulkString(c.Spec.Name)
		out.Map(2)
		out.BulkString("calls")
		out.Int64(c.Times.Count)
		out.BulkString("histogram_usec")
		var pairs []int64
		for limit, below := range c.Times.Doublings() {
			pairs = append(pairs, limit.Microseconds(), below)
		}
		out.Map(len(pairs) / 2)
		writeNumbers(out, pairs...)
	}
	return nil
}
