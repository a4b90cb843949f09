// Chaos runs clusters of real processes under faults, and checks what their clients saw. See
// docs/testing.md.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"strconv"
	"time"
)

func main() {
	var sc scenario
	flag.Uint64Var(&sc.seed, "seed", 1, "the first seed")
	seeds := flag.Uint64("seeds", 1, "how many seeds to run, one after another")
	flag.DurationVar(&sc.duration, "duration", time.Minute, "how long each seed's faults go on")
	flag.StringVar(&sc.faults, "faults", "all", "faults and families, such as network,kill or all,-wipe")
	flag.DurationVar(&sc.pace, "pace", 80*time.Millisecond, "the time from one step of a client to its next")
	flag.BoolVar(&sc.verbose, "v", false, "print each fault as it happens")
	mutant := flag.String("mutant", "", "instead, show that the suite catches this bug, or all, when it is put in on purpose")
	flag.Parse()

	var err error
	switch {
	case flag.NArg() > 0 || *seeds == 0 || sc.pace <= 0:
		err = errors.New("give only flags, at least one seed, and a pace above zero")
	case *mutant != "":
		err = catchMutants(sc, *mutant)
	default:
		err = runSeeds(sc, *seeds)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "chaos:", err)
		os.Exit(1)
	}
}

func runSeeds(sc scenario, seeds uint64) error {
	total := newFigures()
	printHeading(os.Stdout)
	for range seeds {
		o, err := sc.run()
		if err != nil {
			return err
		}
		shape := sc.cluster()
		newFigures().add(o).printRow(os.Stdout, strconv.FormatUint(sc.seed, 10), strconv.Itoa(shape.Nodes), strconv.Itoa(shape.Shards))
		o.printFailures(os.Stdout)
		total.add(o)
		sc.seed++
	}
	if seeds > 1 {
		total.printRow(os.Stdout, "all", "", "")
	}
	fmt.Println()
	if total.printFaults(os.Stdout); total.failed > 0 {
		return fmt.Errorf("%d of %d seeds failed", total.failed, seeds)
	}
	return nil
}
