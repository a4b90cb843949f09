package workload

import "strings"

var _ = register(Family{
	Name: "zset", Type: "zset", With: []string{"set"},
	Ops: []Op{
		{14, func(g *Gen) string { return Words("ZADD", g.Key(), g.Some(g.Float, g.Member)) }},
		{3, func(g *Gen) string { return Words("ZADD", g.Key(), g.Some(zeroScore, g.Member)) }},
		{8, func(g *Gen) string {
			score := zeroScore
			if g.Chance(60) {
				score = func() string { return g.Int(-10, 10) }
			}
			return Words("ZADD", g.Key(), g.Sometimes(10, "XX"), g.Repeat(g.Size(128), score, g.Distinct("m")))
		}},
		{12, func(g *Gen) string {
			flags := g.Repeat(g.N(1, 3), func() string { return g.OneOf("NX", "XX", "GT", "LT", "CH", "INCR") })
			return Words("ZADD", g.Key(), flags, g.Repeat(g.N(1, 2), g.Float, g.Member))
		}},
		{5, func(g *Gen) string { return Words("ZINCRBY", g.Key(), g.Float(), g.Member()) }},
		{4, func(g *Gen) string { return Words("ZREM", g.Key(), g.Some(g.Member)) }},
		{2, func(g *Gen) string { return Words("ZCARD", g.Key()) }},
		{2, func(g *Gen) string { return Words("ZSCORE", g.Key(), g.Member()) }},
		{2, func(g *Gen) string { return Words("ZMSCORE", g.Key(), g.Some(g.Member)) }},
		{4, func(g *Gen) string {
			return Words(g.OneOf("ZRANK", "ZREVRANK"), g.Key(), g.Member(), g.Maybe("WITHSCORE"))
		}},
		{12, func(g *Gen) string {
			return Words("ZRANGE", g.Key(), zrangeArguments(g, g.Sometimes(40, "WITHSCORES")))
		}},
		{4, func(g *Gen) string { return Words("ZRANGESTORE", g.Key(), g.Key(), zrangeArguments(g, Nothing)) }},
		{2, func(g *Gen) string { return Words("ZREVRANGE", g.Key(), g.Index(), g.Index(), g.Maybe("WITHSCORES")) }},
		{5, func(g *Gen) string {
			return Words(g.OneOf("ZRANGEBYSCORE", "ZREVRANGEBYSCORE"), g.Key(), scoreBounds(g), g.Shuffle(g.Maybe("WITHSCORES"), zrangeLimit(g)))
		}},
		{5, func(g *Gen) string {
			return Words(g.OneOf("ZRANGEBYLEX", "ZREVRANGEBYLEX"), g.Key(), lexBounds(g), zrangeLimit(g))
		}},
		{4, func(g *Gen) string {
			return Words(g.OneOf("ZCOUNT", "ZCOUNT", "ZREMRANGEBYSCORE"), g.Key(), scoreBounds(g))
		}},
		{4, func(g *Gen) string {
			return Words(g.OneOf("ZLEXCOUNT", "ZLEXCOUNT", "ZREMRANGEBYLEX"), g.Key(), lexBounds(g))
		}},
		{2, func(g *Gen) string { return Words("ZREMRANGEBYRANK", g.Key(), g.Index(), g.Index()) }},
		{3, func(g *Gen) string { return Words(g.OneOf("ZPOPMIN", "ZPOPMAX"), g.Key(), g.Maybe(g.Index())) }},
		{2, func(g *Gen) string {
			return Words(g.OneOf("BZPOPMIN", "BZPOPMAX"), g.Some(g.Key), g.OneOf("0", g.Float()))
		}},
		{3, func(g *Gen) string {
			return Words(g.OneOf("ZMPOP", Words("BZMPOP", g.OneOf("0", g.Float()))), g.Counted(g.Key), g.OneOf("MIN", "MAX"), g.Maybe("COUNT", g.Index()))
		}},
		{10, zcombination},
		{3, func(g *Gen) string {
			return Words(g.OneOf("ZDIFF", Words("ZDIFFSTORE", g.Key())), g.Counted(zsourceKey(g)), g.Sometimes(30, "WITHSCORES"))
		}},
		{2, func(g *Gen) string { return Words("ZINTERCARD", g.Counted(zsourceKey(g)), g.Maybe("LIMIT", g.Index())) }},
		{4, func(g *Gen) string {
			return Words("ZRANDMEMBER", g.Key(), g.Sometimes(80, g.Index(), g.Maybe("WITHSCORES")))
		}},
		{3, func(g *Gen) string { return Words("ZSCAN", g.Key(), g.Cursor(), g.ScanOptions()) }},
		{3, func(g *Gen) string { return Words("OBJECT", "ENCODING", g.Key()) }},
	},
	Rules: Rules{
		"zrange":         func(c Command) Rule { return lexRule(c.Has("BYLEX"), c.Arg(1), nil) },
		"zrangebylex":    func(c Command) Rule { return lexRule(true, c.Arg(1), nil) },
		"zrevrangebylex": func(c Command) Rule { return lexRule(true, c.Arg(1), nil) },
		"zlexcount":      func(c Command) Rule { return lexRule(true, c.Arg(1), nil) },
		"zremrangebylex": func(c Command) Rule { return lexRule(true, c.Arg(1), discard(c.Arg(1))) },
		"zrangestore":    func(c Command) Rule { return lexRule(c.Has("BYLEX"), c.Arg(2), discard(c.Arg(1))) },
		"zrandmember": func(c Command) Rule {
			count, _ := c.Int(2)
			rule := Rule{Skip: c.Between(2, -1<<63+1, -1000), Probe: Command{"ZRANGE", c.Arg(1), "0", "-1"}, Compare: Sample(1, count > 0)}
			if len(c) > 3 {
				rule.Probe, rule.Compare = append(rule.Probe, "WITHSCORES"), Sample(2, count > 0)
			}
			return rule
		},
		"zscan": func(c Command) Rule {
			return Rule{Probe: Command{"OBJECT", "ENCODING", c.Arg(1)}, Compare: func(r Replies) bool {
				return string(r.Probe.Text) == "skiplist" && Scan(c, 2, UnorderedPairs)(r)
			}}
		},
	},
	Dump: []string{"ZRANGE $key 0 -1 WITHSCORES", "OBJECT ENCODING $key"},
	Scripts: []string{`
		ZADD k ` + Seq("0 m#", 128) + `
		OBJECT ENCODING k
		ZADD k 0 last
		OBJECT ENCODING k
		ZRANGE k [m1 (m11 BYLEX LIMIT 2 5
		ZREVRANGEBYLEX k (m2 [m11 LIMIT 1 3
		ZREMRANGEBYRANK k 1 -1
		OBJECT ENCODING k`, `
		ZADD k -0 a inf b 0.1 c 1e18 d
		ZINCRBY k -inf b
		ZADD k NX INCR -inf b
		ZRANDMEMBER k 4 WITHSCORES
		ZSCAN k 0
		ZADD k -0 ` + strings.Repeat("w", 65) + `
		ZSCAN k 0 COUNT ` + WholeScan + `
		ZCOUNT k "" "( 1e999"
		ZRANGEBYSCORE k -inf +inf LIMIT -1 2
		ZREVRANGEBYSCORE k +inf -inf LIMIT -2 2`, `
		ZADD {t}a inf x 1 y 2 3
		ZADD {t}b -inf x 0.1 y
		SADD {t}s 3 y
		ZUNION 3 {t}a {t}b {t}s WITHSCORES
		ZINTER 2 {t}a {t}b WEIGHTS 0 0 AGGREGATE MAX WITHSCORES
		ZINTER 2 {t}a {t}a WEIGHTS 1 0 WITHSCORES
		ZDIFFSTORE {t}a 2 {t}a {t}s
		ZDIFFSTORE {t}a 2 {t}a {t}a
		EXISTS {t}a`,
	},
})

