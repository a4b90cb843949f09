package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/flotilla-kv/flotilla/cmd/flotilla/load"
)

const (
	longKeyBytes = 200
	manyKeys     = 10  // In an MGET or MSET.
	replyMembers = 500 // In a big reply.
)

var (
	plain = crowd{usualClients, 1}
	piped = crowd{usualClients, 16}
)

func (o options) wideRows() []dataset {
	return slices.Concat([]dataset{
		o.patternRows(),
		o.stringRows(goalKeys, 16, plain),
		o.stringRows(20_000, 1<<10, plain, piped),
		o.stringRows(1000, 16<<10, plain),
		o.stringRows(minKeys, 128<<10, plain),
		o.stringRows(minKeys, 1<<20, crowd{6, 1}),
		o.longKeyRows(), hotKeyRows(), o.multiKeyRows(),
	}, o.expiryRows(), o.bigReplyRows(), deliveryRows())
}

func setOp(options string) load.Op {
	return load.Parse("SET <key> " + value(goalBytes) + " " + options)
}

// mixed gives each op a key of its own.
func mixed(c crowd, ops ...load.Op) load.Load {
	l := c.sending(ops...)
	l.Independent = true
	return l
}

func inPattern(pattern load.Pattern, l load.Load) load.Load {
	l.Pattern = pattern
	return l
}

// patternRows are all that need only plain strings.
func (o options) patternRows() dataset {
	d := o.stringRows(goalKeys, goalBytes, crowd{1, 1}, crowd{6, 1}, plain, piped, crowd{manyClients, 1}, crowd{5000, 1})
	get, set := load.Parse("GET <key>"), setOp("")
	mostlyReads := append(slices.Repeat([]load.Op{get}, 9), set)
	d.rows = append(d.rows,
		row{name: "mixed: 9 GETs to a SET", load: mixed(plain, mostlyReads...)},
		row{name: "mixed: 9 GETs to a SET, pipeline 16", load: mixed(piped, mostlyReads...)},
		row{name: "mixed: GET and SET in turn", load: mixed(plain, get, set)},
		row{name: "mixed: GET and SET in turn, pipeline 16", load: mixed(piped, get, set)},
		row{name: "Zipf keys: GET, pipeline 16", load: inPattern(load.Zipf, piped.sending(get))},
		row{name: "Zipf keys: SET, pipeline 16", load: inPattern(load.Zipf, piped.sending(set))},
		row{name: "sequential keys: GET, pipeline 16", load: inPattern(load.Sequential, piped.sending(get))},
		row{name: "sequential keys: SET, pipeline 16", load: inPattern(load.Sequential, piped.sending(set))},
		// Each client has keys of its own, so no transaction is aborted.
		row{name: "WATCH and GET, then MULTI, SET and EXEC", load: inPattern(load.Sequential, plain.sending(
			load.Parse("WATCH <key> ; GET <key>"), slices.Concat(load.Parse("MULTI ;"), set, load.Parse("; EXEC"))))},
		row{name: "SCAN COUNT 100", load: plain.sending(load.Parse("SCAN <cursor> COUNT 100"))},
	)
	return d
}

func (o options) longKeyRows() dataset {
	d := o.stringRows(goalKeys, goalBytes, piped).named(fmt.Sprintf("keys of over %d B: ", longKeyBytes))
	d.keys = o.spread(strings.Repeat("k", longKeyBytes), goalKeys)
	return d
}

func hotKeyRows() dataset {
	get, incr := load.Parse("GET <key>"), load.Parse("INCR <key>")
	return dataset{
		keys: func(masters []load.Master) load.Keys { return load.Spread(masters, "bench:hot:", 1) },
		fill: load.Fill{Once: incr},
		rows: []row{
			{name: "one hot key: GET", load: plain.sending(get)},
			{name: "one hot key: INCR", load: plain.sending(incr)},
			{name: "one hot key: GET and INCR in turn", load: plain.sending(get, incr)},
		},
	}
}

func (o options) multiKeyRows() dataset {
	d, mset := dataset{keys: o.spread("multi", goalKeys/manyKeys)}, load.Parse("MSET")
	for i := range manyKeys {
		key := fmt.Sprint("<tag>", i)
		d.siblings, mset = append(d.siblings, key), append(mset, key, value(goalBytes))
	}
	d.fill.Once, d.rows = mset, []row{
		{name: fmt.Sprintf("MGET of %d keys", manyKeys), load: plain.sending(append(load.Parse("MGET"), d.siblings...))},
		{name: fmt.Sprintf("MSET of %d keys", manyKeys), load: plain.sending(mset)},
	}
	return d
}

func (o options) expiryRows() []dataset {
	lasting, brief := setOp("EX 3600"), setOp("PX 50")
	return []dataset{{
		keys: o.spread("ttl", goalKeys), fill: load.Fill{Once: lasting},
		rows: []row{
			{name: "keys with TTLs: GET, pipeline 16", load: piped.sending(load.Parse("GET <key>"))},
			{name: "keys with TTLs: TTL", load: plain.sending(load.Parse("TTL <key>"))},
			{name: "keys with TTLs: SET EX, pipeline 16", load: piped.sending(lasting)},
		},
	}, {
		keys: o.spread("expiring", typesKeys),
		rows: []row{
			{name: "keys that last 50 ms: SET PX, pipeline 16", load: piped.sending(brief)},
			{name: "keys that last 50 ms: SET PX and EXISTS in turn", load: mixed(plain, brief, load.Parse("EXISTS <key>"))},
		},
	}}
}

func (o options) bigReplyRows() (datasets []dataset) {
	reads := map[string]string{"hash": "HGETALL <key>", "list": "LRANGE <key> 0 -1", "set": "SMEMBERS <key>", "zset": "ZRANGE <key> 0 -1 WITHSCORES"}
	for _, k := range kinds(replyMembers) {
		if read := load.Parse(reads[k.name]); len(read) > 0 {
			r := row{name: fmt.Sprintf("big reply: %s of %d", read[0], replyMembers), load: plain.sending(read)}
			datasets = append(datasets, dataset{keys: o.spread(k.name, 300), fill: k.fill, members: k.members, rows: []row{r}})
		}
	}
	return datasets
}

// deliveryRows have four consumers to a producer, so that a job finds one waiting.
func deliveryRows() []dataset {
	jobs := func(name, create, add string, consume ...string) dataset {
		l := crowd{usualClients / 4, 1}.sending(load.Parse(add, value(goalBytes)))
		l.Consumers, l.Consume = usualClients/usualShards, cycle(consume...)
		return dataset{
			keys: func(masters []load.Master) load.Keys { return load.OnePerMaster(masters, "bench:jobs:") },
			fill: load.Fill{Once: load.Parse(create)}, rows: []row{{name: name, load: l}},
		}
	}
	return []dataset{
		jobs("queue: RPUSH to 48 waiting in BLPOP", "", "RPUSH <key>", "BLPOP <key> 0"),
		jobs("consumer group: XADD to 48 that XREADGROUP and XACK", "XGROUP CREATE <key> group $ MKSTREAM", "XADD <key> * job",
			"XREADGROUP GROUP group worker COUNT 1 BLOCK 0 STREAMS <key> >", "XACK <key> group <entry>"),
		pubSub(plain, 1), pubSub(crowd{usualShards, 1}, 100),
	}
}
