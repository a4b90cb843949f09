package main

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"text/tabwriter"

	"github.com/flotilla-kv/flotilla/test/harness"
)

// A gauge is something that a node uses, and must not use ever more of.
type gauge struct {
	name string
	read func(*harness.Node) (float64, error)
	// level sums up the readings of a part of the run.
	level func([]float64) float64
	// The level may rise by slack and by a share of itself, which covers the noise.
	slack, share float64
	// released means that it must go back to what it was, within slack, once the clients have gone.
	released bool
}

var gauges = []gauge{
	{name: "resident MiB", read: residentMiB, level: median, slack: 4, share: 0.05},
	{name: "goroutines", read: goroutines, level: median, slack: 20, share: 0.02, released: true},
	{name: "open files", read: openFiles, level: median, slack: 10, share: 0.01, released: true},
	// The log grows until it is compacted, so it is the peaks that must be level. The slack
	// covers the 4 MiB of log that are kept for a follower that lags.
	{name: "disk MiB", read: diskMiB, level: slices.Max[[]float64], slack: 6, share: 0.1},
}

func median(readings []float64) float64 {
	return slices.Sorted(slices.Values(readings))[len(readings)/2]
}

func residentMiB(n *harness.Node) (float64, error) {
	statm, err := os.ReadFile(fmt.Sprintf("/proc/%d/statm", n.Pid()))
	var size, pages int
	if err == nil {
		_, err = fmt.Sscan(string(statm), &size, &pages)
	}
	return float64(pages*os.Getpagesize()) / (1 << 20), err
}

func goroutines(n *harness.Node) (float64, error) {
	count, err := n.InfoInt("server", "goroutines")
	return float64(count), err
}

func openFiles(n *harness.Node) (float64, error) {
	files, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", n.Pid()))
	return float64(len(files)), err
}

func diskMiB(n *harness.Node) (total float64, err error) {
	err = filepath.Walk(n.Dir, func(_ string, info fs.FileInfo, err error) error {
		if err == nil {
			total += float64(info.Size()) / (1 << 20)
		} else if errors.Is(err, fs.ErrNotExist) { // The node has just deleted it.
			return nil
		}
		return err
	})
	return total, err
}

// A sample has a reading for each node, of each gauge.
type sample [][]float64

func measure(nodes []*harness.Node) (sample, error) {
	s := make(sample, len(nodes))
	for i, n := range nodes {
		for _, g := range gauges {
			reading, err := g.read(n)
			if err != nil {
				return nil, fmt.Errorf("%s: %s: %w", n.Addr, g.name, err)
			}
			s[i] = append(s[i], reading)
		}
	}
	return s, nil
}

// compare prints the levels in each quarter of the run, and fails if one in the last is above
// that in the second. The first is for warming up.
func compare(out io.Writer, addrs []string, history []sample) (err error) {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', tabwriter.AlignRight)
	fmt.Fprintln(table, "\tnode\twarm-up\tearly\tmiddle\tlate\tlimit\t")
	for j, g := range gauges {
		for i, addr := range addrs {
			var levels [4]float64
			for quarter := range levels {
				var readings []float64
				for _, s := range history[quarter*len(history)/4 : (quarter+1)*len(history)/4] {
					readings = append(readings, s[i][j])
				}
				levels[quarter] = g.level(readings)
			}
			early, late := levels[1], levels[3]
			limit := early*(1+g.share) + g.slack
			fmt.Fprintf(table, "%s\t%s\t%.0f\t%.0f\t%.0f\t%.0f\t%.0f\t\n", g.name, addr, levels[0], early, levels[2], late, limit)
			if late > limit {
				err = errors.Join(err, fmt.Errorf("%s: %s grew from %.0f to %.0f", addr, g.name, early, late))
			}
		}
	}
	return errors.Join(err, table.Flush())
}

// awaitRelease waits until the nodes have let go of all that the clients held. That shows a leak
// too slow to stand out from the noise.
func awaitRelease(cluster *harness.Cluster, idle sample) error {
	return cluster.Await(func() error {
		now, err := measure(cluster.Nodes)
		if err != nil {
			return err
		}
		for i, n := range cluster.Nodes {
			for j, g := range gauges {
				if g.released && now[i][j] > idle[i][j]+g.slack {
					return fmt.Errorf("%s: %.0f %s after the clients left, and %.0f before they came", n.Addr, now[i][j], g.name, idle[i][j])
				}
			}
			for _, field := range []string{"blocked_clients", "pubsub_clients", "pubsub_channels", "pubsub_patterns", "pubsubshard_channels"} {
				if count, err := n.InfoInt("all", field); err != nil || count != 0 {
					return errors.Join(err, fmt.Errorf("%s: %s is %d after the clients left", n.Addr, field, count))
				}
			}
		}
		return nil
	})
}
