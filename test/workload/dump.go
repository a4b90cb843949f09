package workload

import (
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/flotilla-kv/flotilla/persistence/rdb"
)

var _ = register(Family{
	Name: "dump", With: []string{"strings", "list", "set", "zset", "hash", "stream"},
	Ops: []Op{
		{6, func(g *Gen) string { return Words("DUMP", g.AnyKey()) }},
		{3, restoreOf("strings", func(g *Gen, w *rdb.Writer) { w.String([]byte(g.Value())) })},
		{3, restoreOf("list", func(g *Gen, w *rdb.Writer) { w.List(several(g.Size(128), func() []byte { return []byte(g.Value()) })) })},
		{3, restoreOf("set", func(g *Gen, w *rdb.Writer) {
			name := distinctNames(g)
			w.Set(several(g.Size(128, 512), name))
		})},
		{3, restoreOf("zset", func(g *Gen, w *rdb.Writer) {
			name := distinctNames(g)
			w.SortedSet(several(g.Size(128), func() rdb.ScoredMember { return rdb.ScoredMember{Member: name(), Score: float64(g.N(-8, 8)) / 4} }))
		})},
		{3, restoreOf("hash", func(g *Gen, w *rdb.Writer) {
			name := distinctNames(g)
			w.Hash(several(g.Size(512), func() rdb.HashField { return rdb.HashField{Name: name(), Value: []byte(g.Value())} }))
		})},
	},
	Rules: Rules{"dump": Always(SameType), "restore": restoreRule},
	Scripts: []string{strings.ReplaceAll(`
		DUMP k
		RESTORE k 0 $v
		RESTORE k 0 $v
		RESTORE k -1 junk
		RESTORE k -1 junk REPLACE
		RESTORE k x junk REPLACE
		RESTORE k 0 junk REPLACE
		RESTORE k 0 $v REPLACE IDLETIME -1
		RESTORE k 0 $v REPLACE IDLETIME x
		RESTORE k 0 $v REPLACE FREQ 256
		RESTORE k 0 $v REPLACE FREQ 1 IDLETIME 1
		RESTORE k 0 $v REPLACE FREQ
		RESTORE k 7000000000000 $v REPLACE ABSTTL FREQ 255
		PEXPIRETIME k
		OBJECT ENCODING k
		RESTORE k 1 $v REPLACE ABSTTL
		EXISTS k`, "$v", strconv.Quote(payloadOf(func(w *rdb.Writer) { w.String([]byte("12")) }))),
	},
})

var _ = register(Family{
	Name: "load", With: []string{"list", "set", "hash"}, Oracle: NoOracle,
	Ops: []Op{
		{8, func(g *Gen) string {
			return Words(loadStep(g), g.OneOf("PIECE", "PIECE", "PIECE", "FRAGMENT"), loadPiece(g))
		}},
		{4, func(g *Gen) string {
			return Words(loadStep(g), "COMMIT", g.OneOf("0", g.Deadline(time.Millisecond)), g.Sometimes(80, "REPLACE"))
		}},
		{4, func(g *Gen) string {
			key := g.KeyOf("set")
			change := g.OneOf(Words("SADD", key, g.Value()), Words("INCR", key), Words("PEXPIREAT", key, "4611696018427387904"), "FLUSHDB")
			return Words("FLOTILLA", "APPLY", key, g.Int(1, 2), g.Int(0, 2), change)
		}},
		{1, func(g *Gen) string { return Words("FLOTILLA", "ENDAPPLY", g.KeyOf("set"), g.Int(1, 2)) }},
		{1, func(g *Gen) string { return Words("FLOTILLA", "ENDLOAD", g.KeyOf("set"), "a") }},
	},
})

func payloadOf(write func(*rdb.Writer)) string {
	var payload strings.Builder
	_ = rdb.WritePayload(&payload, write) // A Builder cannot fail.
	return payload.String()
}

func restoreOf(family string, write func(*Gen, *rdb.Writer)) func(*Gen) string {
	return func(g *Gen) string {
		payload := payloadOf(func(w *rdb.Writer) { write(g, w) })
		ttl, absolute := g.OneOf("0", g.TTL(time.Millisecond)), Nothing
		if g.Chance(20) {
			ttl, absolute = g.Deadline(time.Millisecond), "ABSTTL"
		}
		return Words("RESTORE", g.KeyOf(family), ttl, payload, g.Shuffle(absolute, g.Sometimes(70, "REPLACE"),
			g.Sometimes(10, "IDLETIME", g.Int(-1, 1000)), g.Sometimes(10, "FREQ", g.Int(-1, 256))))
	}
}

func restoreRule(c Command) Rule {
	switch {
	case c.Arg(2) == "0":
		return Rule{}
	case c.Has("ABSTTL"):
		return racyDeadline(time.Millisecond)(c)
	case c.Between(2, math.MaxInt64/2, math.MaxInt64): // Redis lets the deadline overflow.
		return Rule{Skip: true}
	}
	return racyTTL(time.Millisecond)(c)
}

func distinctNames(g *Gen) func() []byte {
	next := g.Distinct(g.OneOf("", "m", g.Text(63)))
	return func() []byte { return []byte(next()) }
}

func several[T any](n int, next func() T) rdb.Counted[T] {
	items := make([]T, n)
	for i := range items {
		items[i] = next()
	}
	return rdb.Counted[T]{Len: n, All: slices.Values(items)}
}

func loadStep(g *Gen) string {
	return Words("FLOTILLA", "LOAD", g.KeyOf("set"), g.OneOf("a", "a", "a", "b"), g.Int(0, 2))
}

// loadPiece returns a piece of one element, which a list or a set takes and a hash does not.
func loadPiece(g *Gen) string {
	const hasValue = 2
	form := []rdb.Form{rdb.List, rdb.Set, rdb.PackedSet, rdb.Hash}[g.N(0, 3)]
	return string([]byte{byte(form), byte(rdb.Element), hasValue, 1}) + g.Text(1)
}
