package workload

import (
	"bytes"
	"strings"
)

var _ = register(Family{
	Name: "sort", Type: "list", With: []string{"list", "set", "zset", "hash", "strings"},
	Ops: []Op{
		{6, func(g *Gen) string { return Words("RPUSH", g.Key(), g.Some(sortElement(g))) }},
		{4, func(g *Gen) string { return Words("SADD", g.Key(), g.Some(sortElement(g))) }},
		{4, func(g *Gen) string { return Words("ZADD", g.Key(), g.Some(g.Float, sortElement(g))) }},
		{3, func(g *Gen) string { return Words("DEL", g.Key()) }},
		{4, func(g *Gen) string { return Words("SET", HashTag+"w"+g.Int(0, 8), sortElement(g)()) }},
		{4, func(g *Gen) string { return Words("HSET", HashTag+"h"+g.Int(0, 8), "f", sortElement(g)()) }},
		{30, func(g *Gen) string {
			get := func() string { return g.Sometimes(30, "GET", sortPattern(g)) }
			options := g.Shuffle(g.Maybe("BY", sortPattern(g)), g.Sometimes(30, "LIMIT", g.Index(), g.Index()), get(), get(),
				g.Maybe(g.OneOf("ASC", "DESC")), g.Sometimes(30, "ALPHA"), g.Sometimes(20, "STORE", g.KeyOf("list")))
			return Words(g.OneOf("SORT", "SORT", "SORT_RO"), g.OneOf(g.Key(), g.Key(), g.AnyKey()), options)
		}},
	},
	Rules: Rules{"sort": sortRule, "sort_ro": sortRule},
	Scripts: []string{`
		RPUSH {t}a 3 1 4 2
		MSET {t}w1 pear {t}w2 "" {t}w3 apple
		SORT {t}a BY {t}w* ALPHA GET # GET {t}w* STORE {t}b
		LRANGE {t}b 0 -1
		OBJECT ENCODING {t}b
		SORT {t}a BY {t}w* ALPHA DESC LIMIT 1 2 STORE {t}a
		LRANGE {t}a 0 -1
		SORT {t}a BY {t}w*
		SORT {t}absent STORE {t}b
		EXISTS {t}b
		SADD {t}s b 10 a 9
		SORT {t}s BY nosort DESC STORE {t}b
		LRANGE {t}b 0 -1
		RPUSH {t}n " 2" "" "1\x00x" 0x10 -inf 1e1
		SORT {t}n
		RPUSH {t}n 5e-324
		SORT {t}n`,
	},
})

func sortElement(g *Gen) func() string {
	return func() string {
		if g.Chance(8) {
			return g.OneOf(g.Float(), g.Float(), g.Value())
		}
		return g.Int(0, 10)
	}
}

func sortPattern(g *Gen) string {
	if g.Chance(20) {
		return "#"
	}
	return HashTag + g.OneOf("w*", "w*", "w*", "h*->f", "h*->f", "h*", "w*->f", "w*->", "w**", "w1", "strings*", "hash*->m1")
}

// Redis fails a numeric sort if errno is ERANGE beforehand, from an earlier command or from
// converting a sorted set with a subnormal score. So a probe, marked by this pattern, does the
// converting, and is followed by a command that clears errno as it reads its timeout.
const clearErrno = "clear-errno"

func sortRule(c Command) Rule {
	if c.Arg(3) == clearErrno {
		return Rule{Then: Command{"BLPOP", HashTag + "absent", "1"}}
	}
	key, unsorted, refused := c.Arg(1), false, false
	for i := 2; i+1 < len(c); i++ {
		pattern := c[i+1]
		switch by := c.Is(i, "BY"); {
		case by && !strings.Contains(pattern, "*"):
			unsorted = true
		case by, c.Is(i, "GET") && pattern != "#":
			refused = refused || !strings.HasPrefix(pattern, HashTag) || !strings.HasPrefix(key, HashTag)
		}
	}
	var rule Rule
	switch {
	case unsorted:
		rule = InOrderIfCompact(key, sameHeader)
	case c.Has("ALPHA") && c.Has("BY"):
		// Redis leaves elements of equal weight in no particular order.
		rule = Rule{Compare: sameHeader, Racy: c.Has("STORE")}
	case c.Has("ALPHA"):
		rule.Compare = Leaves(sameBeforeZeroByte)
	default:
		rule.Probe = Command{"SORT_RO", key, "BY", clearErrno, "LIMIT", "0", "0"}
	}
	// Redis turns a sorted set into a skiplist to sort it. This rebuilds one, and touches no other type.
	rule.Then = Command{"ZRANGESTORE", key, key, "0", "-1"}
	// A standalone Redis follows patterns that a cluster refuses.
	rule.Skip = refused
	return rule
}

// sameBeforeZeroByte accepts strings that Redis's collation cannot tell apart.
func sameBeforeZeroByte(r Replies) bool {
	want, _, _ := bytes.Cut(r.Want.Text, []byte{0})
	got, _, _ := bytes.Cut(r.Got.Text, []byte{0})
	return bytes.Equal(want, got)
}