func zeroScore() string { return "0" }

func scoreBounds(g *Gen) string {
	return g.Repeat(2, func() string { return g.OneOf("", "", "(") + g.OneOf("-inf", "+inf", "0", g.Float(), g.Float()) })
}

func lexBounds(g *Gen) string {
	return g.Repeat(2, func() string { return g.OneOf("-", "+", "["+g.Member(), "["+g.Member(), "("+g.Member()) })
}

func zrangeLimit(g *Gen) string {
	return g.Sometimes(40, "LIMIT", g.OneOf("0", "1", g.Index()), g.Index())
}

func zrangeArguments(g *Gen, withScores string) string {
	options := func(by, limit string) string { return g.Shuffle(by, limit, g.Maybe("REV"), withScores) }
	return g.OneOf(
		Words(g.Index(), g.Index(), options(Nothing, g.Sometimes(10, zrangeLimit(g)))),
		Words(scoreBounds(g), options("BYSCORE", zrangeLimit(g))),
		Words(lexBounds(g), options("BYLEX", zrangeLimit(g))))
}

func zsourceKey(g *Gen) func() string {
	return func() string { return g.OneOf(g.Key(), g.Key(), g.Key(), g.KeyOf("set")) }
}

func zcombination(g *Gen) string {
	n, name := g.N(1, 3), g.OneOf("ZUNION", "ZINTER")
	withScores := g.Sometimes(80, "WITHSCORES")
	if g.Chance(40) {
		name, withScores = Words(name+"STORE", g.Key()), Nothing
	}
	return Words(name, g.Int(n, n), g.Repeat(n, zsourceKey(g)),
		g.Shuffle(g.Maybe("WEIGHTS", g.Repeat(n, g.Float)), g.Maybe("AGGREGATE", g.OneOf("SUM", "MIN", "MAX")), withScores))
}

// lexRule excuses a range of members where Redis's answer depends on chance: in a set that has
// several scores and may be a skiplist. Then is for a command that writes.
func lexRule(byLex bool, key string, then Command) Rule {
	if !byLex {
		return Rule{}
	}
	return Rule{Probe: Command{"ZSCAN", key, "0", "COUNT", WholeScan}, Then: then, Compare: func(r Replies) bool {
		if len(r.Probe.Items) != 2 {
			return false
		}
		scores := map[string]bool{}
		for i, item := range r.Probe.Items[1].Items {
			if i%2 == 1 {
				scores[string(item.Text)] = true
			}
		}
		return len(scores) > 1 && SameType(r)
	}}
}

// discard deletes a key with a reply that, unlike that of DEL, does not tell whether it existed.
func discard(key string) Command { return Command{"ZUNIONSTORE", key, "1", key + "-absent"} }
