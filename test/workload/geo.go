package workload

import (
	"slices"
	"strconv"
)

var _ = register(Family{
	Name: "geo", Type: "zset",
	Ops: []Op{
		{20, func(g *Gen) string {
			flags := g.Repeat(g.N(0, 5)%4%3, func() string { return g.OneOf("NX", "XX", "CH") })
			return Words("GEOADD", g.Key(), flags, g.Some(geoPoint(g), g.Member))
		}},
		{10, func(g *Gen) string {
			return Words("GEOADD", g.Key(), g.Repeat(g.Size(40, 128), geoPoint(g), g.Distinct("m")))
		}},
		{1, func(g *Gen) string { return Words("ZADD", g.Key(), g.OneOf(g.EdgeFloat(), g.EdgeInt()), g.Member()) }},
		{5, func(g *Gen) string {
			return Words(g.OneOf("GEOPOS", "GEOHASH"), g.Key(), g.Repeat(g.N(0, 3), g.Member))
		}},
		{5, func(g *Gen) string { return Words("GEODIST", g.Key(), g.Member(), g.Member(), g.Maybe(geoUnit(g))) }},
		{15, func(g *Gen) string {
			return Words(geoCircle(g, g.OneOf("", "_RO")), geoOptions(g, geoDetails(g, 40)))
		}},
		{4, func(g *Gen) string {
			return Words(geoCircle(g, ""), geoOptions(g, geoDetails(g, 3), Words(g.OneOf("STORE", "STOREDIST"), g.Key())))
		}},
		{20, func(g *Gen) string { return Words("GEOSEARCH", g.Key(), geoOptions(g, geoArea(g), geoDetails(g, 40))) }},
		{4, func(g *Gen) string {
			return Words("GEOSEARCHSTORE", g.Key(), g.Key(), geoOptions(g, geoArea(g), geoDetails(g, 3), g.Maybe("STOREDIST")))
		}},
	},
	Rules: Rules{
		"georadius": geoSearchRule, "georadius_ro": geoSearchRule,
		"georadiusbymember": geoSearchRule, "georadiusbymember_ro": geoSearchRule,
		"geosearch": geoSearchRule, "geosearchstore": geoSearchRule,
	},
	Dump: []string{"ZRANGE $key 0 -1 WITHSCORES", "OBJECT ENCODING $key"},
	Scripts: []string{`
		GEOADD k 180 85.05112878 ne -180 -85.05112878 sw 0 0 origin 179.999 0 east -179.999 0 west
		ZRANGE k 0 -1 WITHSCORES
		GEOPOS k ne sw origin absent
		GEOHASH k ne sw origin absent
		GEODIST k ne sw mi
		GEODIST k origin origin
		GEOSEARCH k FROMLONLAT 180 0 BYRADIUS 1 km WITHDIST
		GEOSEARCH k FROMMEMBER west BYBOX 1 1 km WITHCOORD WITHHASH
		GEOSEARCH k FROMMEMBER origin BYRADIUS inf m
		GEOSEARCH k FROMMEMBER origin BYRADIUS 0 m
		GEOADD k 180.0001 -inf far
		GEORADIUSBYMEMBER absent member junk junk`,
	},
})

// geoPoint gives places that cluster, at every scale, around a few spots that include the map's edges.
func geoPoint(g *Gen) func() string {
	spots := [][2]float64{{13.4, 38.1}, {13.4, 38.1}, {0, 0}, {-180, -20}, {180, -20}, {-70, 70}, {100, -85.05}}
	return func() string {
		spot, scale := spots[g.Rand.IntN(len(spots))], []float64{0.001, 0.1, 3, 60}[g.Rand.IntN(4)]
		near := func(degrees, limit float64) string {
			offset := float64(g.N(-1e6, 1e6)) * scale / 1e6
			if degrees+offset > limit || degrees+offset < -limit {
				offset = -offset
			}
			return strconv.FormatFloat(degrees+offset, 'f', 7, 64)
		}
		return Words(near(spot[0], 180), near(spot[1], 85.05))
	}
}

func geoUnit(g *Gen) string { return g.OneOf("M", "KM", "KM", "FT", "MI") }

func geoLength(g *Gen) string {
	return g.OneOf(g.Int(0, 30), g.Int(0, 700), g.Int(0, 9000), g.Int(0, 45000))
}

func geoCircle(g *Gen, suffix string) string {
	center := g.OneOf(Words("GEORADIUS"+suffix, g.Key(), geoPoint(g)()), Words("GEORADIUSBYMEMBER"+suffix, g.Key(), g.Member()))
	return Words(center, geoLength(g), geoUnit(g))
}

func geoArea(g *Gen) string {
	from := func() string { return g.OneOf(Words("FROMMEMBER", g.Member()), Words("FROMLONLAT", geoPoint(g)())) }
	by := func() string {
		return Words(g.OneOf("BYRADIUS", Words("BYBOX", geoLength(g))), geoLength(g), geoUnit(g))
	}
	return g.Shuffle(g.Sometimes(97, from()), g.Sometimes(97, by()), g.Sometimes(5, g.OneOf(from(), by())))
}

func geoDetails(g *Gen, percent int) string {
	return g.Shuffle(g.Sometimes(percent, "WITHDIST"), g.Sometimes(percent, "WITHHASH"), g.Sometimes(percent, "WITHCOORD"))
}

func geoOptions(g *Gen, others ...string) string {
	count := g.Sometimes(35, "COUNT", g.Int(0, 8), g.Maybe("ANY"))
	return g.Shuffle(append(others, count, g.Maybe(g.OneOf("ASC", "DESC")), g.Sometimes(2, "ANY"))...)
}

// geoSearchRule allows for two things. Redis leaves it open which of the members at one distance
// COUNT keeps, and the last bit of a stored distance depends on its C library.
func geoSearchRule(c Command) Rule {
	keys := c.Keys()
	trims := c.Has("COUNT") && !c.Has("ANY")
	switch {
	case len(keys) > 1 && (trims || c.Has("STOREDIST")):
		destination := keys[1]
		if c.Is(0, "GEOSEARCHSTORE") {
			destination = keys[0]
		}
		return Rule{Then: Command{"DEL", string(destination)}}
	case len(keys) == 1 && trims:
		// ANY with a count above any key's size makes the same search, untrimmed.
		probe := append(slices.Clone(c), "COUNT", WholeScan, "ANY", "WITHDIST")
		return Rule{Probe: probe, Compare: func(r Replies) bool {
			distances := map[string]bool{}
			for _, match := range r.Probe.Items {
				distances[string(match.Items[1].Text)] = true
			}
			return len(distances) < len(r.Probe.Items) && Shape(r)
		}}
	}
	return Rule{}
}
