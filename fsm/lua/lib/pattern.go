package lib

import (
	"strings"

	"github.com/flotilla-kv/flotilla/fsm/lua/vm"
)

const (
	maxCaptures   = 32
	maxMatchDepth = 5000 // Of backtracking: one level for each capture and repetition in the pattern.

	// The lengths of captures that have none.
	captureOpen     = -1
	capturePosition = -2

	noMatch = -1
)

// A matcher matches one of Lua's patterns by backtracking, and charges for every attempt.
type matcher struct {
	t                *vm.Thread
	subject, pattern string
	anchored         bool

	start, end int // Of the last match.
	count      int
	captures   [maxCaptures]struct{ start, length int32 }
	depth      int
}

func newMatcher(t *vm.Thread, subject, pattern string, mayAnchor bool) matcher {
	t.Charge(8*vm.NodeSteps + len(pattern)/8)
	m := matcher{t: t, subject: subject, pattern: vm.CString(pattern)}
	if mayAnchor {
		m.pattern, m.anchored = strings.CutPrefix(m.pattern, "^")
	}
	return m
}

// search finds the first match that starts at or after from.
func (m *matcher) search(from int) bool {
	for m.start = from; m.start <= len(m.subject); m.start++ {
		m.count = 0
		if m.end = m.match(m.start, 0); m.end != noMatch {
			return true
		}
		if m.anchored {
			break
		}
	}
	return false
}

// capture returns a capture of the last match. Without any, the first is the whole match.
func (m *matcher) capture(i int) vm.Value {
	if i >= m.count {
		if i > 0 {
			m.t.Errorf("invalid capture index")
		}
		return vm.String(m.subject[m.start:m.end])
	}
	c := m.captures[i]
	switch c.length {
	case captureOpen:
		m.t.Errorf("unfinished capture")
	case capturePosition:
		return vm.Int(int(c.start) + 1)
	}
	return vm.String(m.subject[c.start : c.start+c.length])
}

func (m *matcher) pushCaptures() int {
	n := max(m.count, 1)
	for i := range n {
		m.t.Push(m.capture(i))
	}
	return n
}

// match returns where the pattern from p on ends when matched at s, or noMatch.
func (m *matcher) match(s, p int) int {
	if m.depth++; m.depth > maxMatchDepth {
		m.t.Errorf("pattern too complex")
	}
	m.t.Nest(2 * m.depth)
	for done := false; !done && s != noMatch && p < len(m.pattern); {
		m.t.Charge(3 * vm.NodeSteps)
		switch c, next := m.pattern[p], byteAt(m.pattern, p+1); {
		case c == '(':
			s, done = m.open(s, p+1), true
		case c == ')':
			s, done = m.close(s, p+1), true
		case c == '$' && next == 0:
			if p++; s != len(m.subject) {
				s = noMatch
			}
		case c == '%' && next == 'b':
			s, p = m.balanced(s, p+2), p+4
		case c == '%' && next == 'f':
			s, p = m.frontier(s, p+2)
		case c == '%' && isDigit(next):
			s, p = m.repeatCapture(s, int(next)-'1'), p+2
		default:
			s, p, done = m.repetition(s, p)
		}
	}
	m.depth--
	return s
}

// repetition matches a class and its quantifier. If done, it has matched the rest of the pattern too.
func (m *matcher) repetition(s, p int) (end, next int, done bool) {
	after := m.classEnd(p)
	class := m.pattern[p:after]
	least, most := s, s
	switch quantifier := byteAt(m.pattern, after); quantifier {
	case '-':
		for ; ; s++ {
			if end := m.match(s, after+1); end != noMatch || !m.accepts(class, s) {
				return end, 0, true
			}
		}
	case '?':
		if m.accepts(class, s) {
			most++
		}
	case '*', '+':
		for m.accepts(class, most) {
			most++
		}
		if quantifier == '+' {
			least++
		}
	default:
		if !m.accepts(class, s) {
			return noMatch, 0, true
		}
		return s + 1, after, false
	}
	for ; most > least; most-- {
		if end := m.match(most, after+1); end != noMatch {
			return end, 0, true
		}
	}
	if most < least {
		return noMatch, 0, true
	}
	return least, after + 1, false
}

func (m *matcher) open(s, p int) int {
	if m.count == maxCaptures {
		m.t.Errorf("too many captures")
	}
	c := &m.captures[m.count]
	c.start, c.length = int32(s), captureOpen
	if byteAt(m.pattern, p) == ')' {
		c.length = capturePosition
		p++
	}
	m.count++
	end := m.match(s, p)
	if end == noMatch {
		m.count--
	}
	return end
}

