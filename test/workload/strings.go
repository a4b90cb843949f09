package workload

import (
	"fmt"
	"strings"
	"time"
)

var _ = register(Family{
	Name: "strings", Type: "string",
	Ops: []Op{
		{10, func(g *Gen) string { return Words("SET", g.Key(), g.Value()) }},
		{12, func(g *Gen) string {
			condition := g.Maybe(g.OneOf("NX", "XX"))
			clash := g.Sometimes(10, g.OneOf("NX", "XX", "GET", expiryOption(g, "KEEPTTL")))
			return Words("SET", g.Key(), g.Value(), g.Shuffle(condition, g.Maybe("GET"), g.Maybe(expiryOption(g, "KEEPTTL")), clash))
		}},
		{2, func(g *Gen) string { return Words("SETNX", g.Key(), g.Value()) }},
		{2, func(g *Gen) string { return Words("SETEX", g.Key(), g.TTL(time.Second), g.Value()) }},
		{2, func(g *Gen) string { return Words("PSETEX", g.Key(), g.TTL(time.Millisecond), g.Value()) }},
		{2, func(g *Gen) string { return Words("GETSET", g.Key(), g.Value()) }},
		{4, func(g *Gen) string { return Words(g.OneOf("MSET", "MSETNX"), g.Some(g.Key, g.Value)) }},
		{10, func(g *Gen) string { return Words(g.OneOf("GET", "GET", "STRLEN"), g.Key()) }},
		{3, func(g *Gen) string { return Words("MGET", g.Some(g.AnyKey)) }},
		{3, func(g *Gen) string { return Words("GETDEL", g.Key()) }},
		{4, func(g *Gen) string {
			return Words("GETEX", g.Key(), g.Sometimes(80, expiryOption(g, "PERSIST")), g.Sometimes(10, expiryOption(g, "PERSIST")))
		}},
		{4, func(g *Gen) string { return Words("APPEND", g.Key(), g.Value()) }},
		{4, func(g *Gen) string { return Words("SETRANGE", g.Key(), g.Index(), g.Value()) }},
		{5, func(g *Gen) string { return Words(g.OneOf("GETRANGE", "SUBSTR"), g.Key(), g.Index(), g.Index()) }},
		{5, func(g *Gen) string { return Words(g.OneOf("INCR", "DECR"), g.Key()) }},
		{5, func(g *Gen) string {
			return Words(g.OneOf("INCRBY", "DECRBY"), g.Key(), g.OneOf(g.Index(), g.EdgeInt()))
		}},
		{5, func(g *Gen) string { return Words("INCRBYFLOAT", g.Key(), g.OneOf(g.Float(), longDouble(g))) }},
		{2, func(g *Gen) string { return Words("SET", g.Key(), longDouble(g)) }},
		// Around the length at which a string is no longer stored beside its key.
		{1, func(g *Gen) string { return Words("SET", g.Key(), g.Text(g.N(254, 259)), g.Maybe("KEEPTTL")) }},
		{4, func(g *Gen) string {
			return Words("LCS", g.Key(), g.Key(), g.Shuffle(g.Sometimes(20, "LEN"), g.Maybe("IDX"),
				g.Maybe("MINMATCHLEN", g.Index()), g.Maybe("WITHMATCHLEN")))
		}},
		{4, func(g *Gen) string { return Words("OBJECT", "ENCODING", g.Key()) }},
	},
	Rules: Rules{
		"set":    racyExpiryOption,
		"getex":  racyExpiryOption,
		"setex":  racyTTL(time.Second),
		"psetex": racyTTL(time.Millisecond),
		"setrange": func(c Command) Rule {
			return Rule{Skip: c.Between(2, 1000, 512<<20)} // Valid, but the value would be huge.
		},
	},
	Dump: []string{"GET $key", "OBJECT ENCODING $key"},
	Scripts: []string{`
		SET k 9223372036854775807
		OBJECT ENCODING k
		INCR k
		DECRBY k -9223372036854775808
		APPEND k 0
		OBJECT ENCODING k
		SET k ` + strings.Repeat("x", 44) + `
		OBJECT ENCODING k
		SET k ` + strings.Repeat("x", 45) + `
		OBJECT ENCODING k`, `
		SETRANGE k 5 ""
		EXISTS k
		SETRANGE k 536870912 x
		SETRANGE k 3 abc
		GETRANGE k -100 -200
		GETRANGE k 0 -100
		GETRANGE k 2 100`, `
		SET k 10.5 EX 1000
		INCRBYFLOAT k 0.1
		INCRBYFLOAT k 5.0e3
		INCRBYFLOAT k inf
		TTL k
		SET k v KEEPTTL
		TTL k
		GETSET k w
		TTL k
		SET k v EX 9223372036854775807
		SET k v PXAT 1 GET
		EXISTS k`, `
		MSET {t}a ohmytext {t}b mynewtext
		LCS {t}a {t}b
		LCS {t}a {t}b IDX MINMATCHLEN 4 WITHMATCHLEN
		LCS {t}a {t}b IDX LEN
		LCS {t}a {t}absent IDX
		SETRANGE {t}a 11584 x
		SETRANGE {t}b 11584 x
		LCS {t}a {t}b LEN`, `
		SETRANGE k 16380 abcdefgh
		APPEND k ijk
		GETRANGE k 16375 -1
		SETRANGE k 40000 z
		GETRANGE k 32760 32775
		GETRANGE k -3 9223372036854775807
		INCR k
		INCRBYFLOAT k 1
		STRLEN k`, `
		INCRBYFLOAT k 1.19e4932
		INCRBYFLOAT k 1e-4950
		INCRBYFLOAT k 1.83e-4951
		INCRBYFLOAT k 1.82e-4951
		INCRBYFLOAT k 0x1p-16446
		INCRBYFLOAT k 0x1.8p-16446
		INCRBYFLOAT k 0x1p16384
		INCRBYFLOAT k 0e99999999999999999999
		INCRBYFLOAT k 1e99999999999999999999
		INCRBYFLOAT k -1e-18
		INCRBYFLOAT k 0x.8
		INCRBYFLOAT k 0x
		INCRBYFLOAT k .
		INCRBYFLOAT k +-1
		INCRBYFLOAT k 1.2.3
		INCRBYFLOAT k "1\x00"
		SET k 1.18e4932
		INCRBYFLOAT k 1.18e4932
		INCRBYFLOAT k -1.18e4932
		OBJECT ENCODING k`,
	},
})

