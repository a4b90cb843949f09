package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/flotilla-kv/flotilla/cmd/flotilla/load"
)

const speedNote = `Flotilla: 3 nodes, 3 shards. Redis Cluster 8.8: 3 masters, 6 replicas, appendfsync always.
"+wait" is Redis with WAITAOF 1 1 0 ending each pipeline. Ratios are Flotilla's ops/s over Redis's.
Redis is prompted to ask its replicas again, as it would otherwise stall once all of a master's clients wait.
Latencies are of a whole pipeline, in ms. Each figure is from the median of %d rounds of %v.`

// ratioColumnsEnd is the place in speedHeadings where the latencies start.
const ratioColumnsEnd = 5

var speedHeadings = []string{
	"Flotilla", "   Redis", "  +wait", "ratio", "+wait",
	"Flotilla p50/99/99.9", "  Redis p50/99/99.9", "  +wait p50/99/99.9",
}

// A dataset is keys, and the rows that are measured on them.
type dataset struct {
	keys    func([]load.Master) load.Keys
	fill    load.Fill
	members int
	// siblings are the other keys that the rows make for each of keys.
	siblings     load.Op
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
	waitingRedis  // With WAITAOF, and prompted.
	stallingRedis // With WAITAOF alone.
	secretFlotilla
	tlsFlotilla
	scrapedFlotilla
	contenders
)

var contenderNames = map[int]string{
	flotilla: "Flotilla", plainRedis: "Redis", stallingRedis: "WAITAOF", waitingRedis: "WAITAOF, prompted",
}

// A series is a contender's rounds, and the one of them with the median rate. It is zero if there were none.
type series struct {
	load.Result
	rounds []load.Result
}

func (s *series) add(round load.Result) {
	s.rounds = append(s.rounds, round)
	s.Result = median(slices.Clone(s.rounds))
}

func (s series) each(figure func(load.Result) float64) (figures []float64) {
	for _, round := range s.rounds {
		figures = append(figures, figure(round))
	}
	return figures
}

// An outcome is the series of each contender.
type outcome [contenders]series

func (o outcome) rates(name string, peer int) finding {
	rate := func(r load.Result) float64 { return r.Rate }
	return finding{Name: name, Unit: "ops/s", Figures: o[flotilla].each(rate), Bases: o[peer].each(rate)}
}

func (o outcome) ratioTo(contender int) float64 { return ratio(o[flotilla].Rate, o[contender].Rate) }

// cells goes with speedHeadings.
func (o outcome) cells() []string {
	cells := []string{
		whole(o[flotilla].Rate), whole(o[plainRedis].Rate), whole(o[waitingRedis].Rate),
		fraction(o.ratioTo(plainRedis)), fraction(o.ratioTo(waitingRedis)),
	}
	for _, result := range o[:waitingRedis+1] {
		cells = append(cells, latencies(result.Result))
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
	startOurs, startTheirs := o.sides(o.theirs)
	return startOurs.with(o, func(ours *target) error {
		return startTheirs.with(o, func(theirs *target) error { return use(ours, theirs) })
	})
}

// race starts both clusters, and reports each row as it is measured.
func (o options) race(datasets []dataset, report func(row, outcome)) error {
	if len(datasets) == 0 {
		return nil
	}
	return o.withBoth(func(ours, theirs *target) error {
		for _, d := range datasets {
			if err := o.raceOn(d, d.sides(ours, theirs), report); err != nil {
				return err
			}
		}
		return nil
	})
}

// withSides starts both clusters, and calls use once they hold a dataset.
func (o options) withSides(d dataset, use func([]side) error) error {
	return o.withBoth(func(ours, theirs *target) error {
		sides := d.sides(ours, theirs)
		if err := d.loadInto(sides); err != nil {
			return err
		}
		return use(sides)
	})
}

// A side is a contender with the keys of one dataset.
type side struct {
	*target
	contender int
	keys      load.Keys
}

func (d dataset) sides(ours, theirs *target) []side {
	sides := []side{{target: ours, contender: flotilla}}
	if !d.flotillaOnly {
		sides = append(sides, side{target: theirs, contender: plainRedis})
	}
	return slices.DeleteFunc(sides, func(s side) bool { return !s.present() })
}

func (d dataset) loadInto(sides []side) error {
	for i := range sides {
		s := &sides[i]
		s.keys = d.keys(s.masters)
		if err := errors.Join(s.keys.Fill(d.fill, d.members), s.settle()); err != nil {
			return fmt.Errorf("loading: %w", err)
		}
	}
	return nil
}

// raceOn also saves each row that Redis ran.
func (o options) raceOn(d dataset, sides []side, report func(row, outcome)) error {
	if err := d.loadInto(sides); err != nil {
		return fmt.Errorf("%s: %w", d.rows[0].name, err)
	}
	for _, r := range d.rows {
		r.load.Members = d.members
		out, err := o.measure(r, sides)
		if err == nil && out[plainRedis].rounds != nil {
			err = o.record(out.rates(r.name, plainRedis))
		}
		if err != nil {
			return err
		}
		report(r, out)
	}
	for _, s := range sides {
		if err := errors.Join(s.keys.Fill(load.Fill{Once: slices.Concat(load.Parse("DEL <key>"), d.siblings)}, 0), s.settle()); err != nil {
			return err
		}
	}
	return nil
}

func (o options) measure(r row, sides []side) (outcome, error) {
	return o.takeTurns(r, o.contendersFor(r, sides))
}

// contendersFor adds Redis with WAITAOF to the sides, for a row of writes.
func (o options) contendersFor(r row, sides []side) []side {
	sides = slices.Clone(sides)
	if i := slices.IndexFunc(sides, func(s side) bool { return s.contender == plainRedis }); i >= 0 && r.writes {
		for _, contender := range o.durable {
			sides = append(sides, side{sides[i].target, contender, sides[i].keys})
		}
	}
	return sides
}

// takeTurns gives the sides their rounds in turn, so that a drift in the machine's speed is shared.
func (o options) takeTurns(r row, sides []side) (out outcome, err error) {
	for range o.rounds {
		for _, s := range sides {
			result, err := s.run(r, o.duration)
			if err != nil {
				return out, fmt.Errorf("%s: %w", r.name, err)
			}
			out[s.contender].add(result)
		}
	}
	return out, nil
}

// run makes one round, and leaves the servers idle for the next side's.
func (s side) run(r row, d time.Duration) (load.Result, error) {
	if s.contender == waitingRedis {
		r.load.Prompt = load.AskForAcks
	}
	if s.contender == waitingRedis || s.contender == stallingRedis {
		r.load.Trailer = load.WaitAOF
	}
	result, err := r.load.Run(s.keys, d)
	if err != nil {
		return result, err
	}
	return result, s.settle()
}
