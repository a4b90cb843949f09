package workload

import "time"

var _ = register(Family{
	Name: keysFamily, With: []string{"strings"},
	Ops: []Op{
		{24, func(g *Gen) string { return Words(g.OneOf("DEL", "UNLINK"), g.Key(), g.Sometimes(20, g.Some(g.Key))) }},
		{8, func(g *Gen) string { return Words(g.OneOf("EXISTS", "TOUCH"), g.Some(g.Key)) }},
		{6, func(g *Gen) string { return Words("TYPE", g.Key()) }},
		{16, func(g *Gen) string { return Words("OBJECT", "ENCODING", g.Key()) }},
		{1, func(g *Gen) string { return Words("OBJECT", "REFCOUNT", g.Key()) }},
		{2, func(g *Gen) string { return Words("MEMORY", "USAGE", g.Key(), g.Maybe("SAMPLES", g.Int(-1, 5))) }},
		{2, func(g *Gen) string { return Words("SET", g.Key(), g.Value()) }},
		{6, func(g *Gen) string { return Words(g.OneOf("RENAME", "RENAMENX"), keyPair(g)) }},
		{8, func(g *Gen) string {
			return Words("COPY", keyPair(g), g.Shuffle(g.Sometimes(30, "DB", database(g)), g.Maybe("REPLACE")))
		}},
		{4, func(g *Gen) string { return Words("MOVE", g.Key(), database(g)) }},
		{6, func(g *Gen) string { return Words("EXPIRE", g.Key(), g.TTL(time.Second), expireConditions(g)) }},
		{6, func(g *Gen) string { return Words("PEXPIRE", g.Key(), g.TTL(time.Millisecond), expireConditions(g)) }},
		{6, func(g *Gen) string { return Words("EXPIREAT", g.Key(), g.Deadline(time.Second), expireConditions(g)) }},
		{6, func(g *Gen) string {
			return Words("PEXPIREAT", g.Key(), g.Deadline(time.Millisecond), expireConditions(g))
		}},
		{16, func(g *Gen) string { return Words(g.OneOf("TTL", "PTTL", "EXPIRETIME", "PEXPIRETIME"), g.Key()) }},
		{4, func(g *Gen) string { return Words("PERSIST", g.Key()) }},
		{4, func(g *Gen) string { return Words("KEYS", g.Pattern()) }},
		{6, func(g *Gen) string {
			keyType := g.OneOf("string", "STRING", "hash", "list", "set", "zset", "stream", "junk")
			return Words("SCAN", g.Cursor(), g.Shuffle(g.ScanOptions(), g.Sometimes(30, "TYPE", keyType)))
		}},
		{6, func(g *Gen) string { return g.OneOf("RANDOMKEY", "DBSIZE") }},
		{1, func(g *Gen) string {
			if g.Chance(70) {
				return "DBSIZE" // Frequent flushes would keep every key small.
			}
			return Words(g.OneOf("FLUSHDB", "FLUSHDB", "FLUSHALL"), g.Maybe(g.OneOf("SYNC", "ASYNC")))
		}},
	},
	Rules: Rules{
		"expire":      racyTTL(time.Second),
		"pexpire":     racyTTL(time.Millisecond),
		"expireat":    racyDeadline(time.Second),
		"pexpireat":   racyDeadline(time.Millisecond),
		"ttl":         Always(Near(time.Second)),
		"pttl":        Always(Near(time.Millisecond)),
		"expiretime":  Always(NearDeadline(time.Second)),
		"pexpiretime": Always(NearDeadline(time.Millisecond)),
		"keys":        Always(Unordered),
		"scan":        func(c Command) Rule { return Rule{Compare: Scan(c, 1, Unordered)} },
		"dbsize": func(Command) Rule {
			// Redis counts a key that SET gave a past deadline until something, such as a scan, meets it.
			return Rule{Probe: Command{"SCAN", "0", "COUNT", WholeScan}}
		},
		"randomkey": func(Command) Rule { return Rule{Probe: Command{"KEYS", "*"}, Compare: Sample(1, true)} },
		"memory":    Always(SameType),
		"object": func(c Command) Rule {
			if c.Is(1, "REFCOUNT") {
				return Rule{Compare: SameType} // Redis 7.4 shares small integers between keys.
			}
			return Rule{}
		},
	},
	Scripts: []string{`
		RANDOMKEY
		RENAME {t}absent {t}b
		SET {t}a v EX 1000
		RENAME {t}a {t}a
		RENAMENX {t}a {t}a
		COPY {t}a {t}a
		COPY {t}a {t}a DB 1
		MOVE {t}a 0
		MOVE {t}a 1
		MOVE {t}a 16
		MOVE {t}a 2147483648
		COPY {t}a {t}b DB 2147483648
		SCAN -1
		SCAN -9223372036854775809
		SCAN " +0"
		RENAME {t}a {t}b
		TTL {t}b
		SELECT 1
		TTL {t}a
		FLUSHDB
		SELECT 0
		DBSIZE`, `
		SET k v
		EXPIRE k 1000 GT
		EXPIRE k 1000 LT
		EXPIRE k 2000 NX
		EXPIRE k 2000 XX GT
		EXPIRE k 1000 NX XX
		EXPIRE k 1000 GT LT
		EXPIRE k 9223372036854775807
		PEXPIRE k 9223372036854775807
		PEXPIREAT k 9223372036854775807
		PEXPIRETIME k
		EXPIRE k -1 GT
		EXPIRE k -1
		EXISTS k`,
	},
})

// keyPair returns two keys, mostly of one family, so that keys of the wrong type stay rare.
func keyPair(g *Gen) string {
	if g.Chance(20) {
		return Words(g.Key(), g.Key())
	}
	family := g.owners[g.Rand.IntN(len(g.owners))].Name
	return Words(g.KeyOf(family), g.KeyOf(family))
}

func database(g *Gen) string { return g.OneOf("0", "0", "1", "1", "15", "16", "-1") }

func expireConditions(g *Gen) string {
	return g.Repeat(g.N(0, 3)%3, func() string { return g.OneOf("NX", "XX", "GT", "LT") })
}
