package resp

import (
	"math"
	"math/big"
	"math/bits"
	"strconv"
)

// This is Grisu2, from Loitsch, "Printing Floating-Point Numbers Quickly and Accurately with
// Integers" (2010). Redis prints scores with it. For about one number in 500 its digits are
// not the shortest or nearest, which strconv gives, though both read back as the same number.

// A wide is the number frac * 2^exp, with more precision than a float64.
type wide struct {
	frac uint64
	exp  int
}

func (w wide) normalized() wide {
	shift := bits.LeadingZeros64(w.frac)
	return wide{w.frac << shift, w.exp - shift}
}

// scaleFrac returns the upper half of a product, rounded.
func scaleFrac(a, b uint64) uint64 {
	high, low := bits.Mul64(a, b)
	return high + low>>63
}

const firstPower, powerStep = -348, 8

// powersOfTen[i] is 10^(firstPower + i*powerStep), rounded to 64 bits.
var powersOfTen = func() (powers [87]wide) {
	for i := range powers {
		exact, _ := new(big.Rat).SetString("1e" + strconv.Itoa(firstPower+i*powerStep))
		rounded := new(big.Float).SetPrec(64).SetRat(exact)
		exp := rounded.MantExp(nil) - 64
		frac, _ := rounded.SetMantExp(rounded, -exp).Uint64()
		powers[i] = wide{frac, exp}
	}
	return powers
}()

// scaleFor picks 10^power so that a number with exponent exp, once scaled, has 32 to 60 bits
// after the point. Where two would do, the first guess makes the choice that Redis makes.
func scaleFor(exp int) (scale wide, power int, point uint) {
	i := (int(float64(-exp-len(powersOfTen))*(math.Ln2/math.Ln10)) - firstPower) / powerStep
	for {
		switch point := -(exp + powersOfTen[i].exp + 64); {
		case point > 60:
			i++
		case point < 32:
			i--
		default:
			return powersOfTen[i], firstPower + i*powerStep, uint(point)
		}
	}
}

// neighbourhood returns f and the midpoints to the floats on either side, with one exponent.
func neighbourhood(f float64) (low, mid, high uint64, exp int) {
	const hiddenBit = 1 << 52
	raw := math.Float64bits(f)
	w := wide{raw % hiddenBit, -1074}
	if biased := int(raw >> 52); biased > 0 {
		w = wide{w.frac + hiddenBit, biased - 1075}
	}
	upper := wide{2*w.frac + 1, w.exp - 1}.normalized()
	mid = w.frac << (w.exp - upper.exp)
	below := upper.frac - mid
	if w.frac == hiddenBit {
		below /= 2 // Floats are twice as dense under a power of two.
	}
	return mid - below, mid, upper.frac, upper.exp
}

// decimal returns digits and exp such that digits * 10^exp reads back as f, which must be
// positive and finite.
func decimal(f float64) (digits uint64, exp int) {
	low, mid, high, binaryExp := neighbourhood(f)
	scale, power, point := scaleFor(binaryExp)
	// Narrow the interval by the error that scaling may bring.
	high = scaleFrac(high, scale.frac) - 1
	width := high - (scaleFrac(low, scale.frac) + 1)
	target := high - scaleFrac(mid, scale.frac)

	// Take digits from high until what is left of it is within the interval.
	one := uint64(1) << point
	whole, rest := high>>point, high%one
	for place, unit := 9, uint64(1e9); place >= 0; place, unit = place-1, unit/10 {
		if left := whole%unit<<point + rest; left <= width {
			return approach(whole/unit, left, unit<<point, target, width), place - power
		}
	}
	for digits, exp = whole, -power-1; ; exp-- {
		rest, width, target = rest*10, width*10, target*10
		digits, rest = digits*10+rest>>point, rest%one
		if rest < width {
			return approach(digits, rest, one, target, width), exp
		}
	}
}

// approach lowers the last digit, worth unit, while that brings it nearer to the target and
// keeps it in the interval. The distances at, target and width are measured down from its top.
func approach(digits, at, unit, target, width uint64) uint64 {
	for at < target && width-at >= unit && (at+unit < target || target-at > at+unit-target) {
		digits--
		at += unit
	}
	return digits
}
