package admin

import (
	"fmt"
	"maps"
	"slices"

	"github.com/flotilla-kv/flotilla/fsm/resp"
)

func init() {
	register(map[string]handler{"config|resetstat": func(a *Admin, out *resp.Writer, _ [][]byte) error {
		a.figures.Reset()
		out.OK()
		return nil
	}})
}

func (a *Admin) trafficInfo(f *fields) {
	totals, rates := a.figures.Totals(), a.figures.Rates()
	_, errorReplies := a.figures.Errors()
	f.number("total_connections_received", a.figures.Accepted.Load())
	f.number("total_commands_processed", totals.Calls)
	f.number("instantaneous_ops_per_sec", int64(rates.Calls))
	f.number("total_net_input_bytes", totals.ReceivedBytes)
	f.number("total_net_output_bytes", totals.SentBytes)
	f.decimal("instantaneous_input_kbps", rates.ReceivedBytes/1024)
	f.decimal("instantaneous_output_kbps", rates.SentBytes/1024)
	f.number("rejected_connections", a.figures.Rejected.Load())
	f.number("keyspace_hits", totals.Hits)
	f.number("keyspace_misses", totals.Misses)
	f.number("total_error_replies", errorReplies)
}

func (a *Admin) commandStatsInfo(f *fields) {
	for _, c := range a.figures.Commands() {
		f.text("cmdstat_"+c.Spec.Name, fmt.Sprintf("calls=%d,usec=%d,usec_per_call=%.2f,rejected_calls=%d,failed_calls=%d",
			c.Calls, c.Time.Microseconds(), ratio(c.Time.Nanoseconds(), c.Calls)/1000, c.Rejected, c.Failed))
	}
}

func (a *Admin) errorStatsInfo(f *fields) {
	counts, _ := a.figures.Errors()
	for _, code := range slices.Sorted(maps.Keys(counts)) {
		f.text("errorstat_"+code, fmt.Sprint("count=", counts[code]))
	}
}

func (a *Admin) latencyStatsInfo(f *fields) {
	for _, c := range a.figures.Commands() {
		micros := func(percent float64) float64 { return float64(c.Times.Percentile(percent)) / 1000 }
		if c.Times.Count > 0 {
			f.text("latency_percentiles_usec_"+c.Spec.Name, fmt.Sprintf("p50=%.3f,p99=%.3f,p99.9=%.3f", micros(50), micros(99), micros(99.9)))
		}
	}
}