func (m *matcher) close(s, p int) int {
	for i := m.count - 1; i >= 0; i-- {
		if c := &m.captures[i]; c.length == captureOpen {
			c.length = int32(s) - c.start
			end := m.match(s, p)
			if end == noMatch {
				c.length = captureOpen
			}
			return end
		}
	}
	m.t.Errorf("invalid pattern capture")
	return noMatch
}

func (m *matcher) balanced(s, p int) int {
	if p+1 >= len(m.pattern) {
		m.t.Errorf("unbalanced pattern")
	}
	opening, closing := m.pattern[p], m.pattern[p+1]
	if byteAt(m.subject, s) != opening {
		return noMatch
	}
	for i, depth := s+1, 1; i < len(m.subject); i++ {
		m.t.Charge(2)
		switch m.subject[i] {
		case closing:
			if depth--; depth == 0 {
				return i + 1
			}
		case opening:
			depth++
		}
	}
	return noMatch
}

func (m *matcher) frontier(s, p int) (end, next int) {
	if byteAt(m.pattern, p) != '[' {
		m.t.Errorf("missing '[' after '%%f' in pattern")
	}
	next = m.classEnd(p)
	if set := m.pattern[p:next]; inSet(set, byteAt(m.subject, s-1)) || !inSet(set, byteAt(m.subject, s)) {
		return noMatch, next
	}
	return s, next
}

func (m *matcher) repeatCapture(s, i int) int {
	if i < 0 || i >= m.count || m.captures[i].length == captureOpen {
		m.t.Errorf("invalid capture index")
	}
	text := m.capture(i)
	m.t.Charge(len(text.Str()) / 8)
	if !text.IsString() || !strings.HasPrefix(m.subject[s:], text.Str()) {
		return noMatch
	}
	return s + len(text.Str())
}

// classEnd returns the end of the class that starts at p: a byte, an escape or a set.
func (m *matcher) classEnd(p int) int {
	switch m.pattern[p] {
	case '%':
		if p+1 == len(m.pattern) {
			m.t.Errorf("malformed pattern (ends with '%%')")
		}
		return p + 2
	case '[':
		if p++; byteAt(m.pattern, p) == '^' {
			p++
		}
		for first := p; p == first || byteAt(m.pattern, p) != ']'; p++ {
			m.t.Charge(vm.NodeSteps)
			if p >= len(m.pattern) {
				m.t.Errorf("malformed pattern (missing ']')")
			}
			if m.pattern[p] == '%' {
				p++
			}
		}
	}
	return p + 1
}

// accepts reports whether the subject has a byte at s that is in the class.
func (m *matcher) accepts(class string, s int) bool {
	m.t.Charge(vm.NodeSteps + 2*len(class))
	if s >= len(m.subject) {
		return false
	}
	switch c := m.subject[s]; class[0] {
	case '.':
		return true
	case '%':
		return inClass(class[1], c)
	case '[':
		return inSet(class, c)
	default:
		return class[0] == c
	}
}

func inSet(set string, c byte) bool {
	set, negated := strings.CutPrefix(set[1:len(set)-1], "^")
	for i := 0; i < len(set); i++ {
		found := set[i] == c
		if set[i] == '%' {
			i++
			found = inClass(byteAt(set, i), c)
		} else if i+2 < len(set) && set[i+1] == '-' {
			found = set[i] <= c && c <= set[i+2]
			i += 2
		}
		if found {
			return !negated
		}
	}
	return negated
}

// inClass reports whether c is in the class that a letter names, in the C locale.
func inClass(letter, c byte) bool {
	const lowerCase = 'a' - 'A'
	alphabetic := c|lowerCase >= 'a' && c|lowerCase <= 'z'
	var in bool
	switch letter | lowerCase {
	case 'a':
		in = alphabetic
	case 'c':
		in = c < ' ' || c == 0x7f
	case 'd':
		in = isDigit(c)
	case 'l':
		in = alphabetic && c >= 'a'
	case 'p':
		in = c > ' ' && c < 0x7f && !alphabetic && !isDigit(c)
	case 's':
		in = c == ' ' || c >= '\t' && c <= '\r'
	case 'u':
		in = alphabetic && c < 'a'
	case 'w':
		in = alphabetic || isDigit(c)
	case 'x':
		in = isDigit(c) || alphabetic && c|lowerCase <= 'f'
	case 'z':
		in = c == 0
	default:
		return letter == c
	}
	return in == (letter >= 'a')
}
