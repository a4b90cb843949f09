package vm

import (
	"errors"
	"math"
	"strconv"
	"strings"
)

// spaces are the bytes that C's isspace accepts.
const spaces = " \t\n\v\f\r"

// AppendNumber appends f as C's %.14g prints it. The sign of a NaN differs between
// processors, so it is never shown.
func AppendNumber(dst []byte, f float64) []byte {
	switch {
	case f != 0 && math.Abs(f) < 1e14 && f == math.Trunc(f):
		return strconv.AppendInt(dst, int64(f), 10)
	case math.IsNaN(f):
		return append(dst, "nan"...)
	case math.IsInf(f, 1):
		return append(dst, "inf"...)
	case math.IsInf(f, -1):
		return append(dst, "-inf"...)
	}
	return strconv.AppendFloat(dst, f, 'g', 14, 64)
}

// Truncate converts f as C does on amd64, where all that is out of range becomes the least
// integer. Go leaves that case to the processor.
func Truncate(f float64) int64 {
	if f >= -(1<<63) && f < 1<<63 {
		return int64(f)
	}
	return math.MinInt64
}

// CString returns s up to its first zero byte, which is all that C would see of it.
func CString(s string) string {
	s, _, _ = strings.Cut(s, "\x00")
	return s
}

// TrimSpace removes the white space that may surround a numeral.
func TrimSpace(s string) string { return strings.Trim(CString(s), spaces) }

// parseNumber reads a numeral as C's strtod does.
func parseNumber(s string) (float64, bool) {
	s = TrimSpace(s)
	if s == "" || strings.Contains(s, "_") {
		return 0, false
	}
	if strings.ContainsAny(s, "xX") && !strings.ContainsAny(s, "pP") {
		s += "p0"
	}
	if (s[0] == '-' || s[0] == '+') && strings.EqualFold(s[1:], "nan") {
		s = s[1:]
	}
	f, err := strconv.ParseFloat(s, 64)
	return f, err == nil || errors.Is(err, strconv.ErrRange)
}

// ToNumber returns the value of a number, or of a string that spells one.
func (t *Thread) ToNumber(v Value) (float64, bool) {
	if v.IsNumber() {
		return v.Float(), true
	}
	if !v.IsString() {
		return 0, false
	}
	s := v.Str()
	t.Charge(NumeralSteps + 16*len(s))
	f, ok := parseNumber(s)
	if size := math.Abs(f); len(s) > 19 || size > 1e22 || size < 1e-22 && len(s) > 4 {
		t.Charge(hardNumeralSteps(len(s), size))
	}
	return f, ok
}

// hardNumeralSteps is the cost of a numeral that may need arithmetic on long decimals.
func hardNumeralSteps(length int, size float64) int {
	if size > 1e22 || size < 1e-22 && size != 0 || length > 64 {
		return 30_000
	}
	return 500
}

// ToString returns the value of a string, or the text of a number.
func (t *Thread) ToString(v Value) (string, bool) {
	if v.IsNumber() {
		t.Charge(NumeralSteps)
		var scratch [32]byte
		return string(AppendNumber(scratch[:0], v.Float())), true
	}
	return v.Str(), v.IsString()
}
