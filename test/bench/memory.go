package main

import (
	"fmt"
	"slices"

	"github.com/flotilla-kv/flotilla/cmd/flotilla/load"
)

const memoryNote = `Resident memory (VmRSS) of fresh servers, just after loading; "peak" is the most at any time (VmHWM).
Every Flotilla node holds all three shards, so this is the largest of the three nodes against one
standalone Redis 8.8 that holds the same data and saves nothing. Ratios are Flotilla over Redis.`

// A cargo is the data of one row of the memory suite.
type cargo struct {
	name          string
	keys, members int
	fill          load.Fill
	flotillaOnly  bool
}

func (o options) cargoes() []cargo {
	all := []cargo{{name: "empty"}, o.stringCargo(16), o.stringCargo(64)}
	big := kinds(o.scaled(bigMembers))
	for i, k := range kinds(smallMembers) {
		if k.name == "hyperloglog" {
			big[i].fill = denseSketch()
			big[i].bigKeys = o.scaled(k.bigKeys)
		}
		all = append(all, k.cargo("small", o.scaled(k.smallKeys)), big[i].cargo("big", big[i].bigKeys))
	}
	return slices.DeleteFunc(all, func(c cargo) bool { return !o.wants(c.name) })
}

func (o options) stringCargo(bytes int) cargo {
	keys := o.scaled(2_000_000)
	return cargo{name: fmt.Sprintf("string: %d of %d B", keys, bytes), keys: keys, fill: load.Fill{Once: load.Parse("SET <key>", value(bytes))}}
}

func (k kind) cargo(size string, keys int) cargo {
	name := fmt.Sprintf("%s, %s: %d of %d", k.name, size, keys, k.members)
	return cargo{name: name, keys: keys, members: k.members, fill: k.fill, flotillaOnly: k.flotillaOnly}
}

func memorySuite(o options) error {
	cargoes := o.cargoes()
	if len(cargoes) == 0 {
		return nil
	}
	t := newTable(memoryNote, "Memory, MiB", "Flotilla", "Redis", "ratio", "Flotilla peak", "Redis peak")
	for _, c := range cargoes {
		ours, theirs, err := o.weigh(c)
		if err != nil {
			return err
		}
		t.print(c.name, whole(ours.now), whole(theirs.now), fraction(ratio(ours.now, theirs.now)), whole(ours.peak), whole(theirs.peak))
	}
	return nil
}

func (o options) weigh(c cargo) (ours, theirs footprint, err error) {
	startOurs, startTheirs := o.sides(startStandaloneRedis)
	if c.flotillaOnly {
		startTheirs = absent
	}
	if err := startOurs.with(o, c.weighInto(&ours)); err != nil {
		return ours, theirs, fmt.Errorf("%s: Flotilla: %w", c.name, err)
	}
	if err := startTheirs.with(o, c.weighInto(&theirs)); err != nil {
		return ours, theirs, fmt.Errorf("%s: Redis: %w", c.name, err)
	}
	return ours, theirs, nil
}

// weighInto keeps the larger of two readings: at the last reply, and once the followers have
// applied everything.
func (c cargo) weighInto(f *footprint) func(*target) error {
	return func(t *target) error {
		if err := load.Spread(t.masters, "key:", c.keys).Fill(c.fill, c.members); err != nil {
			return err
		}
		if err := f.raise(t.pids); err != nil {
			return err
		}
		if err := t.settle(); err != nil {
			return err
		}
		return f.raise(t.pids)
	}
}
