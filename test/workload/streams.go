package workload

import (
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	// Against Redis's clock an entry is either fresh or made far older than farIdleMs.
	farIdleMs  = 1_000_000_000
	maxIDPart  = "18446744073709551615"
	lastIDEver = maxIDPart + "-" + maxIDPart
)

var _ = register(Family{
	Name: "stream", Type: "stream",
	Ops: []Op{
		{60, func(g *Gen) string {
			options := g.Shuffle(g.Sometimes(5, "NOMKSTREAM"), g.Sometimes(6, streamTrim(g)))
			return Words("XADD", g.Key(), options, newEntryID(g), streamFields(g))
		}},
		{4, func(g *Gen) string { return Words("XTRIM", g.Key(), streamTrim(g), g.Sometimes(3, streamTrim(g))) }},
		{6, func(g *Gen) string { return Words("XDEL", g.Key(), entryIDs(g)) }},
		{1, func(g *Gen) string { return Words("XLEN", g.Key()) }},
		{4, func(g *Gen) string { return Words("XRANGE", g.Key(), rangeID(g, "-"), rangeID(g, "+"), streamCount(g)) }},
		{4, func(g *Gen) string {
			return Words("XREVRANGE", g.Key(), rangeID(g, "+"), rangeID(g, "-"), streamCount(g))
		}},
		{2, func(g *Gen) string {
			return Words("XSETID", g.Key(), entryID(g), g.Shuffle(g.Maybe("ENTRIESADDED", g.Index()), g.Maybe("MAXDELETEDID", entryID(g))))
		}},
		{5, func(g *Gen) string {
			return Words("XREAD", g.Shuffle(streamCount(g), streamBlock(g), g.Sometimes(3, g.OneOf("NOACK", Words("GROUP", "g", "c")))),
				streamSources(g, "$", "+"))
		}},
		{14, func(g *Gen) string {
			group := g.Sometimes(98, "GROUP", groupName(g), consumerName(g))
			return Words("XREADGROUP", g.Shuffle(group, streamCount(g), streamBlock(g), g.Sometimes(15, "NOACK")),
				streamSources(g, ">", ">", ">", ">", "0"))
		}},
		{6, func(g *Gen) string {
			return Words("XGROUP", "CREATE", g.Key(), groupName(g), g.OneOf("0", "$", entryID(g)), g.Shuffle(g.Maybe("MKSTREAM"), entriesRead(g)))
		}},
		{2, func(g *Gen) string {
			return Words("XGROUP", "SETID", g.Key(), groupName(g), g.OneOf("0", "$", "-", entryID(g)), entriesRead(g))
		}},
		{1, func(g *Gen) string { return Words("XGROUP", "DESTROY", g.Key(), groupName(g)) }},
		{2, func(g *Gen) string {
			return Words("XGROUP", g.OneOf("CREATECONSUMER", "DELCONSUMER"), g.Key(), groupName(g), consumerName(g))
		}},
		{4, func(g *Gen) string { return Words("XACK", g.Key(), groupName(g), entryIDs(g)) }},
		{5, func(g *Gen) string {
			return Words("XPENDING", g.Key(), groupName(g), g.Sometimes(75, g.Maybe("IDLE", minIdle(g)),
				rangeID(g, "-"), rangeID(g, "+"), g.Index(), g.Maybe(consumerName(g))))
		}},
		{6, func(g *Gen) string {
			age := g.OneOf(Words("IDLE", g.OneOf("5000000000", g.Index())), Words("TIME", g.Deadline(time.Millisecond)))
			return Words("XCLAIM", g.Key(), groupName(g), consumerName(g), minIdle(g), entryIDs(g), g.Shuffle(g.Maybe(age),
				g.Maybe("FORCE"), g.Maybe("JUSTID"), g.Sometimes(20, "RETRYCOUNT", g.Index()), g.Sometimes(10, "LASTID", entryID(g))))
		}},
		{4, func(g *Gen) string {
			return Words("XAUTOCLAIM", g.Key(), groupName(g), consumerName(g), minIdle(g), rangeID(g, "-"),
				g.Shuffle(streamCount(g), g.Maybe("JUSTID")))
		}},
		{2, func(g *Gen) string { return Words("XINFO", "STREAM", g.Key(), g.Maybe("FULL", streamCount(g))) }},
		{6, func(g *Gen) string { return Words("XINFO", "GROUPS", g.Key()) }},
		{2, func(g *Gen) string { return Words("XINFO", "CONSUMERS", g.Key(), groupName(g)) }},
	},
	Rules: Rules{
		"xadd":       func(c Command) Rule { return Rule{Racy: c.Has("*")} },
		"xinfo":      Always(sameStreamInfo),
		"xack":       unwatched,
		"xgroup":     unwatched,
		"xreadgroup": unwatched,
		"xsetid":     unwatched,
		"xpending": func(c Command) Rule {
			return Rule{Compare: samePending, Racy: c.Is(3, "IDLE") && racyMinIdle(c, 4)}
		},
		"xclaim": func(c Command) Rule {
			rule := Rule{Unwatched: true, Racy: racyMinIdle(c, 4)}
			for i := range c {
				rule.Racy = rule.Racy || c.Is(i, "IDLE") && c.Between(i+1, farIdleMs/2, farIdleMs) ||
					c.Is(i, "TIME") && c.RacyDeadline(i+1, time.Millisecond)
			}
			return rule
		},
		"xautoclaim": func(c Command) Rule {
			rule := Rule{Unwatched: true, Racy: racyMinIdle(c, 4)}
			for i := range c { // Redis allocates for the whole count, and may fail to.
				rule.Skip = rule.Skip || c.Is(i, "COUNT") && c.Between(i+1, 10_000_000, math.MaxInt64/16)
			}
			return rule
		},
	},
	Dump: []string{"XINFO STREAM $key FULL COUNT 0", "OBJECT ENCODING $key"},
	Scripts: []string{
		strings.Repeat("XADD k 1-* f v\n", 205) + `
		XTRIM k MAXLEN ~ 106
		XTRIM k MAXLEN ~ 0 LIMIT 99
		XDEL k 1-99 1-0
		XTRIM k MINID ~ 1-99
		XTRIM k MAXLEN ~ 105
		XREVRANGE k 1-201 1-198
		XTRIM k MINID 1-150
		XTRIM k MAXLEN ~ 0 LIMIT 54
		XINFO STREAM k`, `
		XADD k 5-1 a 1
		XADD k 5-2 a 2
		XDEL k 5-2
		XTRIM k MINID 5-2
		XREAD STREAMS k +
		XINFO STREAM k
		XADD k 5-3 b 4611686018427387904 -4611686018427387904 -4611686018427387905
		XADD k 99999999999999-0 a 3
		XADD k * a 4
		XADD k 99999999999999-` + maxIDPart + ` a 5
		XADD k 99999999999999-* a 6
		XADD k * a 6
		XADD k ` + lastIDEver + ` a 7
		XADD k * a 8
		XGROUP CREATE k g 0
		XREADGROUP GROUP g c STREAMS k >
		XREADGROUP GROUP g c STREAMS k 0
		XAUTOCLAIM k g d 0 - COUNT 5
		XAUTOCLAIM k g d 0 +
		XRANGE k (` + lastIDEver + ` +
		XRANGE k - (0-0
		XTRIM k MAXLEN 1
		XREAD STREAMS k k + $
		XINFO STREAM k FULL`,
	},
})

