package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
)

// Results are what a suite has measured, in this run or in earlier ones. A row that is measured
// again replaces the one with its name.
type results struct {
	Findings []finding `json:",omitempty"`
	Costs    []cost    `json:",omitempty"`
	Curves   []curve   `json:",omitempty"`
}

// A finding is a figure of Flotilla's in each round, and what that is compared with.
type finding struct {
	Name, Unit string
	Figures    []float64
	// Bases go with Figures. A finding that is Absolute has none.
	Bases    []float64 `json:",omitempty"`
	Absolute bool      `json:",omitempty"`
	// LessIsBetter makes Goal, if there is one, a ceiling for the median score rather than a floor.
	LessIsBetter bool     `json:",omitempty"`
	Goal         *float64 `json:",omitempty"`
}

// scores returns each round's figure over its base, or nothing if a side was left out.
func (f finding) scores() (scores []float64) {
	if f.Absolute {
		return f.Figures
	}
	for i := range min(len(f.Figures), len(f.Bases)) {
		scores = append(scores, ratio(f.Figures[i], f.Bases[i]))
	}
	return scores
}

func (f finding) met() bool {
	score := middle(f.scores())
	return score == *f.Goal || (score < *f.Goal) == f.LessIsBetter
}

func (f finding) goalText() string {
	if f.LessIsBetter {
		return "≤ " + figure(*f.Goal)
	}
	return "≥ " + figure(*f.Goal)
}

// advantages are the scores, turned so that more than 1 means that Flotilla is ahead.
func (f finding) advantages() []float64 {
	if f.LessIsBetter {
		f.Figures, f.Bases = f.Bases, f.Figures
	}
	return f.scores()
}

// middle returns the median, or zero for no figures.
func middle(figures []float64) float64 {
	if len(figures) == 0 {
		return 0
	}
	sorted := slices.Sorted(slices.Values(figures))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// scaleSuffix keeps the files of runs at other scales apart.
func (o options) scaleSuffix() string {
	if o.scale == 1 {
		return ""
	}
	return fmt.Sprintf("-x%g", o.scale)
}

func (o options) resultsPath(suite string) string {
	return filepath.Join(o.out, suite+o.scaleSuffix()+".json")
}

// saved returns the results of some suites together.
func (o options) saved(suites ...string) (all results, err error) {
	for _, suite := range suites {
		var r results
		text, err := os.ReadFile(o.resultsPath(suite))
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err == nil {
			err = json.Unmarshal(text, &r)
		}
		if err != nil {
			return all, fmt.Errorf("%s: %w", o.resultsPath(suite), err)
		}
		all.add(r)
	}
	return all, nil
}

func (r *results) add(more results) {
	r.Findings = replaceOrAppend(r.Findings, more.Findings, func(f finding) string { return f.Name })
	r.Costs = replaceOrAppend(r.Costs, more.Costs, func(c cost) string { return c.Name })
	r.Curves = replaceOrAppend(r.Curves, more.Curves, func(c curve) string { return c.Name })
}

func replaceOrAppend[Row any](rows, more []Row, name func(Row) string) []Row {
	for _, row := range more {
		if i := slices.IndexFunc(rows, func(old Row) bool { return name(old) == name(row) }); i >= 0 {
			rows[i] = row
		} else {
			rows = append(rows, row)
		}
	}
	return rows
}

// save adds to the running suite's file, unless this run leaves out a side.
func (o options) save(more results) error {
	if o.only != "" || o.addr != "" {
		return nil
	}
	all, err := o.saved(o.suite)
	if err != nil {
		return err
	}
	all.add(more)
	text, err := json.MarshalIndent(all, "", " ")
	if err := errors.Join(err, os.MkdirAll(o.out, 0o750)); err != nil {
		return err
	}
	return os.WriteFile(o.resultsPath(o.suite), text, 0o600)
}

func (o options) record(findings ...finding) error { return o.save(results{Findings: findings}) }
