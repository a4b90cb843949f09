package workload

var _ = register(Family{
	Name: "bloom", Type: "MBbloom--", Oracle: NoOracle,
	Ops: []Op{
		{4, func(g *Gen) string {
			return Words("BF.RESERVE", g.Key(), bloomErrorRate(g), g.Int(1, 40), bloomGrowth(g))
		}},
		{8, func(g *Gen) string { return Words("BF.ADD", g.Key(), g.Value()) }},
		{6, func(g *Gen) string { return Words("BF.MADD", g.Key(), g.Repeat(g.Size(100), g.Value)) }},
		{6, func(g *Gen) string {
			return Words("BF.INSERT", g.Key(), g.Shuffle(g.Maybe("CAPACITY", g.Int(1, 40)), g.Maybe("ERROR", bloomErrorRate(g)),
				g.Sometimes(20, "NOCREATE"), bloomGrowth(g)), "ITEMS", g.Some(g.Value))
		}},
		{4, func(g *Gen) string { return Words("BF.EXISTS", g.Key(), g.Value()) }},
		{4, func(g *Gen) string { return Words("BF.MEXISTS", g.Key(), g.Some(g.Value)) }},
		{2, func(g *Gen) string { return Words("BF.CARD", g.Key()) }},
		{3, func(g *Gen) string {
			return Words("BF.INFO", g.Key(), g.Maybe(g.OneOf("CAPACITY", "SIZE", "FILTERS", "ITEMS", "EXPANSION")))
		}},
		{2, func(g *Gen) string { return Words("DEL", g.Key()) }},
	},
	Rules: Rules{"bf.reserve": skipHugeBloom, "bf.insert": skipHugeBloom},
	Dump:  []string{"BF.INFO $key", "BF.MEXISTS $key a b c 0 1 2"},
})

func bloomErrorRate(g *Gen) string { return g.OneOf("0.01", "0.001", "0.5", "1e-9", g.EdgeFloat()) }

func bloomGrowth(g *Gen) string {
	return g.Shuffle(g.Maybe("EXPANSION", g.Int(0, 4)), g.Sometimes(20, "NONSCALING"))
}

// skipHugeBloom leaves out commands that may ask for a valid but large capacity or expansion.
func skipHugeBloom(c Command) Rule {
	for i := range c {
		if c.Between(i, 1000, 1<<30) {
			return Rule{Skip: true}
		}
	}
	return Rule{}
}
