package lib

import (
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/flotilla-kv/flotilla/fsm/lua/vm"
)

// A token is named as cjson's errors name it. One that is malformed is named by its fault.
type token string

const (
	objectBegin  token = "T_OBJ_BEGIN"
	objectEnd    token = "T_OBJ_END"
	arrayBegin   token = "T_ARR_BEGIN"
	arrayEnd     token = "T_ARR_END"
	colon        token = "T_COLON"
	comma        token = "T_COMMA"
	stringToken  token = "T_STRING"
	numberToken  token = "T_NUMBER"
	booleanToken token = "T_BOOLEAN"
	nullToken    token = "T_NULL"
	endToken     token = "T_END"
	badToken     token = "invalid token"
	badNumber    token = "invalid number"
)

var punctuation = [256]token{'{': objectBegin, '}': objectEnd, '[': arrayBegin, ']': arrayEnd, ':': colon, ',': comma}

// A jsonDecoder reads what cjson does, which is more than JSON: its numbers are C's.
type jsonDecoder struct {
	*jsonSettings
	t    *vm.Thread
	text string
	at   int

	token  token
	start  int      // Where the token is, or its fault.
	scalar vm.Value // The token's value.
}

func decodeJSON(t *vm.Thread, s *jsonSettings) vm.Value {
	text := t.StringArg(1)
	if len(text) >= 2 && (text[0] == 0 || text[1] == 0) {
		t.Errorf("JSON parser does not support UTF-16 or UTF-32")
	}
	t.Charge(2 * len(text))
	d := jsonDecoder{jsonSettings: s, t: t, text: vm.CString(text)}
	d.advance()
	v := d.value(0)
	d.advance()
	d.expect(d.token == endToken, "the end")
	return v
}

func (d *jsonDecoder) expect(ok bool, what string) {
	if !ok {
		d.t.Errorf("Expected %s but found %s at character %d", what, d.token, d.start+1)
	}
}

// value reads the value that starts with the current token, and stops at its last.
func (d *jsonDecoder) value(depth int) vm.Value {
	switch d.token {
	case stringToken, numberToken, booleanToken, nullToken:
		return d.scalar
	}
	d.expect(d.token == objectBegin || d.token == arrayBegin, "value")
	if depth++; depth > min(d.decodeDepth, maxJSONDepth) {
		d.t.Errorf("Found too many nested data structures (%d) at character %d", depth, d.at)
	}
	d.t.Nest(depth)
	table, end, ending := d.t.NewTable(0, 0), arrayEnd, "comma or array end"
	if d.token == objectBegin {
		end, ending = objectEnd, "comma or object end"
	}
	if d.advance(); d.token == end {
		return table.Value()
	}
	for ; ; d.advance() {
		if end == arrayEnd {
			d.t.Append(table, d.value(depth))
		} else {
			d.t.RawSet(table, d.key(), d.value(depth))
		}
		if d.advance(); d.token == end {
			return table.Value()
		}
		d.expect(d.token == comma, ending)
	}
}

func (d *jsonDecoder) key() vm.Value {
	key := d.scalar
	d.expect(d.token == stringToken, "object key string")
	d.advance()
	d.expect(d.token == colon, "colon")
	d.advance()
	return key
}

func (d *jsonDecoder) advance() {
	d.t.Charge(6 * vm.NodeSteps)
	c := byteAt(d.text, d.at)
	for ; c == ' ' || c == '\t' || c == '\n' || c == '\r'; c = byteAt(d.text, d.at) {
		d.at++
	}
	d.start, d.token = d.at, punctuation[c]
	switch rest := d.text[d.at:]; {
	case d.token != "":
		d.at++
	case c == 0:
		d.token = endToken
	case c == '"':
		d.token = d.quoted()
	case strings.HasPrefix(rest, "true"):
		d.token, d.scalar, d.at = booleanToken, vm.True, d.at+len("true")
	case strings.HasPrefix(rest, "false"):
		d.token, d.scalar, d.at = booleanToken, vm.False, d.at+len("false")
	case strings.HasPrefix(rest, "null"):
		d.token, d.scalar, d.at = nullToken, vm.Null, d.at+len("null")
	default:
		d.token = d.number(rest)
	}
}

