// Package glob matches text against the patterns of KEYS, SCAN and PSUBSCRIBE, as Redis does.
//
// In a pattern, ? is any byte and * any run of bytes. [abc] and [a-c] are one of those bytes,
// [^abc] is any other, and a backslash makes the next byte literal. No pattern is invalid.
package glob

import "math"

// Match reports whether pattern matches all of text, in at most about
// len(pattern)*len(text) steps. As in Redis, only the empty pattern matches the empty text,
// so callers for whom a lone * means everything must check for that themselves.
func Match(pattern, text []byte) bool {
	matched, _ := MatchWithin(pattern, text, math.MaxInt)
	return matched
}

// MatchWithin is Match on a budget. A step is one byte of the pattern looked at. If used is
// above steps, it gave up and matched is false.
func MatchWithin(pattern, text []byte, steps int) (matched bool, used int) {
	if len(text) == 0 {
		return len(pattern) == 0 && steps >= 0, 0
	}
	// On a mismatch the latest star takes one more byte. Earlier stars never need to:
	// whatever they might take, the latest can take instead.
	afterStar, starEnd := -1, 0
	for p, t := 0, 0; used <= steps; {
		if p < len(pattern) && pattern[p] == '*' {
			p++
			used++
			if p == len(pattern) {
				return used <= steps, used
			}
			afterStar, starEnd = p, t
			continue
		}
		if t == len(text) {
			return p == len(pattern), used
		}
		width, ok := matchByte(pattern[p:], text[t])
		used += width
		switch {
		case ok:
			p, t = p+width, t+1
		case afterStar < 0:
			return false, used
		default:
			starEnd++
			p, t = afterStar, starEnd
		}
	}
	return false, used
}

// matchByte matches b against the pattern's first element, and returns that element's width.
func matchByte(pattern []byte, b byte) (width int, ok bool) {
	switch {
	case len(pattern) == 0:
		return 1, false
	case pattern[0] == '?':
		return 1, true
	case pattern[0] == '[':
		return matchClass(pattern, b)
	case pattern[0] == '\\' && len(pattern) > 1:
		return 2, pattern[1] == b
	}
	return 1, pattern[0] == b
}

// matchClass is matchByte for a class, which ends at a bracket or with the pattern.
func matchClass(pattern []byte, b byte) (width int, ok bool) {
	i := 1
	negated := i < len(pattern) && pattern[i] == '^'
	if negated {
		i++
	}
	for i < len(pattern) {
		switch rest := pattern[i:]; {
		case rest[0] == '\\' && len(rest) > 1:
			ok = ok || rest[1] == b
			i += 2
		case rest[0] == ']':
			return i + 1, ok != negated
		case len(rest) > 2 && rest[1] == '-':
			// Redis compares C chars, which on x86-64 are signed.
			from, to := int8(rest[0]), int8(rest[2])
			ok = ok || (min(from, to) <= int8(b) && int8(b) <= max(from, to))
			i += 3
		default:
			ok = ok || rest[0] == b
			i++
		}
	}
	return i, ok != negated
}
