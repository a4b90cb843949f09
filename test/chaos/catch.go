package main

import (
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/flotilla-kv/flotilla/test/chaos/mutants"
	"github.com/flotilla-kv/flotilla/test/harness"
)

// A mutant gets short runs with busy clients, until one of them catches it.
const (
	mutantSeeds    = 30
	mutantDuration = 6 * time.Second
	mutantPace     = 40 * time.Millisecond
)

// catchMutants fails unless a checker finds a violation with the named mutant, or with each of "all".
func catchMutants(sc scenario, name string) error {
	root, err := harness.ModuleRoot()
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "flotilla-mutants-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	tried, escapes := false, error(nil)
	for _, m := range mutants.All {
		if name != "all" && name != m.Name {
			continue
		}
		if sc.overlay, err = m.Overlay(root, dir); err != nil {
			return err
		}
		// Snapshots would repair much of what a mutant does.
		sc.faults, sc.duration, sc.pace, sc.snapshotBytes = m.Faults, mutantDuration, mutantPace, "64MiB"
		tried, escapes = true, errors.Join(escapes, catch(sc, m.Name))
	}
	if !tried {
		return fmt.Errorf("no mutant is called %q", name)
	}
	return escapes
}

func catch(sc scenario, name string) error {
	for range mutantSeeds {
		o, err := sc.run()
		if err != nil {
			return err
		}
		if violation := o.violation(); violation != nil {
			fmt.Printf("%-24s caught by seed %d: %.120s\n", name, sc.seed, violation)
			return os.RemoveAll(o.dir)
		}
		if len(o.failures) > 0 {
			fmt.Printf("%-24s failed seed %d with no violation, which is not a catch:\n", name, sc.seed)
			o.printFailures(os.Stdout)
		}
		sc.seed++
	}
	return fmt.Errorf("%s escaped %d runs", name, mutantSeeds)
}
