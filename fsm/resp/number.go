package resp

import (
	"bytes"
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
	if bytes.IndexByte(b, '_') >= 0 {
		return 0, false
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
		return 0, false
	}
	if f == 0 {
		if at := bytes.IndexAny(b, exponentMarks); at >= 0 {
			b = b[:at]
		}
		return f, len(bytes.Trim(b, "+-0.xX")) == 0
	}
	return f, true
}

// AppendDouble appends f as Redis prints a score: in the fewest digits that read back as f,
// and with an exponent only if it is very large or small.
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
	case math.Abs(f) >= 1e-3 && math.Abs(f) < 1e4:
		return strconv.AppendFloat(dst, f, 'f', -1, 64)
	}
	var scratch [32]byte
	mantissa, tail, _ := bytes.Cut(strconv.AppendFloat(scratch[:0], f, 'e', -1, 64), []byte("e"))
	exponent, _ := strconv.Atoi(string(tail))
	_, fraction, _ := bytes.Cut(mantissa, []byte("."))
	// Redis writes a number out in full if its last digit is near the decimal point.
	if last := exponent - len(fraction); -7 < last && last < 8 {
		return strconv.AppendFloat(dst, f, 'f', -1, 64)
	}
	dst = append(append(dst, mantissa...), 'e', tail[0])
	return append(dst, bytes.TrimLeft(tail[1:], "0")...)
}
