package portable

import "math"

// A wide is a number of about 106 bits: the sum of two floats, of which hi is the rounded whole.
//
// Every product in this package is either fused explicitly or converted, which forbids the
// compiler to fuse it with an addition.
type wide struct{ hi, lo float64 }

var one = wide{hi: 1}

func sum(a, b float64) wide {
	s := a + b
	part := s - a
	return wide{s, (a - (s - part)) + (b - part)}
}

func product(a, b float64) wide {
	p := float64(a * b)
	return wide{p, math.FMA(a, b, -p)}
}

func (a wide) neg() wide { return wide{-a.hi, -a.lo} }

func (a wide) scale(power int) wide { return wide{math.Ldexp(a.hi, power), math.Ldexp(a.lo, power)} }

func (a wide) add(b wide) wide {
	s := sum(a.hi, b.hi)
	return sum(s.hi, s.lo+(a.lo+b.lo))
}

func (a wide) sub(b wide) wide { return a.add(b.neg()) }

func (a wide) mul(b wide) wide {
	p := product(a.hi, b.hi)
	return sum(p.hi, math.FMA(a.hi, b.lo, math.FMA(a.lo, b.hi, p.lo)))
}

func (a wide) div(b wide) wide {
	q := float64(a.hi / b.hi)
	return sum(q, float64(a.sub(b.mul(wide{hi: q})).hi/b.hi))
}

func (a wide) sqrt() wide {
	root := math.Sqrt(a.hi)
	if root == 0 {
		return wide{}
	}
	return sum(root, float64(a.sub(product(root, root)).hi/(root+root)))
}

// A series is the coefficients of a polynomial, from the constant up.
type series []wide

func (s series) at(x wide) (y wide) {
	for i := len(s) - 1; i >= 0; i-- {
		y = y.mul(x).add(s[i])
	}
	return y
}

// inverseFactorials returns n terms 1/k!, for k from first in the given steps.
func inverseFactorials(first, step, n int) (s series) {
	for k, term := 0, one; len(s) < n; k++ {
		if term = term.div(wide{hi: float64(max(k, 1))}); k >= first && (k-first)%step == 0 {
			s = append(s, term)
		}
	}
	return s
}

// inverseOdds returns n terms 1, 1/3, 1/5 and so on.
func inverseOdds(n int) (s series) {
	for k := range n {
		s = append(s, one.div(wide{hi: float64(2*k + 1)}))
	}
	return s
}
