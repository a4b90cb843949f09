package geo

import "math"

// Package math's sine, cosine and arcsine differ in their last bit from one CPU to another,
// which would fork replicas. Those here use only operations that IEEE 754 defines exactly.
// They work in extra precision and round once, so they nearly always equal the C library's.

// A wide number is the exact sum of hi and a far smaller lo: about 106 bits.
type wide struct{ hi, lo float64 }

var halfPi = wide{math.Pi / 2, 6.123233995736766e-17}

// normalize returns hi+lo, where lo is the smaller in magnitude.
func normalize(hi, lo float64) wide {
	sum := hi + lo
	return wide{sum, lo - (sum - hi)}
}

func (a wide) neg() wide { return wide{-a.hi, -a.lo} }

func (a wide) add(b wide) wide {
	sum := a.hi + b.hi
	fromB := sum - a.hi
	return normalize(sum, (a.hi-(sum-fromB))+(b.hi-fromB)+(a.lo+b.lo))
}

func (a wide) mul(b wide) wide {
	product := float64(a.hi * b.hi)
	return normalize(product, math.FMA(a.hi, b.hi, -product)+(float64(a.hi*b.lo)+float64(a.lo*b.hi)))
}

func wideSqrt(x float64) wide {
	root := math.Sqrt(x)
	if root == 0 {
		return wide{}
	}
	return wide{root, math.FMA(-root, root, x) / (2 * root)}
}

// taylor[n] is 1/n!, with the sign that it has in the series of the sine or the cosine.
var taylor = func() (terms [22]wide) {
	factorial := 1.0 // Exact up to 22!.
	for n := range terms {
		factorial = float64(factorial * float64(max(n, 1)))
		inverse := 1 / factorial
		if terms[n] = (wide{inverse, math.FMA(-inverse, factorial, 1) / factorial}); n%4 >= 2 {
			terms[n] = terms[n].neg()
		}
	}
	return terms
}()

// series sums taylor[first] + taylor[first+2]*x^2 + ... for x within π/4 of zero.
func series(x wide, first int) wide {
	const wideTerms = 6 // From this power on, a float64 is precise enough.
	square, n := x.mul(x), len(taylor)-2+first
	var sum wide
	for ; n >= wideTerms; n -= 2 {
		sum.hi = float64(sum.hi*square.hi) + taylor[n].hi
	}
	for ; n >= 0; n -= 2 {
		sum = sum.mul(square).add(taylor[n])
	}
	return sum
}

// turnedSin returns the sine of x plus so many quarter turns. X is within a few turns of zero.
func turnedSin(x float64, quarters int) wide {
	whole := math.RoundToEven(x / halfPi.hi)
	rest := wide{hi: x}
	if whole != 0 {
		rest = rest.add(halfPi.mul(wide{hi: -whole}))
	}
	quarters += int(whole)
	var result wide
	if quarters&1 == 0 {
		result = series(rest, 1).mul(rest)
	} else {
		result = series(rest, 0)
	}
	if quarters&2 != 0 {
		return result.neg()
	}
	return result
}

func sin(x float64) float64 { return turnedSin(x, 0).hi }
func cos(x float64) float64 { return turnedSin(x, 1).hi }

// asin takes x from 0 to 1.
func asin(x float64) float64 {
	if x <= 0.5 {
		return smallAsin(wide{hi: x}).hi
	}
	half := smallAsin(wideSqrt((1 - x) / 2))
	return halfPi.add(half.add(half).neg()).hi
}

// smallAsin takes x from 0 to 0.5. It refines a rough sum of the series by a step of Newton's method.
func smallAsin(x wide) wide {
	square, guess := float64(x.hi*x.hi), x.hi
	for n, term := 1.0, x.hi; term > guess*0x1p-40; n += 2 {
		term = term * square * n * n / ((n + 1) * (n + 2))
		guess += term
	}
	miss := x.add(turnedSin(guess, 0).neg())
	return normalize(guess, miss.hi/math.Sqrt(1-square))
}
