package workload

import (
	"math"
	"strconv"
	"strings"

	"github.com/flotilla-kv/flotilla/fsm/resp"
)

// maxBitOffset keeps generated strings short. Scripts cover the far offsets.
const maxBitOffset = 8000

var _ = register(Family{
	Name: "bitmap", Type: "string",
	Ops: []Op{
		{3, func(g *Gen) string {
			return Words("SET", g.Key(), g.OneOf(g.Value(), strings.Repeat(g.OneOf("\xff", "\x00"), g.N(0, 40))))
		}},
		{10, func(g *Gen) string { return Words("SETBIT", g.Key(), bitOffset(g), g.Int(0, 1)) }},
		{4, func(g *Gen) string { return Words("GETBIT", g.Key(), bitOffset(g)) }},
		{8, func(g *Gen) string {
			return Words("BITCOUNT", g.Key(), g.Sometimes(85, g.Index(), g.Index(), bitUnit(g)))
		}},
		{10, func(g *Gen) string {
			return Words("BITPOS", g.Key(), g.Int(0, 1), g.Sometimes(85, g.Index(), g.Sometimes(75, g.Index(), bitUnit(g))))
		}},
		{5, func(g *Gen) string { return Words("BITOP", g.OneOf("AND", "OR", "XOR"), g.Key(), g.Some(g.Key)) }},
		{2, func(g *Gen) string { return Words("BITOP", "NOT", g.Key(), g.Key()) }},
		{14, func(g *Gen) string {
			return Words("BITFIELD", g.Key(), g.Some(func() string { return bitfieldOp(g, 75) }))
		}},
		{3, func(g *Gen) string {
			return Words("BITFIELD_RO", g.Key(), g.Some(func() string { return bitfieldOp(g, 5) }))
		}},
		{1, func(g *Gen) string { return Words("GET", g.Key()) }},
		{2, func(g *Gen) string { return Words("OBJECT", "ENCODING", g.Key()) }},
	},
	Rules: Rules{
		"setbit": func(c Command) Rule { return Rule{Skip: c.Between(2, maxBitOffset, math.MaxUint32)} },
		"bitfield": func(c Command) Rule {
			for i := range c {
				offset, _ := resp.ParseInt([]byte(strings.TrimPrefix(c.Arg(i+2), "#")))
				if (c.Is(i, "SET") || c.Is(i, "INCRBY")) && maxBitOffset <= offset && offset <= math.MaxUint32 {
					return Rule{Skip: true}
				}
			}
			return Rule{}
		},
	},
	Scripts: []string{`
		SETBIT k 4294967296 1
		GETBIT k 4294967295
		BITFIELD k GET i64 4294967295 GET u8 #536870911
		BITFIELD k GET u8 #536870912
		BITFIELD k
		BITPOS k 0 5 2
		BITPOS k 0 1 x y
		BITCOUNT k 1 x y
		EXISTS k
		BITFIELD k OVERFLOW FAIL SET u2 100 4
		STRLEN k
		SET k ""
		BITPOS k 0
		BITCOUNT k 0 -1 BIT`, `
		BITFIELD {t}a SET i64 131041 -2 GET i64 131041 GET u9 131070
		SETBIT {t}b 1000000 1
		BITOP NOT {t}c {t}b
		BITPOS {t}c 0 3
		BITPOS {t}b 1 3 -1 BIT
		BITCOUNT {t}c 131071 -3 BIT
		BITOP AND {t}d {t}a {t}c
		BITCOUNT {t}d
		BITOP XOR {t}d {t}a {t}c {t}b
		BITCOUNT {t}d
		BITPOS {t}d 0 16393
		BITOP OR {t}d {t}none
		EXISTS {t}d`, `
		BITFIELD k OVERFLOW SAT SET i8 0 -9223372036854775681 GET i8 0 SET i8 0 -9223372036854775680 GET i8 0
		BITFIELD k OVERFLOW SAT SET u8 0 -1 INCRBY u8 0 -9223372036854775808 INCRBY u63 0 9223372036854775807
		BITFIELD k OVERFLOW SAT SET i64 0 -1 INCRBY i64 0 -9223372036854775808 INCRBY i64 0 -1`,
	},
})

func bitOffset(g *Gen) string {
	switch {
	case g.Chance(4):
		return g.EdgeInt()
	case g.Chance(2):
		return g.Int(2000, 2100)
	}
	return g.Int(0, 100)
}

func bitUnit(g *Gen) string { return g.OneOf(Nothing, "BYTE", "BIT", "BIT") }

// bitfieldOp returns an operation that is a write so many times in a hundred.
func bitfieldOp(g *Gen, writePercent int) string {
	width := g.N(1, 64)
	if g.Chance(50) {
		width = []int{1, 2, 8, 8, 16, 32, 63, 64}[g.N(0, 7)]
	}
	encoding := g.OneOf("i", "u") + strconv.Itoa(width)
	if g.Chance(2) {
		encoding = g.OneOf("i0", "i65", "I8", "U8", "u", "i08", "i-1", "x8")
	}
	field := Words(encoding, g.OneOf(bitOffset(g), "0", "#"+g.Int(0, 3)))
	overflow := g.Maybe("OVERFLOW", g.OneOf("WRAP", "SAT", "FAIL"))
	if !g.Chance(writePercent) {
		return Words(overflow, "GET", field)
	}
	nearLimit := int64(1)<<(width-g.N(0, 1))*int64(g.N(-1, 1)) + int64(g.N(-1, 1))
	operand := g.OneOf(g.Index(), g.Index(), g.EdgeInt(), strconv.FormatInt(nearLimit, 10))
	return Words(overflow, g.OneOf("SET", "INCRBY"), field, operand)
}
