package load

import "slices"

// A Workload is a kind of traffic, on keys that it makes itself and keeps at about their size.
type Workload struct {
	Name string
	// Fill is sent once for each key, beforehand.
	Fill Op
	// Load lacks the clients and the pipeline.
	Load   Load
	Writes bool
}

// Workloads returns those that users can ask for by name.
func Workloads(value string) []Workload {
	get, set := Parse("GET <key>"), Parse("SET <key>", value)
	hset, incr, zadd := Parse("HSET <key> <member>", value), Parse("INCR <key>"), Parse("ZADD <key> <score> <member>")
	push := Parse("RPUSH <key>", value)
	return []Workload{
		{"set", set, Load{Cycle: []Op{set}}, true},
		{"get", set, Load{Cycle: []Op{get}}, false},
		{"mixed", set, Load{Cycle: append(slices.Repeat([]Op{get}, 9), set), Independent: true}, true},
		{"incr", incr, Load{Cycle: []Op{incr}}, true},
		{"hset", hset, Load{Cycle: []Op{hset}}, true},
		{"zadd", zadd, Load{Cycle: []Op{zadd}}, true},
		{"queue", push, Load{Cycle: []Op{push, Parse("LPOP <key>")}}, true},
	}
}
