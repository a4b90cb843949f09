// Package resp writes and decodes replies in RESP2 and RESP3.
package resp

import (
	"slices"

	"github.com/tidwall/redcon"
)

// Proto is a protocol version.
type Proto uint8

// The protocol versions that HELLO offers.
const (
	RESP2 Proto = 2
	RESP3 Proto = 3
)

// An Error is the text of an error reply, starting with its code, such as "ERR".
type Error string

func (e Error) Error() string { return string(e) }

// The errors that commands of every kind give.
const (
	ErrSyntax     Error = "ERR syntax error"
	ErrNotInteger Error = "ERR value is not an integer or out of range"
)

// A Writer appends replies to Buf. It alone knows how the two protocols differ.
type Writer struct {
	Buf   []byte
	Proto Proto

	limit   int
	limited bool
	dropped bool
}

// Limit makes the writer drop whatever would take Buf past about n bytes, and all that
// follows. With a limit of zero it builds no reply at all, as a follower wants.
func (w *Writer) Limit(n int) { w.limit, w.limited, w.dropped = n, true, false }

// Dropped reports whether anything was dropped since Limit or Truncate was called.
func (w *Writer) Dropped() bool { return w.dropped }

// Truncate takes back all that was written after Buf had length n.
func (w *Writer) Truncate(n int) { w.Buf, w.dropped = w.Buf[:n], false }

func (w *Writer) fits(n int) bool {
	if w.limited && len(w.Buf)+n >= w.limit {
		w.dropped = true
	}
	return !w.dropped
}

// Raw appends replies that are already encoded.
func (w *Writer) Raw(encoded []byte) {
	if w.fits(len(encoded)) {
		w.Buf = append(w.Buf, encoded...)
	}
}

func (w *Writer) either(resp2, resp3 string) {
	if w.Proto == RESP3 {
		resp2 = resp3
	}
	if w.fits(0) {
		w.Buf = append(w.Buf, resp2...)
	}
}

// header writes a type byte and a length. In RESP2 the type is always an array.
func (w *Writer) header(resp3 byte, n int) {
	if !w.fits(0) {
		return
	}
	at := len(w.Buf)
	w.Buf = redcon.AppendArray(w.Buf, n)
	if w.Proto == RESP3 {
		w.Buf[at] = resp3
	}
}

// OK writes +OK.
func (w *Writer) OK() {
	if w.fits(0) {
		w.Buf = redcon.AppendOK(w.Buf)
	}
}

// Status writes a simple string. Line breaks become spaces.
func (w *Writer) Status(s string) {
	if w.fits(len(s)) {
		w.Buf = redcon.AppendString(w.Buf, s)
	}
}

// Error writes err's text, which starts with its code. Line breaks become spaces.
func (w *Writer) Error(err error) {
	if w.fits(0) {
		w.Buf = redcon.AppendError(w.Buf, err.Error())
	}
}

// Int writes an integer.
func (w *Writer) Int(n int) { w.Int64(int64(n)) }

// Int64 writes an integer.
func (w *Writer) Int64(n int64) {
	if w.fits(0) {
		w.Buf = redcon.AppendInt(w.Buf, n)
	}
}

// Flag writes the integer 1 or 0, in both protocols.
func (w *Writer) Flag(b bool) {
	if b {
		w.Int(1)
	} else {
		w.Int(0)
	}
}

// Bool writes a boolean, which RESP2 shows as 1 or 0.
func (w *Writer) Bool(b bool) {
	if b {
		w.either(":1\r\n", "#t\r\n")
	} else {
		w.either(":0\r\n", "#f\r\n")
	}
}

// Bulk writes a binary string.
func (w *Writer) Bulk(b []byte) {
	if w.fits(len(b)) {
		w.Buf = redcon.AppendBulk(w.Buf, b)
	}
}

// BulkString writes a binary string.
func (w *Writer) BulkString(s string) {
	if w.fits(len(s)) {
		w.Buf = redcon.AppendBulkString(w.Buf, s)
	}
}

// BulkInt writes n in decimal as a binary string.
func (w *Writer) BulkInt(n int64) {
	if w.fits(0) {
		w.Buf = redcon.AppendBulkInt(w.Buf, n)
	}
}

