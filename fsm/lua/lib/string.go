package lib

import (
	"slices"
	"strings"

	"github.com/flotilla-kv/flotilla/fsm/lua/vm"
)

var stringFunctions = Natives{
	"byte": stringBytes, "char": stringOfBytes, "rep": repeat, "format": format,
	"gmatch": matchAll, "gfind": matchAll, "gsub": substitute,
	"find":  func(t *vm.Thread) int { return search(t, true) },
	"match": func(t *vm.Thread) int { return search(t, false) },
	"len":   func(t *vm.Thread) int { return t.Return(vm.Int(len(t.StringArg(1)))) },
	"lower": func(t *vm.Thread) int { return flipCase(t, 'A', 'Z') },
	"upper": func(t *vm.Thread) int { return flipCase(t, 'a', 'z') },
	"sub": func(t *vm.Thread) int {
		s := t.StringArg(1)
		t.NumberArg(2)
		return t.Return(vm.String(slice(s, positionArg(t, 2, 1, s), positionArg(t, 3, -1, s))))
	},
	"reverse": func(t *vm.Thread) int {
		b := copyOfArg(t)
		slices.Reverse(b)
		return t.Return(vm.Bytes(b))
	},
	"dump": func(t *vm.Thread) int {
		t.KindArg(1, vm.KindFunction)
		t.Errorf("unable to dump given function")
		return 0
	},
}

// positionArg returns a position in s, counted from 1. A negative argument counts from the end.
func positionArg(t *vm.Thread, i, otherwise int, s string) int {
	at := otherwise
	if !t.Arg(i).IsNil() {
		at = int(vm.Truncate(t.NumberArg(i)))
	}
	if at < 0 {
		at += len(s) + 1
	}
	return max(at, 0)
}

func slice(s string, first, last int) string {
	if first, last = max(first, 1), min(last, len(s)); first > last {
		return ""
	}
	return s[first-1 : last]
}

func copyOfArg(t *vm.Thread) []byte {
	s := t.StringArg(1)
	t.Alloc(len(s))
	return []byte(s)
}

func flipCase(t *vm.Thread, first, last byte) int {
	b := copyOfArg(t)
	for i, c := range b {
		if c >= first && c <= last {
			b[i] ^= 'a' - 'A'
		}
	}
	return t.Return(vm.Bytes(b))
}

func stringBytes(t *vm.Thread) int {
	s := t.StringArg(1)
	first := positionArg(t, 2, 1, s)
	s = slice(s, first, positionArg(t, 3, first, s))
	if len(s)+t.ArgCount() > vm.MaxResults {
		t.Errorf("stack overflow (string slice too long)")
	}
	t.Charge(len(s) * vm.NodeSteps)
	for i := range len(s) {
		t.Push(vm.Int(int(s[i])))
	}
	return len(s)
}

func stringOfBytes(t *vm.Thread) int {
	t.Alloc(t.ArgCount() * vm.NodeSteps)
	b := make([]byte, t.ArgCount())
	for i := range b {
		c := t.IntArg(i + 1)
		t.CheckArg(c >= 0 && c <= 255, i+1, "invalid value")
		b[i] = byte(c)
	}
	return t.Return(vm.Bytes(b))
}

func repeat(t *vm.Thread) int {
	s, n := t.StringArg(1), max(0, t.IntArg(2))
	t.Alloc(len(s) * n)
	return t.Return(vm.String(strings.Repeat(s, n)))
}

