package main

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

const idleNote = `A settled Flotilla cluster of 3 nodes, with no keys and no clients. Every node holds every shard.
CPU is in percent of one core, over %v, counted in ticks of %v. Memory is VmRSS at the end.`

func idleSuite(o options) error {
	name := func(shards int) string { return fmt.Sprintf("idle, %d shards", shards) }
	counts := slices.DeleteFunc([]int{usualShards, 48}, func(shards int) bool { return !o.wants(name(shards)) })
	if len(counts) == 0 || o.only == "redis" {
		return nil
	}
	window := cmp.Or(o.duration, 5*time.Second)
	t := newTable(fmt.Sprintf(idleNote, window, tick), "Idle node", "busiest CPU", "mean CPU", "largest MiB", "mean MiB")
	for _, shards := range counts {
		err := flotillaWith(shards).with(o, func(servers *target) error {
			cpu, err := cpuPercents(servers.pids, window)
			if err != nil {
				return err
			}
			var memory []float64
			for _, pid := range servers.pids {
				var f footprint
				if err := f.raise([]int{pid}); err != nil {
					return err
				}
				memory = append(memory, f.now)
			}
			t.print(name(shards), tenths(slices.Max(cpu)), tenths(mean(cpu)), whole(slices.Max(memory)), whole(mean(memory)))
			return nil
		})
		if err != nil {
			return fmt.Errorf("%s: %w", name(shards), err)
		}
	}
	return nil
}

// tenths shows a zero, which is a possible reading.
func tenths(figure float64) string { return fmt.Sprintf("%.1f", figure) }

func mean(figures []float64) (m float64) {
	for _, figure := range figures {
		m += figure / float64(len(figures))
	}
	return m
}
