package workload

import (
	"strings"
	"time"
)

var _ = register(Family{
	Name: "hash", Type: "hash",
	Ops: []Op{
		{16, func(g *Gen) string { return Words(g.OneOf("HSET", "HSET", "HMSET"), g.Key(), hashPairs(g)) }},
		{3, func(g *Gen) string { return Words("HSETNX", g.Key(), g.Member(), g.Value()) }},
		{5, func(g *Gen) string { return Words(g.OneOf("HDEL", "HMGET"), g.Key(), g.Some(g.Member)) }},
		{4, func(g *Gen) string { return Words("HINCRBY", g.Key(), g.Member(), g.OneOf(g.Index(), g.EdgeInt())) }},
		{4, func(g *Gen) string { return Words("HINCRBYFLOAT", g.Key(), g.Member(), g.Float()) }},
		{5, func(g *Gen) string { return Words(g.OneOf("HGET", "HEXISTS", "HSTRLEN"), g.Key(), g.Member()) }},
		{8, func(g *Gen) string { return Words(g.OneOf("HGETALL", "HKEYS", "HVALS", "HLEN"), g.Key()) }},
		{3, func(g *Gen) string {
			return Words("HRANDFIELD", g.Key(), g.Sometimes(80, sampleCount(g), g.Maybe("WITHVALUES")))
		}},
		{3, func(g *Gen) string {
			return Words("HSCAN", g.Key(), g.Cursor(), g.Shuffle(g.ScanOptions(), g.Maybe("NOVALUES")))
		}},
		{3, func(g *Gen) string { return hashExpire(g, "HEXPIRE", g.TTL(time.Second)) }},
		{3, func(g *Gen) string { return hashExpire(g, "HPEXPIRE", g.TTL(time.Millisecond)) }},
		{4, func(g *Gen) string { return hashExpire(g, "HEXPIREAT", g.Deadline(time.Second)) }},
		{3, func(g *Gen) string { return hashExpire(g, "HPEXPIREAT", g.Deadline(time.Millisecond)) }},
		{2, func(g *Gen) string { return Words("HPERSIST", g.Key(), "FIELDS", g.Counted(g.Member)) }},
		{6, func(g *Gen) string {
			return Words(g.OneOf("HTTL", "HPTTL", "HEXPIRETIME", "HPEXPIRETIME"), g.Key(), "FIELDS", g.Counted(g.Member))
		}},
		{4, func(g *Gen) string { return Words("OBJECT", "ENCODING", g.Key()) }},
		// One long value is enough to make a hash table for good.
		{1, func(g *Gen) string { return Words("DEL", g.Key()) }},
	},
	Rules: Rules{
		"hgetall": func(c Command) Rule { return InOrderIfCompact(c.Arg(1), UnorderedPairs) },
		"hkeys":   func(c Command) Rule { return InOrderIfCompact(c.Arg(1), Unordered) },
		"hvals":   func(c Command) Rule { return InOrderIfCompact(c.Arg(1), Unordered) },
		"hscan": func(c Command) Rule {
			if c.Has("NOVALUES") {
				return InOrderIfCompact(c.Arg(1), Scan(c, 2, Unordered))
			}
			return InOrderIfCompact(c.Arg(1), Scan(c, 2, UnorderedPairs))
		},
		"hrandfield": func(c Command) Rule {
			if c.Is(3, "WITHVALUES") {
				return sampleRule(c, "HGETALL", 2)
			}
			return sampleRule(c, "HKEYS", 1)
		},
		"hexpire":      racyTTL(time.Second),
		"hpexpire":     racyTTL(time.Millisecond),
		"hexpireat":    racyDeadline(time.Second),
		"hpexpireat":   racyDeadline(time.Millisecond),
		"httl":         Always(Near(time.Second)),
		"hpttl":        Always(Near(time.Millisecond)),
		"hexpiretime":  Always(Near(time.Second)),
		"hpexpiretime": Always(Near(time.Millisecond)),
	},
	Dump: []string{"HGETALL $key", "OBJECT ENCODING $key", "HPEXPIRETIME $key FIELDS 16 " + Seq("m#", 16)},
	Scripts: []string{`
		HSET k ` + Seq("# v", 512) + `
		OBJECT ENCODING k
		HSETNX k 0 ` + strings.Repeat("x", 65) + `
		OBJECT ENCODING k
		HINCRBY k 512 1
		OBJECT ENCODING k
		HSET j f ` + strings.Repeat("x", 64) + `
		OBJECT ENCODING j
		HINCRBYFLOAT j n 1e70
		OBJECT ENCODING j
		HINCRBYFLOAT absent f inf
		EXISTS absent
		HRANDFIELD j 4611686018427387904 WITHVALUES
		HRANDFIELD j -4611686018427387904 WITHVALUES`, `
		HSET k a 1 b 2 c 3 d 4 e 5
		HEXPIRE k 100 FIELDS 1 absent
		OBJECT ENCODING k
		HPEXPIREAT k 7000000000002 FIELDS 2 c d
		HPEXPIREAT k 7000000000001 FIELDS 1 e
		HKEYS k
		HPEXPIREAT k 7000000000002 FIELDS 1 c
		HINCRBY k d 1
		HKEYS k
		HSET k e 6
		HPERSIST k FIELDS 3 c a absent
		HGETALL k
		HPEXPIREAT k 70368744177663 GT FIELDS 2 a d
		HPEXPIREAT k 70368744177664 FIELDS 1 a
		HEXPIRE k 70368744177 FIELDS 1 a
		HEXPIRE k -1 FIELDS 1 a
		HEXPIRE k 0 LT FIELDS 6 a b c d e a
		EXISTS k`,
	},
})

func hashPairs(g *Gen) string {
	if g.Chance(1) {
		return g.Repeat(g.N(500, 515), g.Distinct("m"), func() string { return g.Int(0, 9) })
	}
	return g.Some(g.Member, g.Value)
}

func hashExpire(g *Gen, command, when string) string {
	return Words(command, g.Key(), when, g.Maybe(g.OneOf("NX", "XX", "GT", "LT")), "FIELDS", g.Counted(g.Member))
}