func unwatched(Command) Rule { return Rule{Unwatched: true} }

// racyMinIdle reports whether the clock could decide if an entry has been idle for argument i.
func racyMinIdle(c Command, i int) bool {
	return c.Between(i, 1, 1e15) && !c.Between(i, farIdleMs, farIdleMs)
}

func minIdle(g *Gen) string {
	if !g.HasOracle() {
		return g.OneOf("0", g.Int(1, 5000))
	}
	return g.OneOf("0", "0", "-1", strconv.Itoa(farIdleMs))
}

// entryID returns an ID from the few that streams mostly have, or rarely an odd one.
func entryID(g *Gen) string {
	switch n := g.Rand.IntN(100); {
	case n < 3:
		return g.OneOf("0-0", "-", "+", "$", ">", "1-", "-1", "1-2-3", "1--1", "1--01", "+1-+1", " 2- 1", "3-*", "(", "(-",
			lastIDEver, "2-"+maxIDPart, g.EdgeInt(), strings.Repeat("0", g.N(126, 127))+"1")
	case n < 10:
		return g.Int(0, 4)
	case n < 30:
		return g.Int(1, 3) + "-" + g.Int(0, 2)
	case n < 80:
		return "3-" + g.Int(0, 12)
	}
	return "3-" + g.Int(0, 80)
}

