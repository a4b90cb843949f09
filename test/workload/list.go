package workload

import "strings"

var _ = register(Family{
	Name: "list", Type: "list",
	Ops: []Op{
		{24, func(g *Gen) string { return Words(g.OneOf("LPUSH", "RPUSH"), g.Key(), listElements(g)) }},
		{4, func(g *Gen) string { return Words(g.OneOf("LPUSHX", "RPUSHX"), g.Key(), listElements(g)) }},
		{14, func(g *Gen) string { return Words(g.OneOf("LPOP", "RPOP"), g.Key(), g.Maybe(g.Index())) }},
		{4, func(g *Gen) string { return Words(g.OneOf("BLPOP", "BRPOP"), g.Some(g.Key), listTimeout(g)) }},
		{6, func(g *Gen) string {
			name := g.OneOf("LMPOP", Words("BLMPOP", listTimeout(g)))
			return Words(name, g.Counted(g.Key), listEnd(g), g.Maybe("COUNT", g.Index()))
		}},
		{5, func(g *Gen) string { return Words("LMOVE", g.Key(), g.Key(), listEnd(g), listEnd(g)) }},
		{3, func(g *Gen) string { return Words("BLMOVE", g.Key(), g.Key(), listEnd(g), listEnd(g), listTimeout(g)) }},
		{2, func(g *Gen) string { return Words("RPOPLPUSH", g.Key(), g.Key()) }},
		{2, func(g *Gen) string { return Words("BRPOPLPUSH", g.Key(), g.Key(), listTimeout(g)) }},
		{2, func(g *Gen) string { return Words("LLEN", g.Key()) }},
		{4, func(g *Gen) string { return Words("LINDEX", g.Key(), g.Index()) }},
		{6, func(g *Gen) string { return Words("LRANGE", g.Key(), g.Index(), g.Index()) }},
		{4, func(g *Gen) string { return Words("LTRIM", g.Key(), g.Index(), g.Index()) }},
		{6, func(g *Gen) string { return Words("LSET", g.Key(), g.Index(), listElement(g)) }},
		{6, func(g *Gen) string { return Words("LREM", g.Key(), g.Index(), listElement(g)) }},
		{10, func(g *Gen) string {
			return Words("LINSERT", g.Key(), g.OneOf("BEFORE", "AFTER"), listElement(g), listElement(g))
		}},
		{8, func(g *Gen) string {
			options := g.Shuffle(g.Maybe("RANK", g.Index()), g.Maybe("COUNT", g.Index()), g.Sometimes(30, "MAXLEN", g.Index()))
			return Words("LPOS", g.Key(), listElement(g), options)
		}},
		{6, func(g *Gen) string { return Words("OBJECT", "ENCODING", g.Key()) }},
	},
	Rules: Rules{
		"linsert": func(c Command) Rule { return Rule{Then: makeRoom(c.Arg(1), c.Arg(4))} },
		"lset": func(c Command) Rule {
			// Redis cuts the index to 32 bits, and so overwrites an element that was not named.
			index, _ := c.Int(2)
			return Rule{Then: makeRoom(c.Arg(1), c.Arg(3)), Skip: index != int64(int32(index))}
		},
	},
	Dump: []string{"LRANGE $key 0 -1", "OBJECT ENCODING $key"},
	Scripts: []string{`
		RPUSH {t}a 0 63 64 16384 4611686018427387903 4611686018427387904 -1 007 "\x80" "\xc0" "\xc0\x81" ""
		LRANGE {t}a -100 100
		LPOS {t}a "\x80"
		LPOS {t}a 0 RANK -9223372036854775808
		LREM {t}a -9223372036854775808 0
		LPOP {t}a 0
		LPOP {t}a 1 2
		LPOP {t}absent 0
		SET {t}s v
		LMOVE {t}a {t}s LEFT LEFT
		LMOVE {t}absent {t}s LEFT LEFT
		BLPOP {t}absent {t}s {t}a 0
		BLMOVE {t}absent {t}a LEFT LEFT 0
		BLMPOP x 0 {t}a LEFT
		RPUSH {t}one x
		EXPIRE {t}one 1000
		RPOPLPUSH {t}one {t}one
		TTL {t}one
		LTRIM {t}one 1 0
		EXISTS {t}one`, `
		RPUSH k ` + Seq("#", 2100) + `
		OBJECT ENCODING k
		RPUSH k ` + strings.Repeat("x", 2013) + `
		OBJECT ENCODING k
		RPOP k
		RPUSH k ` + strings.Repeat("x", 2014) + `
		OBJECT ENCODING k
		LTRIM k 0 1405
		OBJECT ENCODING k
		RPOP k
		OBJECT ENCODING k`, `
		RPUSH k 1 2 3 4 5 ` + strings.Repeat("x", 8170) + `
		OBJECT ENCODING k
		LMOVE k k LEFT LEFT
		OBJECT ENCODING k`,
	},
})

// makeRoom follows LSET and LINSERT. Redis makes room for their element even if it then does not
// add it, which can turn a listpack into a quicklist. Pushing the element does that on both sides.
func makeRoom(key, element string) Command { return Command{"RPUSHX", key, element} }

func listEnd(g *Gen) string { return g.OneOf("LEFT", "RIGHT") }

func listTimeout(g *Gen) string {
	if g.Chance(10) {
		return g.OneOf("-1", "-0.0001", "1e300", "inf", "nan", "x", "")
	}
	return g.OneOf("0", "1", "0.01")
}

// listElement is mostly one of a few, and now and then a good part of a node, or more than one.
func listElement(g *Gen) string {
	switch n := g.Rand.IntN(100); {
	case n < 1:
		return strings.Repeat("L", g.N(8170, 8200))
	case n < 5:
		return strings.Repeat("l", 500*g.N(1, 8)+g.N(0, 1)*g.N(70, 95))
	case n < 15:
		return g.Value()
	case n < 30:
		return g.Member()
	}
	return g.Int(0, 6)
}

func listElements(g *Gen) string {
	if g.Chance(1) {
		return g.Repeat(g.N(60, 140), g.Distinct(strings.Repeat("e", 60)))
	}
	return g.Some(func() string { return listElement(g) })
}
