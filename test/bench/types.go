package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/flotilla-kv/flotilla/cmd/flotilla/load"
)

const typesNote = `
Every row has %v. Small is %d keys of %d members (1024 bits); big is a key of %d on each master.
"share" is the row's ratio to plain Redis over that of SET, for a write, or GET, for a read.
Redis logs no write that changes nothing: half of the SETBITs, and nearly every PFADD on a big key.
Pub/sub counts deliveries, up to the last: every master has publishers, and subscribers that get every message.`

const typesKeys = 20_000

func typesSuite(o options) error {
	o.duration = cmp.Or(o.duration, 400*time.Millisecond)
	c := crowd{usualClients, o.pipeline}
	datasets := o.wanted(o.typeRows(c))
	if len(datasets) == 0 {
		return nil
	}
	note := fmt.Sprintf(speedNote+typesNote, o.rounds, o.duration, c, max(minKeys, o.scaled(typesKeys)), smallMembers, o.scaled(bigMembers))
	t := newTable(note, "Types, ops/s", slices.Insert(slices.Clone(speedHeadings), ratioColumnsEnd, "share")...)

	baselines := map[bool]outcome{} // By whether the row writes. The rows of strings come first.
	return o.race(append([]dataset{o.stringRows(typesKeys, 64, c)}, datasets...), func(r row, out outcome) {
		if _, found := baselines[r.writes]; !found {
			baselines[r.writes] = out
		}
		share := ratio(out.ratioTo(plainRedis), baselines[r.writes].ratioTo(plainRedis))
		t.print(r.name, slices.Insert(out.cells(), ratioColumnsEnd, fraction(share))...)
	})
}

func (o options) typeRows(c crowd) (datasets []dataset) {
	big := kinds(o.scaled(bigMembers))
	for i, k := range kinds(smallMembers) {
		onePerMaster := func(masters []load.Master) load.Keys { return load.OnePerMaster(masters, "bench:big-"+k.name+":") }
		datasets = append(datasets, k.dataset("small", o.spread(k.name, typesKeys), c), big[i].dataset("big", onePerMaster, c))
	}
	for _, r := range []row{
		{name: "MULTI, two INCRs, EXEC", load: c.sending(cycle("MULTI ; INCR <key> ; INCR <key> ; EXEC")...)},
		{name: "queue, never empty: RPUSH+BLPOP", load: c.sending(cycle("RPUSH <key> "+value(64), "BLPOP <key> 0")...)},
	} {
		r.writes = true
		datasets = append(datasets, dataset{keys: o.spread("other", typesKeys), rows: []row{r}})
	}
	return append(datasets, pubSub(c, 4))
}

func pubSub(c crowd, subscribersPerMaster int) dataset {
	publish := c.sending(load.Parse("PUBLISH <key>", value(64)))
	publish.Subscribers = subscribersPerMaster
	return dataset{
		keys: func(masters []load.Master) load.Keys { return load.OnePerMaster(masters, "bench:channel:") },
		rows: []row{{name: fmt.Sprintf("pub/sub to %d on each master, from %v", subscribersPerMaster, c), load: publish}},
	}
}

func (k kind) dataset(size string, keys func([]load.Master) load.Keys, c crowd) dataset {
	newRow := func(writes bool, ops ...load.Op) row {
		var commands []string
		for _, op := range ops {
			commands = append(commands, op[0])
		}
		return row{name: fmt.Sprintf("%s, %s: %s", k.name, size, strings.Join(commands, "+")), load: c.sending(ops...), writes: writes}
	}
	// Reads go first, while both sides hold the same data.
	rows := []row{newRow(false, k.read), newRow(true, k.writes...)}
	return dataset{keys: keys, fill: k.fill, members: k.members, flotillaOnly: k.flotillaOnly, rows: rows}
}
