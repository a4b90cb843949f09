// Package portable has elementary functions that give the same bits on every processor, which
// those of package math do not. They compute with twice the precision and round once, so they
// nearly always agree with C's library as well. Only exact functions of package math are used.
package portable

import "math"

// Steps is about how many nanoseconds a function takes.
const Steps = 1000

var (
	ln2    = wide{0x1.62e42fefa39efp-1, 0x1.abc9e3b39803fp-56}
	ln10   = log(10)
	halfPi = wide{0x1.921fb54442d18p0, 0x1.1a62633145c07p-54}

	expSeries   = inverseFactorials(0, 1, 20)
	evenSeries  = inverseFactorials(0, 2, 13)
	oddSeries   = inverseFactorials(1, 2, 13)
	atanhSeries = inverseOdds(18)
)

const (
	halfPiTail  = -0x1.f1976b7ed8fbcp-110 // What halfPi lacks.
	maxExponent = 800                     // Beyond it, e^x is infinite or zero.
)

func isOrdinary(x float64) bool { return x != 0 && !math.IsInf(x, 0) && !math.IsNaN(x) }

// exp returns e^x as m × 2^power.
func exp(x wide) (m wide, power int) {
	if math.Abs(x.hi) > maxExponent {
		x = wide{hi: math.Copysign(maxExponent, x.hi)}
	}
	k := math.Round(x.hi / ln2.hi)
	return expSeries.at(x.sub(ln2.mul(wide{hi: k}))), int(k)
}

func log(x float64) wide {
	m, power := math.Frexp(x)
	if m < math.Sqrt2/2 {
		m, power = m+m, power-1
	}
	z := sum(m, -1).div(sum(m, 1))
	return atanhSeries.at(z.mul(z)).mul(z.add(z)).add(ln2.mul(wide{hi: float64(power)}))
}

// Exp returns e^x.
func Exp(x float64) float64 {
	if math.IsNaN(x) {
		return x
	}
	m, power := exp(wide{hi: x})
	return math.Ldexp(m.hi, power)
}

// Log returns the natural logarithm of x.
func Log(x float64) float64 { return logIn(one, x) }

// Log10 returns the decimal logarithm of x.
func Log10(x float64) float64 { return logIn(ln10, x) }

func logIn(unit wide, x float64) float64 {
	if x < 0 || !isOrdinary(x) {
		return math.Log(x) // An infinity or NaN.
	}
	return log(x).div(unit).hi
}

// Pow returns x^y.
func Pow(x, y float64) float64 {
	whole := y == math.Trunc(y)
	switch {
	case !isOrdinary(x) || !isOrdinary(y) || x == 1:
		return math.Pow(x, y) // Zero, one, an infinity or NaN.
	case x < 0 && !whole:
		return math.NaN()
	case x < 0 && math.Abs(y) < 1<<53 && int64(y)%2 != 0:
		return -Pow(-x, y)
	case x < 0:
		return Pow(-x, y)
	case whole && y > 0 && y <= 64:
		return smallPower(x, int(y))
	}
	m, power := exp(log(x).mul(wide{hi: max(-1e30, min(y, 1e30))}))
	return math.Ldexp(m.hi, power)
}

// smallPower multiplies, which is exact for the powers of small integers.
func smallPower(x float64, n int) float64 {
	m, power := math.Frexp(x)
	result, square := one, wide{hi: m}
	for bits := n; bits > 0; bits, square = bits>>1, square.mul(square) {
		if bits&1 != 0 {
			result = result.mul(square)
		}
	}
	return math.Ldexp(result.hi, power*n)
}

// hyperbolic returns sinh(x) and cosh(x), both divided by 2^power.
func hyperbolic(x float64) (sinh, cosh wide, power int) {
	if !(math.Abs(x) >= 0.5) {
		square := product(x, x)
		return oddSeries.at(square).mul(wide{hi: x}), evenSeries.at(square), 0
	}
	m, power := exp(wide{hi: math.Abs(x)})
	inverse := one.div(m).scale(-2 * power)
	return m.sub(inverse).mul(wide{hi: math.Copysign(1, x)}), m.add(inverse), power - 1
}

// Sinh returns the hyperbolic sine of x.
func Sinh(x float64) float64 {
	sinh, _, power := hyperbolic(x)
	return math.Ldexp(sinh.hi, power)
}

// Cosh returns the hyperbolic cosine of x.
func Cosh(x float64) float64 {
	_, cosh, power := hyperbolic(x)
	return math.Ldexp(cosh.hi, power)
}

// Tanh returns the hyperbolic tangent of x.
func Tanh(x float64) float64 {
	sinh, cosh, _ := hyperbolic(x)
	return sinh.div(cosh).hi
}

// circular returns sin(x) and cos(x). Both are NaN beyond 2^50, where floats are a quarter apart.
func circular(x float64) (sin, cos wide) {
	if !(math.Abs(x) <= 1<<50) {
		return wide{hi: math.NaN()}, wide{hi: math.NaN()}
	}
	k := math.Round(x / halfPi.hi)
	r := wide{hi: x}.sub(product(k, halfPi.hi)).sub(product(k, halfPi.lo)).sub(product(k, halfPiTail))
	square := r.mul(r).neg()
	sin, cos = oddSeries.at(square).mul(r), evenSeries.at(square)
	for range int64(k) & 3 {
		sin, cos = cos, sin.neg()
	}
	return sin, cos
}

// Sin returns the sine of x.
func Sin(x float64) float64 {
	sin, _ := circular(x)
	return sin.hi
}

// Cos returns the cosine of x.
func Cos(x float64) float64 {
	_, cos := circular(x)
	return cos.hi
}

// Tan returns the tangent of x.
func Tan(x float64) float64 {
	sin, cos := circular(x)
	return sin.div(cos).hi
}

// angle returns that of the point (x, y), where y is not negative and neither is far above one.
func angle(y, x wide) wide {
	switch {
	case x.hi < 0:
		return halfPi.add(halfPi).sub(angle(y, x.neg()))
	case y.hi > x.hi:
		return halfPi.sub(angle(x, y))
	}
	const halvings = 2
	z := y.div(x)
	for range halvings {
		z = z.div(one.add(one.add(z.mul(z)).sqrt()))
	}
	return atanhSeries.at(z.mul(z).neg()).mul(z).scale(halvings)
}

// Atan2 returns the angle of the point (x, y).
func Atan2(y, x float64) float64 {
	if !isOrdinary(x) || !isOrdinary(y) {
		return math.Atan2(y, x) // A multiple of π/4, or NaN.
	}
	_, power := math.Frexp(max(math.Abs(x), math.Abs(y)))
	return math.Copysign(angle(wide{hi: math.Abs(y)}.scale(-power), wide{hi: x}.scale(-power)).hi, y)
}

// Atan returns the arctangent of x.
func Atan(x float64) float64 { return Atan2(x, 1) }

// Asin returns the arcsine of x.
func Asin(x float64) float64 {
	return math.Copysign(angle(wide{hi: math.Abs(x)}, one.sub(product(x, x)).sqrt()).hi, x)
}

// Acos returns the arccosine of x.
func Acos(x float64) float64 { return angle(one.sub(product(x, x)).sqrt(), wide{hi: x}).hi }
