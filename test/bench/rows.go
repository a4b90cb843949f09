package main

import (
	"fmt"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/flotilla-kv/flotilla/cmd/flotilla/load"
)

const (
	usualClients = 48
	// minKeys is enough for every master to have some, however small the scale.
	minKeys = 100
)

// A crowd is a number of clients and the length of their pipelines.
type crowd struct{ clients, pipeline int }

func (c crowd) String() string {
	switch {
	case c.pipeline > 1:
		return fmt.Sprintf("%d clients, pipeline %d", c.clients, c.pipeline)
	case c.clients == 1:
		return "1 client"
	}
	return fmt.Sprintf("%d clients", c.clients)
}

func (c crowd) sending(cycle ...load.Op) load.Load {
	return load.Load{Clients: c.clients, Pipeline: c.pipeline, Cycle: cycle}
}

func value(bytes int) string { return strings.Repeat("v", bytes) }

func (o options) spread(prefix string, count int) func([]load.Master) load.Keys {
	return func(masters []load.Master) load.Keys {
		return load.Spread(masters, "bench:"+prefix+":", max(minKeys, o.scaled(count)))
	}
}

// stringRows returns a row of SET and one of GET for each crowd.
func (o options) stringRows(keys, valueBytes int, crowds ...crowd) dataset {
	set, get := load.Parse("SET <key>", value(valueBytes)), load.Parse("GET <key>")
	d := dataset{keys: o.spread("string", keys), fill: load.Fill{Once: set}}
	size := strings.Replace(humanize.IBytes(uint64(valueBytes)), ".0", "", 1)
	for _, op := range []load.Op{set, get} {
		for _, c := range crowds {
			d.rows = append(d.rows, row{name: fmt.Sprintf("%s %s, %v", op[0], size, c), load: c.sending(op), writes: op[0] == "SET"})
		}
	}
	return d
}
