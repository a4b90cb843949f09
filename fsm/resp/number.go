package resp

import (
	"bytes"
	"errors"
	"math"
	"strconv"
)

// ParseInt reads an integer as strictly as Redis does: only the digits that printing
// the number would give, so no plus sign, spaces, leading zeros or "-0".
func ParseInt(b []byte) (int64, bool) {
	digits := b
	if len(b) > 0 && b[0] == '-' {
		digits = b[1:]
	}
	if len(digits) == 0 || len(digits) > 19 || (digits[0] == '0' && len(b) > 1) {
		return 0, false
	}
	var n uint64
	for _, c := range digits {
		if c < '0' || c > '9' {
			return 0, false
		}
		n = n*10 + uint64(c-'0')
	}
	if len(digits) < len(b) {
		return -int64(n), n <= 1<<63
	}
	return int64(n), n <= math.MaxInt64
}

// ParseFloat reads a score as Redis does. That is C's syntax, with infinities and hexadecimal,
// but no NaN, no spaces, and nothing so large or small that it would become infinite or zero.
func ParseFloat(b []byte) (float64, bool) {
	f, _, inRange := parseCFloat(b)
	return f, inRange
}

// ParseLooseFloat reads one end of a range of scores as Redis does. Unlike a score, it may
// follow spaces, ends at a zero byte, is zero if it is empty, and may be of any magnitude.
func ParseLooseFloat(b []byte) (float64, bool) {
	if b, _, _ = bytes.Cut(b, []byte{0}); len(b) == 0 {
		return 0, true
	}
	f, valid, _ := parseCFloat(bytes.TrimLeft(b, " \t\n\v\f\r"))
	return f, valid
}

func parseCFloat(b []byte) (f float64, valid, inRange bool) {
	if n, ok := ParseInt(b); ok {
		return float64(n), true, true
	}
	if bytes.IndexByte(b, '_') >= 0 {
		return 0, false, false
	}
	exponentMarks, suffix := "eE", ""
	if bytes.ContainsAny(b, "xX") {
		exponentMarks = "pP"
		if !bytes.ContainsAny(b, exponentMarks) {
			suffix = "p0" // Go demands the exponent that C may leave out.
		}
	}
	f, err := strconv.ParseFloat(string(b)+suffix, 64)
	if err != nil || math.IsNaN(f) {
		return f, errors.Is(err, strconv.ErrRange), false
	}
	if f == 0 {
		if at := bytes.IndexAny(b, exponentMarks); at >= 0 {
			b = b[:at]
		}
		return f, true, len(bytes.Trim(b, "+-0.xX")) == 0
	}
	return f, true, true
}

// AppendDouble appends f as Redis prints a score: in few digits that read back as f, and with
// an exponent if the last of them is far from the decimal point.
func AppendDouble(dst []byte, f float64) []byte {
	switch {
	case math.IsNaN(f):
		return append(dst, "nan"...)
	case math.IsInf(f, 1):
		return append(dst, "inf"...)
	case math.IsInf(f, -1):
		return append(dst, "-inf"...)
	case f == 0 && math.Signbit(f):
		return append(dst, "-0"...)
	case f == math.Trunc(f) && math.Abs(f) <= 1<<62:
		return strconv.AppendInt(dst, int64(f), 10)
	case f < 0:
		dst, f = append(dst, '-'), -f
	}
	n, last := decimal(f)
	var scratch [20]byte
	return appendDecimal(dst, strconv.AppendUint(scratch[:0], n, 10), last)
}

// appendDecimal lays out digits * 10^last.
func appendDecimal(dst, digits []byte, last int) []byte {
	const zeros = "0000000"
	first := last + len(digits) - 1 // The power of ten of the first digit.
	switch {
	case 0 <= last && last <= len(zeros):
		return append(append(dst, digits...), zeros[:last]...)
	case last < 0 && (last > -7 || (-4 < first && first < 4)):
		if first < 0 {
			return append(append(append(dst, "0."...), zeros[:-first-1]...), digits...)
		}
		return append(append(append(dst, digits[:first+1]...), '.'), digits[first+1:]...)
	}
	dst = append(dst, digits[0])
	if len(digits) > 1 {
		dst = append(append(dst, '.'), digits[1:]...)
	}
	dst = append(dst, 'e')
	if first >= 0 {
		dst = append(dst, '+')
	}
	return strconv.AppendInt(dst, int64(first), 10)
}