// search is string.find, which returns positions, or else string.match.
func search(t *vm.Thread, positions bool) int {
	s, pattern := t.StringArg(1), t.StringArg(2)
	from := min(max(positionArg(t, 3, 1, s)-1, 0), len(s))
	t.Charge(len(pattern))
	if positions && (t.Arg(4).Truthy() || !strings.ContainsAny(vm.CString(pattern), "^$*+?.([%-")) {
		i := indexPlain(t, s[from:], pattern)
		if i < 0 {
			return t.Return(vm.Nil)
		}
		return t.Return(vm.Int(from+i+1), vm.Int(from+i+len(pattern)))
	}
	m := newMatcher(t, s, pattern, true)
	switch {
	case !m.search(from):
		return t.Return(vm.Nil)
	case !positions:
		return m.pushCaptures()
	case m.count == 0:
		return t.Return(vm.Int(m.start+1), vm.Int(m.end))
	}
	return t.Return(vm.Int(m.start+1), vm.Int(m.end)) + m.pushCaptures()
}

// indexPlain is strings.Index, with a charge for each place that it has to compare.
func indexPlain(t *vm.Thread, s, part string) int {
	if part == "" {
		return 0
	}
	for at := 0; ; at++ {
		skip := strings.IndexByte(s[at:], part[0])
		if skip < 0 {
			t.Charge((len(s) - at) / 8)
			return -1
		}
		t.Charge(3*vm.NodeSteps + (skip+len(part))/8)
		if at += skip; strings.HasPrefix(s[at:], part) {
			return at
		}
	}
}

func matchAll(t *vm.Thread) int {
	s, pattern, from := t.StringArg(1), t.StringArg(2), 0
	return t.Return(t.NewNative(func(t *vm.Thread) int {
		m := newMatcher(t, s, pattern, false)
		if !m.search(from) {
			return 0
		}
		from = max(m.end, m.start+1)
		return m.pushCaptures()
	}))
}

func substitute(t *vm.Thread) int {
	s, pattern, with := t.StringArg(1), t.StringArg(2), t.Arg(3)
	limit := t.IntArgOr(4, len(s)+1)
	if text, ok := t.ToString(with); ok {
		with = vm.String(text)
	}
	t.CheckArg(with.IsString() || with.Table() != nil || with.Function() != nil, 3, "string/function/table expected")
	m, result := newMatcher(t, s, pattern, true), t.Buffer()
	n, copied := 0, 0
	for from := 0; n < limit && (n == 0 || !m.anchored) && m.search(from); n++ {
		result.Add(s[copied:m.start])
		m.replace(&result, with)
		copied, from = m.end, max(m.end, m.start+1)
	}
	result.Add(s[copied:])
	return t.Return(result.Value(), vm.Int(n))
}

// replace adds what takes the place of the match.
func (m *matcher) replace(result *vm.Buffer, with vm.Value) {
	t := m.t
	var v vm.Value
	switch with.Kind() {
	case vm.KindString:
		m.expand(result, with.Str())
		return
	case vm.KindTable:
		v = t.Index(with, m.capture(0))
	default:
		var scratch [4]vm.Value
		args := scratch[:0]
		for i := range max(m.count, 1) {
			args = append(args, m.capture(i))
		}
		v = t.Call(with, args...)
	}
	text, ok := t.ToString(v)
	if !v.Truthy() {
		text = m.subject[m.start:m.end]
	} else if !ok {
		t.Errorf("invalid replacement value (a %s)", v.Kind())
	}
	result.Add(text)
}

func (m *matcher) expand(result *vm.Buffer, template string) {
	m.t.Charge(len(template) * vm.NodeSteps)
	for i := 0; i < len(template); i++ {
		if template[i] != '%' {
			result.AddByte(template[i])
			continue
		}
		i++
		switch c := byteAt(template, i); {
		case c == '0':
			result.Add(m.subject[m.start:m.end])
		case isDigit(c):
			text, _ := m.t.ToString(m.capture(int(c - '1')))
			result.Add(text)
		default:
			result.AddByte(c)
		}
	}
}

// byteAt returns s[i], or zero outside s, as C finds at the end of a string.
func byteAt(s string, i int) byte {
	if i < 0 || i >= len(s) {
		return 0
	}
	return s[i]
}

func isDigit(c byte) bool { return c >= '0' && c <= '9' }
