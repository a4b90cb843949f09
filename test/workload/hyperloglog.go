package workload

import (
	"strconv"
	"strings"
)

const (
	// intactSketch starts the names of keys that only the PF commands write.
	intactSketch = HashTag + "sketch"

	sparseHeader = "HYLL\x01\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x80"
)

var _ = register(Family{
	Name: "hyperloglog", Type: "string",
	Ops: []Op{
		{30, func(g *Gen) string { return Words("PFADD", sketchKey(g), g.Sometimes(95, sketchElement(g))) }},
		{30, func(g *Gen) string {
			return Words("PFADD", intactSketch+g.Int(0, 3), g.Repeat(g.Size(16, 16, 100, 600), func() string { return sketchElement(g) }))
		}},
		{15, func(g *Gen) string { return Words("PFCOUNT", sketchKey(g)) }},
		{8, func(g *Gen) string { return Words("PFCOUNT", sketchKey(g), sketchKey(g), g.Maybe(sketchKey(g))) }},
		{8, func(g *Gen) string {
			return Words("PFMERGE", sketchKey(g), g.Sometimes(90, sketchKey(g)), g.Maybe(sketchKey(g)))
		}},
		{3, func(g *Gen) string { return Words("SET", g.Key(), forgedSketch(g)) }},
		{1, func(g *Gen) string {
			return Words("SETRANGE", g.Key(), g.Int(0, 60), string([]byte{byte(g.N(0, 255))}))
		}},
		{4, func(g *Gen) string { return Words("DEL", g.OneOf(g.Key(), g.Key(), sketchKey(g))) }},
		{3, func(g *Gen) string { return Words("GETRANGE", sketchKey(g), "0", "60") }},
		{3, func(g *Gen) string { return Words("STRLEN", sketchKey(g)) }},
	},
	Rules: Rules{
		// When Redis finds a sketch corrupt, it keeps the elements that it has added by then.
		"pfadd": func(c Command) Rule { return Rule{Skip: len(c) > 3 && !strings.HasPrefix(c[1], intactSketch)} },
		// Redis caches the count of a single key in the string, and Flotilla does not. Putting
		// the key back as it was lets every other command compare the bytes exactly.
		"pfcount": func(c Command) Rule {
			const saved = HashTag + "uncounted"
			if len(c) != 2 || !strings.HasPrefix(c[1], HashTag) {
				return Rule{Skip: len(c) == 2}
			}
			return Rule{Probe: Command{"COPY", c[1], saved}, Then: Command{"RENAME", saved, c[1]}}
		},
	},
	Scripts: []string{`
		PFADD {t}a
		PFADD {t}a
		GET {t}a
		OBJECT ENCODING {t}a
		PEXPIREAT {t}a 99999999999999
		PFADD {t}a ` + Seq("#", 1600) + `
		STRLEN {t}a
		PFCOUNT {t}a
		PFADD {t}b ` + Seq("b#", 200) + `
		GET {t}b
		PFCOUNT {t}a {t}b
		PFMERGE {t}a {t}b
		STRLEN {t}a
		PFCOUNT {t}a
		PEXPIRETIME {t}a
		PFMERGE {t}c {t}none
		GET {t}c`, `
		SET {t}a "HYLL\x01\x00\x00\x00\x07\x00\x00\x00\x00\x00\x00\x00\x7f\xff"
		PFCOUNT {t}a
		PFCOUNT {t}a {t}a
		PFADD {t}a x
		GET {t}a
		APPEND {t}a hello
		PFCOUNT {t}a
		PFMERGE {t}b {t}a
		EXISTS {t}b
		SET {t}a ` + strconv.Quote(sparseHeader) + `
		PFADD {t}a x
		SET {t}a ` + strconv.Quote(sparseHeader+"\x40\xff\x7e\xfe\x40") + `
		PFCOUNT {t}a
		SETRANGE {t}a 4 "\x00"
		PFCOUNT {t}a
		SETRANGE {t}a 12303 "\xff"
		PFCOUNT {t}a
		APPEND {t}a x
		PFADD {t}a x`,
	},
})

func sketchKey(g *Gen) string { return g.OneOf(g.Key(), intactSketch+g.Int(0, 3)) }

func sketchElement(g *Gen) string { return g.OneOf(g.Member(), g.Text(g.N(5, 18))) }

// forgedSketch returns a sparse sketch of random runs, which may not add up to its registers.
// It is too long for embstr, which Redis would convert even in a command that changes nothing.
func forgedSketch(g *Gen) string {
	sketch, left := []byte(sparseHeader), 16384
	for range 30 {
		if b := g.N(0, 255); b >= 0x80 {
			sketch, left = append(sketch, byte(b)), left-(b&3+1)
		} else {
			sketch, left = append(sketch, byte(b&63)), left-(b&63+1)
		}
	}
	if g.Chance(30) {
		left = []int{left - 1, left + 1, left / 2, 16384}[g.N(0, 3)]
	}
	return string(append(sketch, 0x40|byte((left-1)>>8), byte(left-1)))
}
