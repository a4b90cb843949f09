package main

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/flotilla-kv/flotilla/cmd/flotilla/load"
)

const goalsNote = `Flotilla: 3 nodes, 3 shards. Redis Cluster 8.8: 3 masters, 6 replicas, appendfsync always. Values are of 64 B.
A result is the median, over the rounds, of Flotilla's figure over the base that was taken in turn with it.
"WAITAOF" ends each pipeline with WAITAOF 1 1 0, and stalls for up to a second once all of a master's clients wait.
"WAITAOF, prompted" is the fair peer: when a master has answered nobody for 2 ms, another client makes it ask its replicas again.`

const (
	goalRounds  = 5
	goalKeys    = 100_000
	goalBytes   = 64
	manyClients = 510
	tailRow     = "p99 of SET at half the top WAITAOF rate"
	memoryRow   = "Memory for two million strings"
)

// A scoreboard prints and saves findings as they are made.
type scoreboard struct {
	options
	table
}

func newGoalsTable(note string) table {
	return newTable(note, "Measure", "     Flotilla", "         Base", "Result", "Lowest to highest", "  Goal", "Verdict")
}

func (t table) printGoal(f finding) {
	scores := f.scores()
	cells := []string{quantity(f.Figures, f.Unit), quantity(f.Bases, f.Unit), missing, spreadOf(scores), "", ""}
	if len(scores) > 0 {
		cells[2] = figure(middle(scores))
	}
	if f.Goal != nil && len(scores) > 0 {
		if cells[4], cells[5] = f.goalText(), "missed"; f.met() {
			cells[5] = "met"
		}
	}
	t.print(f.Name, cells...)
}

func (s scoreboard) post(findings ...finding) error {
	for _, f := range findings {
		s.printGoal(f)
	}
	return s.record(findings...)
}

func goalsSuite(o options) error {
	o.duration, o.rounds = cmp.Or(o.duration, time.Second), cmp.Or(o.rounds, goalRounds)
	o.durable = []int{stallingRedis, waitingRedis}
	s := scoreboard{o, newGoalsTable(goalsNote)}
	for _, part := range []func() error{s.speed, s.pauses, s.memory, s.outages, o.costs} {
		if err := part(); err != nil {
			return err
		}
	}
	return nil
}

// speedGoal returns the least ratio that a row must reach, or nil if it has none.
func speedGoal(r row) *float64 {
	switch {
	case r.writes:
		return new(2.5)
	case r.load.Clients != usualClients:
		return nil
	case r.load.Pipeline > 1:
		return new(0.8)
	}
	return new(0.7)
}

func (o options) goalRows() dataset {
	d := o.stringRows(goalKeys, goalBytes, crowd{usualClients, 1}, crowd{manyClients, 1}, crowd{usualClients, 16})
	d.rows = slices.DeleteFunc(d.rows, func(r row) bool { return speedGoal(r) == nil })
	return d
}

// speedFindings compares a row with each kind of Redis that ran it. The goal goes with the durable ones.
func speedFindings(r row, out outcome, goal *float64) (findings []finding) {
	for _, peer := range []int{plainRedis, stallingRedis, waitingRedis} {
		if peer != plainRedis && out[peer].rounds == nil {
			continue
		}
		f := out.rates(r.name+", over "+contenderNames[peer], peer)
		if peer != plainRedis || !r.writes {
			f.Goal = goal
		}
		findings = append(findings, f)
	}
	return findings
}

func (s scoreboard) speed() error {
	d := s.goalRows()
	crowded := d.rows[slices.IndexFunc(d.rows, func(r row) bool { return r.load.Clients == manyClients })]
	d.rows = slices.DeleteFunc(d.rows, func(r row) bool { return !s.wants(r.name) })
	wantsTail := s.wants(tailRow) && s.only == ""
	if len(d.rows) == 0 && !wantsTail {
		return nil
	}
	return s.withSides(d, func(sides []side) error {
		var top outcome
		for _, r := range d.rows {
			out, err := s.measure(r, sides)
			if err != nil {
				return err
			} else if r.name == crowded.name {
				top = out
			}
			if err := s.post(speedFindings(r, out, speedGoal(r))...); err != nil {
				return err
			}
		}
		if !wantsTail {
			return nil
		}
		return s.tail(crowded, top, sides)
	})
}

// tail opens the loop of a row, at half the rate that Redis reached in top, if that has been measured.
func (s scoreboard) tail(r row, top outcome, sides []side) (err error) {
	durable := slices.DeleteFunc(s.contendersFor(r, sides), func(s side) bool { return s.contender == plainRedis })
	if top[waitingRedis].rounds == nil {
		quick := s.options
		quick.rounds = 1
		if top, err = quick.takeTurns(r, durable[1:]); err != nil {
			return err
		}
	}
	r.load.Rate = max(top[waitingRedis].Rate, top[stallingRedis].Rate) / 2
	out, err := s.takeTurns(r, durable)
	if err != nil {
		return err
	}
	for _, peer := range s.durable {
		err = cmp.Or(err, s.post(finding{
			Name: tailRow + ", over " + contenderNames[peer], Unit: fmt.Sprintf("ms at %s/s", figure(r.load.Rate)),
			Figures: out[flotilla].each(millisAt(99)), Bases: out[peer].each(millisAt(99)), LessIsBetter: true, Goal: new(1.0),
		}))
	}
	return err
}

func millisAt(percentile float64) func(load.Result) float64 {
	return func(r load.Result) float64 { return r.Percentile(percentile).Seconds() * 1000 }
}

// memory needs fresh servers for each round.
func (s scoreboard) memory() error {
	if !s.wants(memoryRow) {
		return nil
	}
	f := finding{Name: memoryRow + ", over Redis", Unit: "MiB", LessIsBetter: true, Goal: new(1.25)}
	for range s.rounds {
		ours, theirs, err := s.weigh(s.stringCargo(goalBytes))
		if err != nil {
			return err
		}
		if ours.now > 0 {
			f.Figures = append(f.Figures, ours.now)
		}
		if theirs.now > 0 {
			f.Bases = append(f.Bases, theirs.now)
		}
	}
	return s.post(f)
}
