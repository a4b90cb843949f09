package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// report prints the tables and draws the charts of the results that have been saved at this scale.
func report(o options) error {
	goals, err1 := o.saved("goals", "calm", "latency")
	cloud, err2 := o.saved("cloud")
	wide, err3 := o.saved("types", "scripts", "import", "restart", "wide")
	if err := errors.Join(err1, err2, err3); err != nil {
		return err
	}
	printGoals(goalsNote, goals.Findings)
	printCosts(goals.Costs)
	printCurves(goals.Curves)
	printGoals(cloudTitle+".", cloud.Findings)
	printWide(wide.Findings)

	for name, c := range map[string]*canvas{
		"goals":   barChart("How far each goal is met: 1 is the goal, and longer is better", goalBars(goals.Findings)),
		"wide":    barChart("Flotilla's speed over that of Redis without WAITAOF", ratioBars(worstFirst(wide.Findings))),
		"cloud":   barChart(cloudTitle, ratioBars(cloud.Findings)),
		"latency": curveChart("p99 of SET, in ms, by the SETs offered each second", goals.Curves),
	} {
		if c == nil {
			continue
		}
		path := filepath.Join(o.charts, "performance-"+name+o.scaleSuffix()+".svg")
		if err := os.WriteFile(path, c.svg(), 0o600); err != nil {
			return err
		}
		fmt.Fprintln(os.Stderr, "drew", path)
	}
	return nil
}

func printGoals(note string, findings []finding) {
	if len(findings) == 0 {
		return
	}
	t := newGoalsTable(note)
	for _, f := range findings {
		t.printGoal(f)
	}
}

func newBar(label string, rounds []float64, caption string) bar {
	return bar{label: label, low: slices.Min(rounds), median: middle(rounds), high: slices.Max(rounds), caption: caption}
}

func ratioBars(findings []finding) (bars []bar) {
	for _, f := range findings {
		if rounds := f.advantages(); len(rounds) > 0 {
			bars = append(bars, newBar(f.Name, rounds, fraction(middle(rounds))))
		}
	}
	return bars
}

// goalBars leaves out a goal of zero, which no ratio can show.
func goalBars(findings []finding) (bars []bar) {
	for _, f := range findings {
		if f.Goal == nil || *f.Goal == 0 || len(f.scores()) == 0 {
			continue
		}
		var margins []float64
		for _, score := range f.scores() {
			if f.LessIsBetter {
				margins = append(margins, ratio(*f.Goal, score))
			} else {
				margins = append(margins, score / *f.Goal)
			}
		}
		unit := "×"
		if f.Absolute {
			unit = " " + f.Unit
		}
		caption := strings.Join([]string{figure(middle(f.scores())), ", goal " + f.goalText(), ""}, unit)
		bars = append(bars, newBar(f.Name, margins, caption))
	}
	return bars
}