var _ = register(Family{
	Name: "conditional", Type: "string", Oracle: Redis88,
	Ops: []Op{
		{4, func(g *Gen) string { return Words("SET", g.Key(), lockToken(g)) }},
		{10, func(g *Gen) string {
			return Words("SET", g.Key(), lockToken(g), g.Shuffle(valueCondition(g), g.Maybe("GET"),
				g.Maybe(expiryOption(g, "KEEPTTL")), g.Sometimes(10, g.OneOf("NX", "XX", valueCondition(g)))))
		}},
		{6, func(g *Gen) string { return Words("DELEX", g.Key(), g.Sometimes(85, valueCondition(g))) }},
		{4, func(g *Gen) string { return Words(g.OneOf("GET", "PEXPIRETIME"), g.Key()) }},
	},
	Rules: Rules{
		// The error for an unknown condition lists ours, and Redis has two more.
		"delex": func(c Command) Rule { return Rule{Skip: len(c) == 4 && !c.Is(2, "IFEQ") && !c.Is(2, "IFNE")} },
	},
	Dump: []string{"GET $key"},
	Scripts: []string{`
		SADD k a
		SET k v IFEQ a NX
		SET k v IFNE a XX
		SET k v IFEQ a
		SET k v IFNE a
		DELEX k IFEQ a
		DELEX k IFNE a
		DELEX k`,
	},
})

// longDouble returns a number with about as many digits as a long double holds.
func longDouble(g *Gen) string {
	sign, digits := g.OneOf("", "-"), g.Rand.Uint64()>>g.N(0, 63)
	if g.Chance(15) {
		return fmt.Sprintf("%s0x%x.%xp%d", sign, digits, g.N(0, 255), g.N(-90, 10))
	}
	return fmt.Sprintf("%s%d.%de%d", sign, digits, g.N(0, 999), g.N(-30, 5))
}

func lockToken(g *Gen) string { return g.OneOf("a", "b", "7", "07", "") }

func valueCondition(g *Gen) string { return Words(g.OneOf("IFEQ", "IFNE"), lockToken(g)) }

// expiryOption returns one of the ways to give SET or GETEX a deadline, or the other word.
func expiryOption(g *Gen, other string) string {
	return g.OneOf(other, Words("EX", g.TTL(time.Second)), Words("PX", g.TTL(time.Millisecond)),
		Words("EXAT", g.Deadline(time.Second)), Words("PXAT", g.Deadline(time.Millisecond)))
}

func racyExpiryOption(c Command) Rule {
	for i := range c {
		if c.Is(i, "EX") && c.RacyTTL(i+1, time.Second) || c.Is(i, "PX") && c.RacyTTL(i+1, time.Millisecond) ||
			c.Is(i, "EXAT") && c.RacyDeadline(i+1, time.Second) || c.Is(i, "PXAT") && c.RacyDeadline(i+1, time.Millisecond) {
			return Rule{Racy: true}
		}
	}
	if c.Has("EXAT") || c.Has("PXAT") {
		// Redis counts a key that was set with a past deadline until something looks at it.
		return Rule{Then: Command{"EXISTS", c.Arg(1)}}
	}
	return Rule{}
}
