package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/flotilla-kv/flotilla/test/bench/load"
)

const speedNote = `Flotilla: 3 nodes, 3 shards. Redis Cluster 8.8: 3 masters, 6 replicas, appendfsync always.
"+wait" is Redis with WAITAOF 1 1 0 ending each pipeline. Ratios are Flotilla's ops/s over Redis's.
Once all of a master's clients wait in WAITAOF, Redis can stall for up to a second: see its latencies.
Latencies are of a whole pipeline, in ms. Each figure is from the median of %d rounds of %v.`

// ratioColumnsEnd is the place in speedHeadings where the latencies start.
const ratioColumnsEnd = 5

var speedHeadings = []string{
	"Flotilla", "   Redis", "  +wait", "ratio", "+wait",
	"Flotilla p50/99/99.9", "  Redis p50/99/99.9", "  +wait p50/99/99.9",
}

// A dataset is keys, and the rows that are measured on them.
type dataset struct {
	keys         func([]load.Master) load.Keys
	fill         load.Fill
	members      int
	flotillaOnly bool
	rows         []row
}

type row struct {
	name   string
	load   load.Load
	writes bool
}

// The contenders in a row.
const (
	flotilla = iota
	plainRedis
	waitingRedis
	secretFlotilla
	tlsFlotilla
	scrapedFlotilla
	contenders
)

// An outcome is the median round of each contender, or the zero Result if it did not run.
type outcome [contenders]load.Result

func (o outcome) ratioTo(contender int) float64 { return ratio(o[flotilla].Rate, o[contender].Rate) }

// cells goes with speedHeadings.
func (o outcome) cells() []string {
	cells := []string{
		whole(o[flotilla].Rate), whole(o[plainRedis].Rate), whole(o[waitingRedis].Rate),
		fraction(o.ratioTo(plainRedis)), fraction(o.ratioTo(waitingRedis)),
	}
	for _, result := range o[:waitingRedis+1] {
		cells = append(cells, latencies(result))
	}
	return cells
}

func latencies(result load.Result) string {
	if result.Ops == 0 {
		return missing
	}
	ms := func(p float64) float64 { return result.Percentile(p).Seconds() * 1000 }
	return fmt.Sprintf("%.2f/%.1f/%.1f", ms(50), ms(99), ms(99.9))
}

// median returns the round with the median rate.
func median(rounds []load.Result) load.Result {
	slices.SortFunc(rounds, func(a, b load.Result) int { return cmp.Compare(a.Rate, b.Rate) })
	return rounds[len(rounds)/2]
}

// wanted drops the rows that the flags leave out, and the datasets that then have none.
func (o options) wanted(datasets []dataset) (kept []dataset) {
	for _, d := range datasets {
		d.rows = slices.DeleteFunc(d.rows, func(r row) bool { return !o.wants(r.name) })
		if len(d.rows) > 0 {
			kept = append(kept, d)
		}
	}
	return kept
}

// withBoth calls use with a cluster of Flotilla and one of Redis.
func (o options) withBoth(use func(ours, theirs *target) error) error {
	startOurs, startTheirs := o.sides(startRedisCluster)
	return startOurs.with(o, func(ours *target) error {
		return startTheirs.with(o, func(theirs *target) error { return use(ours, theirs) })
	})
}

// race starts both clusters, and reports each row as it is measured.
func (o options) race(datasets []dataset, report func(row, outcome)) error {
	return o.withBoth(func(ours, theirs *target) error {
		for _, d := range datasets {
			sides := []side{{target: ours, contender: flotilla}}
			if !d.flotillaOnly {
				sides = append(sides, side{target: theirs, contender: plainRedis})
			}
			sides = slices.DeleteFunc(sides, func(s side) bool { return !s.present() })
			if err := o.raceOn(d, sides, report); err != nil {
				return err
			}
		}
		return nil
	})
}

// A side is a contender with the keys of one dataset.
type side struct {
	*target
	contender int
	keys      load.Keys
	trailer   load.Op
}

func (o options) raceOn(d dataset, sides []side, report func(row, outcome)) error {
	for i := range sides {
		s := &sides[i]
		s.keys = d.keys(s.masters)
		if err := errors.Join(s.keys.Delete(), s.keys.Fill(d.fill, d.members), s.settle()); err != nil {
			return fmt.Errorf("loading for %s: %w", d.rows[0].name, err)
		}
	}
	for _, r := range d.rows {
		r.load.Members = d.members
		medians, err := o.measure(r, sides)
		if err != nil {
			return fmt.Errorf("%s: %w", r.name, err)
		}
		report(r, medians)
	}
	for _, s := range sides {
		if err := errors.Join(s.keys.Delete(), s.settle()); err != nil {
			return err
		}
	}
	return nil
}

// measure gives the sides their rounds in turn, so that a drift in the machine's speed is shared.
func (o options) measure(r row, sides []side) (medians outcome, err error) {
	for _, s := range sides {
		if r.writes && s.contender == plainRedis {
			s.contender, s.trailer = waitingRedis, load.Parse("WAITAOF 1 1 0")
			sides = append(slices.Clip(sides), s)
		}
	}
	var rounds [contenders][]load.Result
	for range o.rounds {
		for _, s := range sides {
			result, err := s.run(r, o.duration)
			if err != nil {
				return medians, err
			}
			rounds[s.contender] = append(rounds[s.contender], result)
		}
	}
	for _, s := range sides {
		medians[s.contender] = median(rounds[s.contender])
	}
	return medians, nil
}

// run makes one round, and leaves the servers idle for the next side's.
func (s side) run(r row, d time.Duration) (load.Result, error) {
	r.load.Trailer = s.trailer
	result, err := r.load.Run(s.keys, d)
	if err != nil {
		return result, err
	}
	return result, s.settle()
}
