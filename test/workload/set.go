package workload

import (
	"math"
	"strconv"
	"strings"
)

// setResultKey takes the results of SUNIONSTORE and its kin, and no other family touches it.
// A compact set that was filled from a hash table has an order that is each server's own.
const setResultKey = HashTag + "set-result"

var _ = register(Family{
	Name: "set", Type: "set",
	Ops: []Op{
		{14, func(g *Gen) string { return Words("SADD", g.Key(), setMembers(g)) }},
		{6, func(g *Gen) string { return Words("SREM", g.Key(), setMembers(g)) }},
		{4, func(g *Gen) string { return Words("SMOVE", g.Key(), g.Key(), g.Member()) }},
		{2, func(g *Gen) string { return Words("SPOP", g.Key(), g.Maybe(sampleCount(g))) }},
		{4, func(g *Gen) string { return Words("SRANDMEMBER", g.Key(), g.Sometimes(80, sampleCount(g))) }},
		{6, func(g *Gen) string { return Words(g.OneOf("SMEMBERS", "SCARD"), g.OneOf(g.Key(), setResultKey)) }},
		{6, func(g *Gen) string { return Words("OBJECT", "ENCODING", g.OneOf(g.Key(), setResultKey)) }},
		{3, func(g *Gen) string { return Words("SISMEMBER", g.Key(), g.Member()) }},
		{2, func(g *Gen) string { return Words("SMISMEMBER", g.Key(), g.Some(g.Member)) }},
		{3, func(g *Gen) string { return Words("SSCAN", g.Key(), g.Cursor(), g.ScanOptions()) }},
		{6, func(g *Gen) string { return Words(g.OneOf("SINTER", "SUNION", "SDIFF"), g.Some(g.Key)) }},
		{3, func(g *Gen) string { return Words("SINTERCARD", g.Counted(g.Key), g.Maybe("LIMIT", g.Index())) }},
		{8, func(g *Gen) string {
			return Words(g.OneOf("SINTERSTORE", "SUNIONSTORE", "SDIFFSTORE"), g.OneOf(g.Key(), setResultKey),
				g.Some(g.Key), g.Sometimes(10, setResultKey))
		}},
	},
	Rules: Rules{
		"smembers": func(c Command) Rule { return setListing(c.Arg(1), Unordered) },
		"sdiff":    func(c Command) Rule { return setListing(c.Arg(1), Unordered) },
		"sinter":   Always(Unordered),
		"sunion":   Always(Unordered),
		"sscan":    func(c Command) Rule { return setListing(c.Arg(1), Scan(c, 2, Unordered)) },
		"spop": func(c Command) Rule {
			return Rule{Probe: Command{"SMEMBERS", c.Arg(1)}, Compare: Sample(1, true), Then: Command{"DEL", c.Arg(1)}}
		},
		"srandmember": func(c Command) Rule { return sampleRule(c, "SMEMBERS", 1) },
		"sdiffstore":  setStoreRule,
		"sinterstore": setStoreRule,
		"sunionstore": setStoreRule,
	},
	Dump: []string{"SMEMBERS $key", "OBJECT ENCODING $key"},
	Scripts: []string{`
		SADD k 3 -70000 1 9223372036854775807 -9223372036854775808
		SMEMBERS k
		SADD k 01 -0 2
		SMEMBERS k
		SREM k 01 -0
		OBJECT ENCODING k
		SRANDMEMBER k -9223372036854775808
		SADD k ` + strings.Repeat("x", 64) + `
		OBJECT ENCODING k
		SADD k ` + strings.Repeat("x", 65) + `
		OBJECT ENCODING k`, `
		SADD k ` + Seq("#", 512) + `
		OBJECT ENCODING k
		SADD k 512
		OBJECT ENCODING k
		SADD j ` + Seq("#", 127) + `
		SADD j a
		OBJECT ENCODING j
		SADD j b
		OBJECT ENCODING j
		SADD i ` + Seq("a", 129) + `
		OBJECT ENCODING i`, `
		SADD {t}a z 3 y 1 x
		SADD {t}b 1 x 2 3
		SADD {t}c 9 3 1
		SUNIONSTORE {t}d {t}c {t}a {t}b
		SMEMBERS {t}d
		SINTERSTORE {t}d {t}a {t}b
		SMEMBERS {t}d
		SINTERSTORE {t}d {t}a {t}b {t}c
		OBJECT ENCODING {t}d
		SDIFFSTORE {t}a {t}a {t}c
		SMEMBERS {t}a
		SDIFFSTORE {t}a {t}a {t}b {t}a
		EXISTS {t}a
		SMOVE {t}c {t}c 9
		SMOVE {t}c {t}a 9
		OBJECT ENCODING {t}a`,
	},
})

func setMembers(g *Gen) string {
	n := g.Size(128, 512)
	switch {
	case n > 4:
		return g.Repeat(n, g.Distinct(g.OneOf("", "", "m")))
	case g.Chance(40):
		return g.Repeat(n, func() string { return strconv.Itoa(g.N(-3, 12) << (15 * g.N(0, 3))) })
	}
	return g.Repeat(n, g.Member)
}

func setListing(key string, loose Compare) Rule {
	if key == setResultKey {
		return Rule{Compare: loose}
	}
	return InOrderIfCompact(key, loose)
}

func setStoreRule(c Command) Rule { return Rule{Racy: c.Arg(1) != setResultKey} }

func sampleCount(g *Gen) string { return g.OneOf(g.Index(), g.Index(), g.Int(-20, 600)) }

// sampleRule is for "command key [count ...]", which draws from what the command listing shows.
func sampleRule(c Command, listing string, width int) Rule {
	return Rule{
		Probe: Command{listing, c.Arg(1)}, Compare: Sample(width, !c.Between(2, math.MinInt64, -1)),
		Skip: c.Between(2, math.MinInt64+1, -1000),
	}
}
