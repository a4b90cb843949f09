package workload

import (
	"math/rand/v2"
	"strconv"
	"strings"
)

// HashTag starts every generated key.
const HashTag = "{t}"

// Nothing stands for no argument at all, where "" stands for an empty one.
const Nothing = "\x1enothing\x1e"

const (
	wordBreak     = "\x1ebreak\x1e"
	keysPerFamily = 5
)

// Words joins arguments, or groups of them, into one group.
func Words(words ...string) string {
	if len(words) == 0 {
		return Nothing
	}
	return strings.Join(words, wordBreak)
}

func splitWords(words string) Command {
	var c Command
	for word := range strings.SplitSeq(words, wordBreak) {
		if word != Nothing {
			c = append(c, word)
		}
	}
	return c
}

// A Gen makes the random choices of an Op, which must make no others.
type Gen struct {
	Rand *rand.Rand

	family *Family      // The one whose Op is running.
	owners []*Family    // Those in the stream that have keys of their own.
	nowMs  func() int64 // Nil when the stream is for an oracle.
}

// HasOracle reports whether the commands will also go to Redis, with its own clock and chance.
func (g *Gen) HasOracle() bool { return g.nowMs == nil }

// Chance is true so many times in a hundred.
func (g *Gen) Chance(percent int) bool { return g.Rand.IntN(100) < percent }

// N returns a number from low to high, inclusive.
func (g *Gen) N(low, high int) int { return low + g.Rand.IntN(high-low+1) }

// OneOf returns one of the choices.
func (g *Gen) OneOf(choices ...string) string { return choices[g.Rand.IntN(len(choices))] }

// Maybe returns all the words or, half of the time, Nothing.
func (g *Gen) Maybe(words ...string) string { return g.Sometimes(50, words...) }

// Sometimes returns all the words so many times in a hundred, and otherwise Nothing.
func (g *Gen) Sometimes(percent int, words ...string) string {
	if g.Chance(percent) {
		return Words(words...)
	}
	return Nothing
}

// Shuffle returns the groups in a random order.
func (g *Gen) Shuffle(groups ...string) string {
	g.Rand.Shuffle(len(groups), func(i, j int) { groups[i], groups[j] = groups[j], groups[i] })
	return Words(groups...)
}

// Repeat calls the parts in turn, n times over: g.Repeat(3, g.Member, g.Value) is three pairs.
func (g *Gen) Repeat(n int, parts ...func() string) string {
	var words []string
	for range n {
		for _, part := range parts {
			words = append(words, part())
		}
	}
	return Words(words...)
}

// Some repeats the parts one to four times.
func (g *Gen) Some(parts ...func() string) string { return g.Repeat(g.N(1, 4), parts...) }

// Counted is Some after the number of repeats, as in "numkeys key [key ...]".
func (g *Gen) Counted(parts ...func() string) string {
	n := g.N(1, 4)
	return Words(strconv.Itoa(n), g.Repeat(n, parts...))
}

// Size returns a number of elements: mostly one to four, and now and then close to one of the
// thresholds at which an encoding changes.
func (g *Gen) Size(thresholds ...int) int {
	if len(thresholds) > 0 && g.Chance(4) {
		return max(1, thresholds[g.Rand.IntN(len(thresholds))]+g.N(-3, 3))
	}
	return g.N(1, 4)
}

// Key returns one of the family's own few keys or, rarely, any key.
func (g *Gen) Key() string {
	if g.family.Type == "" || g.Chance(4) {
		return g.AnyKey()
	}
	return g.KeyOf(g.family.Name)
}

// KeyOf returns a key of the named family, which should be listed in Family.With.
func (g *Gen) KeyOf(family string) string {
	return HashTag + family + strconv.Itoa(g.Rand.IntN(keysPerFamily))
}

// AnyKey returns a key of any family in the stream.
func (g *Gen) AnyKey() string { return g.KeyOf(g.owners[g.Rand.IntN(len(g.owners))].Name) }

// Int returns an integer from low to high, inclusive.
func (g *Gen) Int(low, high int) string { return strconv.Itoa(g.N(low, high)) }