func entryIDs(g *Gen) string { return g.Some(func() string { return entryID(g) }) }

// newEntryID returns an ID for XADD, mostly such that a stream can go on growing.
func newEntryID(g *Gen) string {
	switch {
	case !g.HasOracle() && g.Chance(2):
		return "*"
	case g.Chance(10):
		return entryID(g)
	case g.Chance(20):
		return g.Int(0, 2) + "-*"
	}
	return "3-*"
}

func rangeID(g *Gen, open string) string { return g.OneOf(open, open, entryID(g), "("+entryID(g)) }

// streamFields returns mostly the same fields, and now and then enough bytes to fill a node.
func streamFields(g *Gen) string {
	switch n := g.Rand.IntN(100); {
	case n < 5:
		return Words("f", strings.Repeat("x", g.N(100, 4200)))
	case n < 7:
		return g.Repeat(g.N(60, 64), g.Distinct(""), g.Value)
	case n < 30:
		return g.Some(g.Member, g.Value)
	}
	return Words("f", g.Value(), "7", g.Value())
}

func streamTrim(g *Gen) string {
	how, limit := "~", g.Sometimes(30, "LIMIT", g.Int(-1, 30))
	if g.Chance(40) {
		how, limit = g.Maybe("="), g.Sometimes(10, limit)
	}
	return g.Shuffle(g.OneOf(Words("MAXLEN", how, g.Int(-1, 40)), Words("MINID", how, entryID(g))), limit)
}

func streamCount(g *Gen) string { return g.Maybe("COUNT", g.OneOf("1", "2", g.Index())) }

func streamBlock(g *Gen) string { return g.Sometimes(30, "BLOCK", g.OneOf("0", "100", g.Index())) }

// streamSources returns STREAMS with keys, and IDs that are mostly among the usual ones.
func streamSources(g *Gen, usual ...string) string {
	n := max(1, g.N(-2, 3))
	return Words("STREAMS", g.Repeat(n, g.Key), g.Repeat(n, func() string {
		if g.Chance(100 / len(usual)) {
			return entryID(g)
		}
		return g.OneOf(usual...)
	}))
}

func groupName(g *Gen) string {
	if g.Chance(3) {
		return g.OneOf("", "a\x00b", "a\r\nb")
	}
	return g.OneOf("g", "g", "g", "h")
}

func consumerName(g *Gen) string { return g.OneOf("ann", "ann", "bo", "b", "") }

func entriesRead(g *Gen) string { return g.Sometimes(30, "ENTRIESREAD", g.Index()) }

// samePending compares lists of pending entries, each of which ends in a time and a count.
func samePending(r Replies) bool {
	if !sameHeader(r) || len(r.Want.Items) == 0 {
		return false
	}
	for i, row := range r.Want.Items {
		columns := slices.Repeat([]Compare{Exact}, len(row.Items))
		if len(columns) >= 3 {
			columns[len(columns)-2] = Near(time.Millisecond)
		}
		if !Exact(r.Item(i)) && (len(columns) == 0 || !Tuple(columns...)(r.Item(i))) {
			return false
		}
	}
	return true
}

// sameStreamInfo compares replies of XINFO, but for the clock and the shape of Redis's radix tree.
func sameStreamInfo(r Replies) bool {
	if !sameHeader(r) || len(r.Want.Items) == 0 {
		return false
	}
	label := ""
	for i, item := range r.Want.Items {
		compare := sameStreamInfo
		switch label {
		case "radix-tree-keys", "radix-tree-nodes":
			compare = SameType
		case "idle", "inactive", "seen-time", "active-time":
			compare = Near(time.Millisecond)
		case "pending":
			compare = samePending
		}
		if !Exact(r.Item(i)) && !compare(r.Item(i)) {
			return false
		}
		label = string(item.Text)
	}
	return true
}
