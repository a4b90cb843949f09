package prompt

import (
	"bytes"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/flotilla-kv/flotilla/fsm/resp"
)

// prose names the commands whose reply is lines of text for people.
var prose = []string{
	"info", "lolwut", "client|info", "client|list", "cluster|info", "cluster|nodes",
	"latency|doctor", "latency|graph", "memory|doctor", "memory|malloc-stats",
}

// A printer lays replies out for a terminal, to which it sends no control character but newlines.
// If it is raw, it gives values as they are, one a line, and errors go to errOut.
type printer struct {
	out, errOut io.Writer
	raw         bool
	sawError    bool
}

func isError(reply resp.Value) bool { return reply.Type == '-' || reply.Type == '!' }

func holdsError(reply resp.Value) bool {
	return isError(reply) || slices.ContainsFunc(reply.Items, holdsError)
}

// reply prints the reply to the command that has a name in the table.
func (p *printer) reply(name string, reply resp.Value) error {
	p.sawError = p.sawError || holdsError(reply)
	var text bytes.Buffer
	out := p.out
	switch {
	case p.raw && isError(reply):
		out = p.errOut
		text.WriteString(escape(string(reply.Text)) + "\n")
	case p.raw:
		writeRaw(&text, reply)
		text.WriteByte('\n')
	case reply.Type == '$' && !reply.Null && slices.Contains(prose, name):
		writeLines(&text, reply.Text)
	default:
		writeLaidOut(&text, reply, "")
	}
	_, err := out.Write(text.Bytes())
	return err
}

// push prints a message that no command asked for. If that fails, so will the next reply.
func (p *printer) push(message resp.Value) { _ = p.reply("", message) }

// remark tells a person what the session is doing.
func (p *printer) remark(text string) {
	if !p.raw {
		fmt.Fprintln(p.out, escape(text))
	}
}

// textOf leaves out the format that a verbatim string starts with.
func textOf(reply resp.Value) []byte {
	if reply.Type == '=' {
		return reply.Text[min(len("txt:"), len(reply.Text)):]
	}
	return reply.Text
}

func truth(reply resp.Value) string { return "(" + strconv.FormatBool(string(reply.Text) == "t") + ")" }

func writeRaw(w *bytes.Buffer, reply resp.Value) {
	if reply.Type == '#' {
		w.WriteString(truth(reply))
		return
	}
	w.Write(textOf(reply))
	for i, item := range reply.Items {
		if reply.Type == '%' && i%2 == 1 {
			w.WriteByte(' ')
		} else if i > 0 {
			w.WriteByte('\n')
		}
		writeRaw(w, item)
	}
}

var (
	labels     = map[byte]string{'-': "(error) ", '!': "(error) ", ':': "(integer) ", ',': "(double) ", '(': "(big number) "}
	aggregates = map[byte]struct{ name, mark string }{'*': {"array", ")"}, '>': {"push", ")"}, '~': {"set", "~"}, '%': {"hash", "#"}}
)

// writeLaidOut ends with a newline, and puts indent before each line but the first.
func writeLaidOut(w *bytes.Buffer, reply resp.Value, indent string) {
	aggregate, isAggregate := aggregates[reply.Type]
	switch {
	case reply.Null:
		w.WriteString("(nil)\n")
	case isAggregate && len(reply.Items) == 0:
		w.WriteString("(empty " + aggregate.name + ")\n")
	case isAggregate:
		writeItems(w, reply, aggregate.mark, indent)
	case reply.Type == '$':
		writeQuoted(w, reply.Text)
	case reply.Type == '=':
		writeLines(w, textOf(reply))
	case reply.Type == '#':
		w.WriteString(truth(reply) + "\n")
	default:
		w.WriteString(labels[reply.Type] + escape(string(reply.Text)) + "\n")
	}
}

// itemsPerEntry is two for a map, whose keys and values alternate.
func itemsPerEntry(reply resp.Value) int {
	if reply.Type == '%' {
		return 2
	}
	return 1
}

func writeItems(w *bytes.Buffer, reply resp.Value, mark, indent string) {
	step := itemsPerEntry(reply)
	width := len(strconv.Itoa(len(reply.Items) / step))
	deeper := indent + strings.Repeat(" ", width+2)
	for i := 0; i < len(reply.Items); i += step {
		if i > 0 {
			w.WriteString(indent)
		}
		fmt.Fprintf(w, "%*d%s ", width, i/step+1, mark)
		if writeLaidOut(w, reply.Items[i], deeper); step == 2 {
			w.Truncate(w.Len() - 1)
			if w.WriteString(" => "); takesSeveralLines(reply.Items[i+1]) {
				w.WriteString("\n" + deeper)
			}
			writeLaidOut(w, reply.Items[i+1], deeper)
		}
	}
}

func takesSeveralLines(reply resp.Value) bool {
	n, step := len(reply.Items), itemsPerEntry(reply)
	return n > step || (n == step && takesSeveralLines(reply.Items[n-1]))
}

// writeQuoted writes a string so that it can be typed again.
func writeQuoted(w *bytes.Buffer, text []byte) {
	const named, names = "\\\"\n\r\t\a\b", `\"nrtab`
	w.WriteByte('"')
	for _, b := range text {
		if i := strings.IndexByte(named, b); i >= 0 {
			w.Write([]byte{'\\', names[i]})
		} else if b < ' ' || b > '~' {
			fmt.Fprintf(w, `\x%02x`, b)
		} else {
			w.WriteByte(b)
		}
	}
	w.WriteString("\"\n")
}

func writeLines(w *bytes.Buffer, text []byte) {
	for line := range strings.Lines(string(text)) {
		w.WriteString(escape(strings.TrimRight(line, "\r\n")) + "\n")
	}
}

// escape spells out the bytes of text that could steer a terminal, as a quoted argument would.
func escape(text string) string {
	var b strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		if unicode.IsGraphic(r) && (r != utf8.RuneError || size > 1) {
			b.WriteString(text[:size])
		} else {
			for _, c := range []byte(text[:size]) {
				fmt.Fprintf(&b, `\x%02x`, c)
			}
		}
		text = text[size:]
	}
	return b.String()
}
