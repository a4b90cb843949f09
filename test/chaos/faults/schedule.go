package faults

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"
)

const (
	maxOverlapping = 3
	// Faults outlast an election, and often the limits after which links and writes are given up.
	minHold = time.Second
	maxHold = 4 * time.Second
	// maxStagger is the most time between the faults of an episode.
	maxStagger = time.Second
	quiet      = 700 * time.Millisecond
)

// errSkipped means that a fault does not fit the cluster as it is. It is not counted.
var errSkipped = errors.New("skipped")

// A Fault is one kind of harm.
type Fault struct {
	Family, Name string
	// Lasting marks a fault that takes a node's data for good.
	Lasting bool

	// inject starts the fault, and says whom it hit. Stage.heal ends it.
	inject func(*Stage) (string, error)
}

// All lists every fault.
var All = slices.Concat(processFaults, networkFaults, diskFaults, clockFaults, operations)

// Select returns the faults that a comma-separated list names, by name or family. A name with a
// minus before it is taken out again, and "all" means all.
func Select(list string) (chosen []Fault, err error) {
	for word := range strings.SplitSeq(list, ",") {
		name, without := strings.CutPrefix(word, "-")
		named := func(f Fault) bool { return name == "all" || name == f.Family || name == f.Name }
		if !slices.ContainsFunc(All, named) {
			return nil, fmt.Errorf("no fault or family is called %q", name)
		}
		chosen = slices.DeleteFunc(chosen, named)
		for _, f := range All {
			if named(f) && !without {
				chosen = append(chosen, f)
			}
		}
	}
	if len(chosen) == 0 {
		return nil, fmt.Errorf("%q leaves no fault", list)
	}
	return chosen, nil
}

// A Schedule deals out episodes. It goes through its faults in a shuffled order, so that a short
// run meets as many kinds as it can.
type Schedule struct {
	faults, deck []Fault
	random       *rand.Rand
}

// NewSchedule returns a schedule that follows from the seed alone.
func NewSchedule(faults []Fault, seed uint64) *Schedule {
	return &Schedule{faults: faults, random: rand.New(rand.NewPCG(seed, 0))}
}

// An Episode is faults that overlap. At most one of them is lasting.
type Episode struct {
	Faults []Fault
	// NeedsHealth means that the cluster must recover first. Others may strike while it does.
	NeedsHealth bool

	seed uint64
}

// Next returns the next episode.
func (s *Schedule) Next() Episode {
	e := Episode{seed: s.random.Uint64(), NeedsHealth: s.random.IntN(4) > 0}
	count, lasting := 1+s.random.IntN(min(maxOverlapping, len(s.faults))), false
	// Besides their turn in the deck, operations start half of the mixed episodes.
	routine := slices.DeleteFunc(slices.Clone(s.faults), func(f Fault) bool { return f.Family != operation || f.Lasting })
	if count > 1 && len(routine) > 0 && s.random.IntN(2) == 0 {
		e.Faults = append(e.Faults, routine[s.random.IntN(len(routine))])
	}
	for len(e.Faults) < count {
		if len(s.deck) == 0 {
			s.deck = slices.Clone(s.faults)
			s.random.Shuffle(len(s.deck), func(i, j int) { s.deck[i], s.deck[j] = s.deck[j], s.deck[i] })
		}
		f := s.deck[0]
		if f.Lasting && lasting {
			break
		}
		e.Faults, s.deck, lasting = append(e.Faults, f), s.deck[1:], lasting || f.Lasting
	}
	e.NeedsHealth = e.NeedsHealth || lasting
	return e
}

// Play injects an episode's faults, holds them, and ends them. It returns the names of those
// that took place. If the episode needs health, the caller must have called Recover.
func (s *Stage) Play(e Episode) (injected []string, err error) {
	time.Sleep(quiet)
	s.episode = episode{random: rand.New(rand.NewPCG(e.seed, 0)), cast: slices.Clone(s.Nodes)}
	hold := s.between(minHold, maxHold)
	for i, f := range e.Faults {
		if i > 0 { // Short gaps are the likelier, as moves and elections are soon over.
			time.Sleep(s.between(0, maxStagger) >> s.random.IntN(6))
		}
		whom, err := f.inject(s)
		switch {
		case errors.Is(err, errSkipped):
			s.note("(%s: %v)", f.Name, err)
		case err != nil:
			return injected, errors.Join(fmt.Errorf("injecting %s: %w", f.Name, err), s.crashes)
		default:
			s.note("%s %s", f.Name, whom)
			injected = append(injected, f.Name)
		}
	}
	if slices.ContainsFunc(e.Faults, func(f Fault) bool { return f.Family != operation }) {
		time.Sleep(hold)
	}
	return injected, s.heal()
}