func hasFoldedPrefix(s, prefix string) bool {
	return len(s) >= len(prefix) && strings.EqualFold(s[:len(prefix)], prefix)
}

func (d *jsonDecoder) number(s string) token {
	digits := strings.TrimPrefix(s, "-")
	notJSON := s[0] == '+' || hasFoldedPrefix(digits, "inf") || hasFoldedPrefix(digits, "nan") ||
		hasFoldedPrefix(digits, "0x") || byteAt(digits, 0) == '0' && isDigit(byteAt(digits, 1))
	if refused := notJSON && d.decodeInvalid == off; s[0] != '-' && !isDigit(s[0]) && (refused || !notJSON) {
		return badToken
	} else if refused {
		return badNumber
	}
	n := numeralLength(s)
	f, ok := d.t.ToNumber(vm.String(s[:n]))
	if !ok {
		return badNumber
	}
	d.scalar, d.at = vm.Number(f), d.at+n
	return numberToken
}

// numeralLength returns how much of s C's strtod would take.
func numeralLength(s string) (n int) {
	skipSign := func() {
		if c := byteAt(s, n); c == '-' || c == '+' {
			n++
		}
	}
	skipAll := func(class byte) {
		for inClass(class, byteAt(s, n)) {
			n++
		}
	}
	skipSign()
	for _, word := range [...]string{"infinity", "inf", "nan"} {
		if hasFoldedPrefix(s[n:], word) {
			return n + len(word)
		}
	}
	class, exponent := byte('d'), "e"
	if hasFoldedPrefix(s[n:], "0x") && inClass('x', byteAt(s, n+2)) {
		class, exponent, n = 'x', "p", n+2
	}
	if skipAll(class); byteAt(s, n) == '.' {
		n++
		skipAll(class)
	}
	mantissa := n
	if hasFoldedPrefix(s[n:], exponent) {
		n++
		if skipSign(); !isDigit(byteAt(s, n)) {
			return mantissa
		}
		skipAll('d')
	}
	return n
}

// quoted reads a string. One without escapes shares the memory of the text.
func (d *jsonDecoder) quoted() token {
	out := d.t.Buffer()
	d.at++
	for {
		plain := d.at
		for d.at < len(d.text) && d.text[d.at] != '"' && d.text[d.at] != '\\' {
			d.at++
		}
		if d.at == len(d.text) {
			d.start = d.at
			return "unexpected end of string"
		}
		if d.scalar = vm.String(d.text[plain:d.at]); out.Data != nil || d.text[d.at] == '\\' {
			out.Add(d.scalar.Str())
			d.scalar = out.Value()
		}
		if d.text[d.at] == '"' {
			d.at++
			return stringToken
		}
		if fault := d.escape(&out); fault != "" {
			d.start = d.at
			return fault
		}
	}
}

func (d *jsonDecoder) escape(out *vm.Buffer) (fault token) {
	d.t.Charge(6 * vm.NodeSteps)
	letter := byteAt(d.text, d.at+1)
	if i := strings.IndexByte(escapeLetters, letter); i >= 0 {
		out.AddByte(escapedBytes[i])
		d.at += 2
		return ""
	}
	if letter != 'u' {
		return "invalid escape code"
	}
	const unitLength = len(`\u0000`)
	r, length := codeUnit(d.text[d.at:]), unitLength
	if utf16.IsSurrogate(r) {
		if r, length = utf16.DecodeRune(r, codeUnit(d.text[d.at+unitLength:])), 2*unitLength; r == utf8.RuneError {
			r = -1
		}
	}
	if r < 0 {
		return "invalid unicode escape code"
	}
	out.Add(string(r))
	d.at += length
	return ""
}

// codeUnit returns the value of the escape \uXXXX that s starts with, or -1.
func codeUnit(s string) rune {
	if s, ok := strings.CutPrefix(s, `\u`); ok && len(s) >= 4 {
		if n, err := strconv.ParseUint(s[:4], 16, 16); err == nil {
			return rune(n)
		}
	}
	return -1
}