// BulkFrom writes a binary string of n bytes, which fill must set. It spares a copy of a
// value that is not contiguous, and fill is not called if the reply is dropped.
func (w *Writer) BulkFrom(n int, fill func(dst []byte)) {
	if !w.fits(n) {
		return
	}
	at := len(w.Buf)
	w.Buf = redcon.AppendArray(w.Buf, n)
	w.Buf[at] = '$'
	start := len(w.Buf)
	w.Buf = slices.Grow(w.Buf, n+2)[:start+n]
	fill(w.Buf[start:])
	w.Buf = append(w.Buf, '\r', '\n')
}

// Verbatim writes text meant for people, which RESP2 shows as a binary string.
func (w *Writer) Verbatim(text string) { w.VerbatimAs("txt", text) }

// VerbatimAs is Verbatim for a format that is named by three bytes.
func (w *Writer) VerbatimAs(format, text string) {
	if w.Proto != RESP3 {
		w.BulkString(text)
	} else if w.fits(len(text)) {
		at := len(w.Buf)
		w.Buf = redcon.AppendBulkString(w.Buf, format+":"+text)
		w.Buf[at] = '='
	}
}

// BigNumber writes an integer of any size, which RESP2 shows as a binary string.
func (w *Writer) BigNumber(digits string) {
	if w.Proto != RESP3 {
		w.BulkString(digits)
	} else if w.fits(len(digits)) {
		w.Buf = append(append(append(w.Buf, '('), digits...), '\r', '\n')
	}
}

// Double writes f as Redis prints it, which RESP2 shows as a binary string.
func (w *Writer) Double(f float64) {
	if !w.fits(0) {
		return
	}
	var scratch [32]byte
	w.DoubleText(AppendDouble(scratch[:0], f))
}

// DoubleText is Double for a number that is already printed.
func (w *Writer) DoubleText(text []byte) {
	if !w.fits(0) {
		return
	}
	if w.Proto == RESP3 {
		w.Buf = append(append(append(w.Buf, ','), text...), '\r', '\n')
	} else {
		w.Buf = redcon.AppendBulk(w.Buf, text)
	}
}

// Null writes a missing string.
func (w *Writer) Null() { w.either("$-1\r\n", "_\r\n") }

// NullArray writes a missing array.
func (w *Writer) NullArray() { w.either("*-1\r\n", "_\r\n") }

// Array starts an array of n replies.
func (w *Writer) Array(n int) { w.header('*', n) }

// Set starts a set of n replies.
func (w *Writer) Set(n int) { w.header('~', n) }

// Push starts an out-of-band message of n replies.
func (w *Writer) Push(n int) { w.header('>', n) }

// Map starts a map of n keys, each followed by its value.
func (w *Writer) Map(n int) {
	if w.Proto != RESP3 {
		n *= 2
	}
	w.header('%', n)
}

// Pairs starts a list of n pairs, each begun with Pair: nested in RESP3, flat in RESP2.
func (w *Writer) Pairs(n int) {
	if w.Proto != RESP3 {
		n *= 2
	}
	w.Array(n)
}

// Pair starts one of the pairs that Pairs announced.
func (w *Writer) Pair() { w.either("", "*2\r\n") }

// Keyed starts a list of n keys with values, each begun with KeyedItem: a map in RESP3,
// an array of two-element arrays in RESP2.
func (w *Writer) Keyed(n int) { w.header('%', n) }

// KeyedItem starts one of the items that Keyed announced.
func (w *Writer) KeyedItem() { w.either("*2\r\n", "") }

// Mark returns the place of an aggregate whose length is not known yet. See Insert.
func (w *Writer) Mark() int { return len(w.Buf) }

// Insert calls header, a method such as (*Writer).Array, as if at the time of Mark.
func (w *Writer) Insert(mark int, header func(*Writer, int), n int) {
	end := len(w.Buf)
	header(w, n)
	var scratch [24]byte
	encoded := append(scratch[:0], w.Buf[end:]...)
	copy(w.Buf[mark+len(encoded):], w.Buf[mark:end])
	copy(w.Buf[mark:], encoded)
}

// Help writes the reply to a container command's HELP: a heading, lines, and HELP's own entry.
func (w *Writer) Help(command string, lines ...string) {
	w.Array(len(lines) + 3)
	w.Status(command + " <subcommand> [<arg> [value] [opt] ...]. Subcommands are:")
	for _, line := range lines {
		w.Status(line)
	}
	w.Status("HELP")
	w.Status("    Print this help.")
}
