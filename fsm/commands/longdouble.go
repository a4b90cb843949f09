package commands

import (
	"bytes"
	"math/big"

	"github.com/flotilla-kv/flotilla/fsm/resp"
)

// INCRBYFLOAT and HINCRBYFLOAT compute in the 80-bit long double of x86, as Redis does there.
// Doing it in software gives the same digits on every processor.
const (
	longDoubleBits = 64
	// The range of exponents, as big.Float's MantExp counts them, subnormals included.
	longDoubleMinExp = -16445
	longDoubleMaxExp = 16384
	// maxLongDoubleBytes is the length of the longest number that Redis reads.
	maxLongDoubleBytes = 5119
	// longDoubleDecimals is the number of decimal places that are printed.
	longDoubleDecimals = 17
	// longDoubleDigitSteps is the price of a digit, for reading it and printing a sum.
	longDoubleDigitSteps = 32
)

const errNotFinite resp.Error = "ERR increment would produce NaN or Infinity"

func newLongDouble() *big.Float { return new(big.Float).SetPrec(longDoubleBits) }

// readLongDouble is parseLongDouble within the request's budget, as an exponent lets a few
// bytes stand for thousands of digits. It answers what is no number with invalid.
func readLongDouble(c *Ctx, text []byte, invalid resp.Error) (*big.Float, error) {
	digits := len(text)
	if at := bytes.LastIndexAny(text, "eEpP"); at >= 0 {
		exponent, _ := parseExponent(text[at+1:])
		digits += max(exponent, -exponent)
	}
	if err := c.Charge(min(digits, maxLongDoubleBytes), longDoubleDigitSteps); err != nil {
		return nil, err
	}
	f, ok := parseLongDouble(text)
	if !ok {
		return nil, invalid
	}
	return f, nil
}

// parseLongDouble reads a number in C's syntax, with infinities and hexadecimal, but no NaN,
// no spaces, and nothing so large or small that it would become infinite or zero.
func parseLongDouble(text []byte) (*big.Float, bool) {
	if len(text) > maxLongDoubleBytes {
		return nil, false
	}
	text, negative := cutSign(text)
	if is(text, "inf") || is(text, "infinity") {
		return newLongDouble().SetInf(negative), true
	}
	base, exponentMarks := 10, "eE"
	if len(text) > 2 && is(text[:2], "0x") {
		text, base, exponentMarks = text[2:], 16, "pP"
	}
	exponent, ok := 0, true
	if at := bytes.IndexAny(text, exponentMarks); at >= 0 {
		exponent, ok = parseExponent(text[at+1:])
		text = text[:at]
	}
	whole, fraction, _ := bytes.Cut(text, []byte("."))
	if !ok || bytes.ContainsAny(text, "+-") {
		return nil, false
	}
	digits, ok := new(big.Int).SetString(string(whole)+string(fraction), base)
	if !ok {
		return nil, false
	}
	if digits.Sign() == 0 {
		return newLongDouble(), true
	}
	if negative {
		digits.Neg(digits)
	}
	var f *big.Float
	if base == 16 {
		f = newLongDouble().SetInt(digits)
		f.SetMantExp(f, exponent-4*len(fraction))
	} else if f, ok = timesPowerOfTen(digits, exponent-len(fraction)); !ok {
		return nil, false
	}
	return f, inLongDoubleRange(f)
}

// parseExponent reads a signed decimal, which saturates far outside any long double's range.
func parseExponent(text []byte) (int, bool) {
	text, negative := cutSign(text)
	n := 0
	for _, c := range text {
		if c < '0' || c > '9' {
			return 0, false
		}
		n = min(n*10+int(c-'0'), 1<<20)
	}
	if negative {
		n = -n
	}
	return n, len(text) > 0
}

// timesPowerOfTen returns digits * 10^exponent, rounded once. It refuses, without computing
// it, a result that is certainly out of range.
func timesPowerOfTen(digits *big.Int, exponent int) (*big.Float, bool) {
	const outOfRange = 5000
	if magnitude := exponent + digits.BitLen()*3/10; max(magnitude, -magnitude) > outOfRange {
		return nil, false
	}
	power := new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(max(exponent, -exponent))), nil)
	if exponent >= 0 {
		return newLongDouble().SetInt(power.Mul(power, digits)), true
	}
	return newLongDouble().Quo(new(big.Float).SetInt(digits), new(big.Float).SetInt(power)), true
}

// inLongDoubleRange reports whether f, which is not zero, rounds to neither zero nor infinity.
func inLongDoubleRange(f *big.Float) bool {
	exponent := f.MantExp(nil)
	if exponent == longDoubleMinExp {
		return f.MinPrec() > 1 // Exactly half of the smallest subnormal rounds down.
	}
	return longDoubleMinExp < exponent && exponent <= longDoubleMaxExp
}

// addLongDoubles returns a+b as Redis prints it: with no exponent, rounded to 17 decimal
// places, and without trailing zeros. The only error is errNotFinite.
func addLongDoubles(a, b *big.Float) ([]byte, error) {
	if a.IsInf() || b.IsInf() {
		return nil, errNotFinite
	}
	sum := newLongDouble().Add(a, b)
	switch exponent := sum.MantExp(nil); {
	case exponent > longDoubleMaxExp:
		return nil, errNotFinite
	case exponent < -longDoubleBits: // It prints as zero, but would have thousands of digits first.
		return []byte("0"), nil
	}
	text := bytes.TrimSuffix(bytes.TrimRight(sum.Append(nil, 'f', longDoubleDecimals), "0"), []byte("."))
	if string(text) == "-0" {
		return text[1:], nil
	}
	return text, nil
}
