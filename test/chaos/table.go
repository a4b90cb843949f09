package main

import (
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/flotilla-kv/flotilla/test/chaos/check"
	"github.com/flotilla-kv/flotilla/test/chaos/faults"
	"github.com/flotilla-kv/flotilla/test/harness"
)

const rowFormat = "%-6v %-6v %-7v %-7v %-10v %-9v %-9v %-15v %-10v %v\n"

// figures sum up one run or several.
type figures struct {
	injected    map[string]int
	faults      int
	fates       map[harness.Fate]int
	outage, lag time.Duration
	failed      int
}

func newFigures() *figures {
	return &figures{injected: map[string]int{}, fates: map[harness.Fate]int{}}
}

func (f *figures) add(o *outcome) *figures {
	for _, name := range o.injected {
		f.injected[name]++
	}
	for _, fate := range o.history.Fates() {
		f.fates[fate]++
	}
	f.faults += len(o.injected)
	f.outage, f.lag = max(f.outage, o.outage), max(f.lag, check.ClockLag(o.history.Locks))
	f.failed += min(len(o.failures), 1)
	return f
}

func printHeading(out io.Writer) {
	fmt.Fprintf(out, rowFormat, "SEED", "NODES", "SHARDS", "FAULTS", "ANSWERED", "REFUSED", "UNKNOWN", "LONGEST OUTAGE", "CLOCK LAG", "RESULT")
}

func (f *figures) printRow(out io.Writer, seed, nodes, shards string) {
	result := "ok"
	if f.failed > 0 {
		result = "FAILED"
	}
	fmt.Fprintf(out, rowFormat, seed, nodes, shards, f.faults, f.fates[harness.Answered], f.fates[harness.Refused], f.fates[harness.Unknown],
		f.outage.Round(100*time.Millisecond), f.lag.Round(time.Millisecond), result)
}

// printFaults gives a line to each family.
func (f *figures) printFaults(out io.Writer) {
	var families []string
	counts := map[string][]string{}
	for _, fault := range faults.All {
		if n := f.injected[fault.Name]; n > 0 {
			if counts[fault.Family] == nil {
				families = append(families, fault.Family)
			}
			counts[fault.Family] = append(counts[fault.Family], fmt.Sprint(fault.Name, " ", n))
		}
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	for _, family := range families {
		fmt.Fprintf(table, "%s\t%s\n", family, strings.Join(counts[family], ", "))
	}
	_ = table.Flush()
}

func (o *outcome) printFailures(out io.Writer) {
	for _, err := range o.failures {
		fmt.Fprintf(out, "    %.1000s\n", strings.ReplaceAll(err.Error(), "\n", "\n    "))
	}
	if len(o.failures) > 0 {
		fmt.Fprintf(out, "    The logs and histories are in %s\n", o.dir)
	}
}
