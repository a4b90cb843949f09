package compat

import (
	"errors"
	"fmt"

	"github.com/flotilla-kv/flotilla/fsm/resp"
	"github.com/flotilla-kv/flotilla/test/workload"
)

const (
	batchCommands  = 500 // One pipeline. All keys are compared after each.
	maxDifferences = 4
)

var flushAll = workload.Step{Session: workload.Session{Proto: resp.RESP2}, Command: workload.Command{"FLUSHALL"}}

// A Differential sends the same commands to Redis and to a target. It empties both.
type Differential struct {
	Oracle, Target Target
	Families       []*workload.Family
	Seed           uint64
	Commands       int
}

// Run runs the families' scripts and then the generated commands. After a difference it starts
// again from empty databases, so that one run finds a few.
func (d Differential) Run() error {
	checker := &Checker{Target: d.Target}
	stream := workload.NewStream(workload.Options{Seed: d.Seed, Families: d.Families})
	var differences []error
	for _, f := range d.Families {
		steps, err := f.ScriptSteps()
		if err == nil {
			err = d.compare(checker, steps)
		}
		if err != nil {
			differences = append(differences, fmt.Errorf("scripts of %s: %w", f.Name, err))
		}
	}
	steps := []workload.Step{flushAll}
	for done := 0; done < d.Commands && len(differences) < maxDifferences; done += batchCommands {
		for range min(batchCommands, d.Commands-done) {
			steps = append(steps, stream.Next()...)
		}
		err := d.compare(checker, steps)
		if err == nil {
			err = d.compareKeys(checker, stream)
		}
		steps = nil
		if err != nil {
			differences = append(differences, fmt.Errorf("seed %d, within %d commands: %w", d.Seed, done+batchCommands, err))
			steps = append(steps, flushAll)
		}
	}
	return errors.Join(differences...)
}

func (d Differential) compare(checker *Checker, steps []workload.Step) error {
	exchanges, err := Ask(d.Oracle, steps)
	if err != nil {
		return fmt.Errorf("asking Redis: %w", err)
	}
	return checker.Check(exchanges)
}

func (d Differential) compareKeys(checker *Checker, stream *workload.Stream) error {
	steps, err := DumpSteps(d.Oracle, stream)
	if err != nil {
		return fmt.Errorf("listing Redis's keys: %w", err)
	}
	return d.compare(checker, steps)
}
