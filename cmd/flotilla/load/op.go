package load

import (
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/redcon"
)

// An Op is the words of a command, or of several with the word ";" between them, which count
// as one operation. These words stand for something new each time that it is sent:
//
//	<key>     one of the client's keys, such as key:0000000042
//	<member>  one of the key's members, such as m:0000000007
//	<index>   that member's number, such as 7
//	<fresh>   a random member, almost surely new
//	<score>   a random whole number below a billion
//	<bit>     0 or 1
//	<lon>     a random longitude from 10 to 11
//	<lat>     a random latitude from 50 to 51
//	<tag>X    a key in the same slot as <key>, such as {key:0000000042}X
//	<cursor>  the first string in the client's last reply, as from SCAN, or else 0
//	<entry>   the second, as from XREADGROUP
type Op []string

// Parse splits text at spaces, and adds the values as they are.
func Parse(text string, values ...string) Op { return append(strings.Fields(text), values...) }

// numberDigits is the width of the number in the name of a key or member.
const numberDigits = 10

// A draw is what the placeholders of an op are made from.
type draw struct {
	prefix      string
	key, member uint32
	random      uint64
	reply       []byte
}

// A placeholder appends its word as a bulk string.
type placeholder func(dst []byte, d *draw) []byte

var placeholders = map[string]placeholder{
	"<key>":    func(dst []byte, d *draw) []byte { return appendNumbered(dst, d.prefix, d.key, numberDigits) },
	"<member>": func(dst []byte, d *draw) []byte { return appendNumbered(dst, "m:", d.member, numberDigits) },
	"<index>":  func(dst []byte, d *draw) []byte { return appendDecimal(dst, uint64(d.member)) },
	"<fresh>":  func(dst []byte, d *draw) []byte { return appendNumbered(dst, "f:", uint32(d.random), numberDigits) },
	"<score>":  func(dst []byte, d *draw) []byte { return appendDecimal(dst, d.random%1e9) },
	"<bit>":    func(dst []byte, d *draw) []byte { return appendDecimal(dst, d.random&1) },
	"<lon>":    func(dst []byte, d *draw) []byte { return appendNumbered(dst, "10.", uint32(d.random), 6) },
	"<lat>":    func(dst []byte, d *draw) []byte { return appendNumbered(dst, "50.", uint32(d.random>>32), 6) },
	"<cursor>": func(dst []byte, d *draw) []byte { return appendEcho(dst, d.reply, 0) },
	"<entry>":  func(dst []byte, d *draw) []byte { return appendEcho(dst, d.reply, 1) },
}

// placeholderFor returns nil for a word that stands for itself.
func placeholderFor(word string) placeholder {
	suffix, tagged := strings.CutPrefix(word, "<tag>")
	if !tagged {
		return placeholders[word]
	}
	return func(dst []byte, d *draw) []byte {
		dst = append(appendLength(dst, len(d.prefix)+numberDigits+len("{}")+len(suffix)), '{')
		dst = append(appendName(dst, d.prefix, d.key, numberDigits), '}')
		return append(append(dst, suffix...), "\r\n"...)
	}
}

func appendEcho(dst, reply []byte, n int) []byte {
	if text := nthString(reply, n); text != nil {
		return redcon.AppendBulk(dst, text)
	}
	return appendDecimal(dst, 0)
}

// appendLength starts a bulk string.
func appendLength(dst []byte, length int) []byte {
	return append(strconv.AppendInt(append(dst, '$'), int64(length), 10), "\r\n"...)
}

func appendDecimal(dst []byte, n uint64) []byte {
	var digits [20]byte
	return redcon.AppendBulk(dst, strconv.AppendUint(digits[:0], n, 10))
}

func appendNumbered(dst []byte, prefix string, n uint32, digits int) []byte {
	return append(appendName(appendLength(dst, len(prefix)+digits), prefix, n, digits), "\r\n"...)
}

// appendName appends prefix and the last digits of n, padded with zeros.
func appendName(dst []byte, prefix string, n uint32, digits int) []byte {
	dst = append(append(dst, prefix...), "0000000000"[:digits]...)
	for i := 1; i <= digits && n > 0; i, n = i+1, n/10 {
		dst[len(dst)-i] += byte(n % 10)
	}
	return dst
}

// A template is encoded words, with holes for the placeholders among them.
type template struct {
	holes    []hole
	tail     []byte
	commands int
}

type hole struct {
	before []byte
	fill   placeholder
}

func compile(op Op) (t template) {
	for len(op) > 0 {
		end := slices.Index(op, ";")
		if end < 0 {
			end = len(op)
		}
		t.tail = redcon.AppendArray(t.tail, end)
		t.add(op[:end])
		t.commands++
		op = op[min(end+1, len(op)):]
	}
	return t
}

func (t *template) add(words []string) {
	for _, word := range words {
		if fill := placeholderFor(word); fill != nil {
			t.holes, t.tail = append(t.holes, hole{t.tail, fill}), nil
		} else {
			t.tail = redcon.AppendBulkString(t.tail, word)
		}
	}
}

func (t *template) append(dst []byte, d *draw) []byte {
	for _, h := range t.holes {
		dst = h.fill(append(dst, h.before...), d)
	}
	return append(dst, t.tail...)
}