// EdgeInt returns an integer at the limit of some width, or something that is nearly an integer.
func (g *Gen) EdgeInt() string {
	return g.OneOf("0", "1", "-1", "127", "128", "-129", "4095", "4096", "32767", "32768", "-32769", "8388608",
		"2147483647", "2147483648", "-2147483648", "-2147483649", "4294967295", "4294967296",
		"9223372036854775806", "9223372036854775807", "9223372036854775808", "-9223372036854775807",
		"-9223372036854775808", "-9223372036854775809", "18446744073709551615", "18446744073709551616",
		"-0", "+1", "01", " 1", "1 ", "1.0", "1e3", "0x10", "")
}

// Index returns a position or an increment: mostly small and of either sign, sometimes EdgeInt.
func (g *Gen) Index() string {
	switch {
	case g.Chance(8):
		return g.EdgeInt()
	case g.Chance(15):
		return g.Int(-200, 200)
	}
	return g.Int(-6, 8)
}

// EdgeFloat returns a float that is hard to read or print, or something that is nearly a float.
func (g *Gen) EdgeFloat() string {
	return g.OneOf("0", "-0", "0.1", "-0.3", ".5", "5.", "+1.5", "1e3", "1E-7", "1e15", "1e17", "1e21", "1e22",
		"3.0000000000000004", "9007199254740993", "123456789.123456789", "1.7976931348623157e308", "1e309",
		"5e-324", "1e-400", "inf", "+inf", "-inf", "Infinity", "nan", "0x1p4", "1_0", "1e", " 1", "1 ", "1,5", "")
}

// Float returns mostly a small multiple of a quarter, and sometimes EdgeFloat.
func (g *Gen) Float() string {
	if g.Chance(10) {
		return g.EdgeFloat()
	}
	return strconv.FormatFloat(float64(g.N(-40, 40))/4, 'f', -1, 64)
}

// Member returns a member or field name, from few enough that commands meet the same ones.
// A few are integers, binary, or just either side of the 64 bytes that a compact encoding takes.
func (g *Gen) Member() string {
	switch n := g.Rand.IntN(100); {
	case n < 2:
		return strings.Repeat("w", g.N(63, 65))
	case n < 5:
		return g.OneOf("", "a b", "\x00", "\xff\r\n", g.EdgeInt())
	case n < 25:
		return g.Int(-3, 12)
	}
	return "m" + g.Int(0, 15)
}

// Distinct returns a function that gives prefix+"0", prefix+"1" and so on. With Repeat and Size
// it fills a key up to a threshold, which Member repeats itself too much to do.
func (g *Gen) Distinct(prefix string) func() string {
	n := -1
	return func() string {
		n++
		return prefix + strconv.Itoa(n)
	}
}

// Text returns n random lower-case letters from a short alphabet.
func (g *Gen) Text(n int) string {
	text := make([]byte, n)
	for i := range text {
		text[i] = 'a' + byte(g.Rand.IntN(6))
	}
	return string(text)
}

// Value returns a short text, a number, binary, or a text near the limits of 44 and 64 bytes.
func (g *Gen) Value() string {
	switch n := g.Rand.IntN(100); {
	case n < 2:
		return g.Text(g.N(63, 66))
	case n < 6:
		return g.Text(g.N(43, 46))
	case n < 10:
		return g.OneOf("", "\x00\xff\x80", "a\r\nb")
	case n < 15:
		return g.EdgeInt()
	case n < 22:
		return g.Float()
	case n < 50:
		return g.Int(-20, 100)
	}
	return g.Text(g.N(1, 8))
}

// Pattern returns a glob that matches some keys or members.
func (g *Gen) Pattern() string {
	return g.OneOf("*", "*1", "*[0-2]", "*[^1]", "*[3-1]", "m?", "m1*", "?", "{t}*", "{t}s*", "*s*[13]", `\m*`,
		`*\`, "*[", "[]", "**2", "", g.AnyKey())
}

// Cursor returns mostly 0, and sometimes another cursor, valid or not.
func (g *Gen) Cursor() string {
	if g.Chance(90) {
		return "0"
	}
	return g.OneOf("1", "17", "x", "1.5", "18446744073709551616")
}

// ScanOptions returns MATCH and COUNT in either order, mostly such that Scan checks the page.
func (g *Gen) ScanOptions() string {
	count := Words("COUNT", WholeScan)
	if g.Chance(15) {
		count = g.Maybe("COUNT", g.Int(-1, 20))
	}
	return g.Shuffle(count, g.Maybe("MATCH", g.Pattern()))
}
