package lib

import (
	"math"

	"github.com/flotilla-kv/flotilla/fsm/lua/portable"
	"github.com/flotilla-kv/flotilla/fsm/lua/vm"
)

func openMath(t *vm.Thread) *vm.Table {
	const radiansPerDegree = float64(math.Pi) / 180
	functions := Natives{
		"abs": unary(math.Abs, 0), "ceil": unary(math.Ceil, 0), "floor": unary(math.Floor, 0), "sqrt": unary(math.Sqrt, 0),
		"deg":   unary(func(x float64) float64 { return x / radiansPerDegree }, 0),
		"rad":   unary(func(x float64) float64 { return x * radiansPerDegree }, 0),
		"atan2": binaryFunction(portable.Atan2), "pow": binaryFunction(portable.Pow),
		"fmod": remainder, "mod": remainder, "modf": splitFraction, "random": random,
		"max": func(t *vm.Thread) int { return extreme(t, 1) },
		"min": func(t *vm.Thread) int { return extreme(t, -1) },
		"frexp": func(t *vm.Thread) int {
			fraction, power := math.Frexp(t.NumberArg(1))
			return t.Return(vm.Number(fraction), vm.Int(power))
		},
		"ldexp": func(t *vm.Thread) int { return t.Return(vm.Number(math.Ldexp(t.NumberArg(1), t.IntArg(2)))) },
		"randomseed": func(t *vm.Thread) int {
			state(t).random = uint64(uint32(t.IntArg(1)))<<16 | 0x330e
			return 0
		},
	}
	for name, f := range map[string]func(float64) float64{
		"exp": portable.Exp, "log": portable.Log, "log10": portable.Log10,
		"sin": portable.Sin, "cos": portable.Cos, "tan": portable.Tan,
		"asin": portable.Asin, "acos": portable.Acos, "atan": portable.Atan,
		"sinh": portable.Sinh, "cosh": portable.Cosh, "tanh": portable.Tanh,
	} {
		functions[name] = unary(f, portable.Steps)
	}
	table := functions.Table(t)
	t.SetField(table, "pi", vm.Number(math.Pi))
	t.SetField(table, "huge", vm.Number(math.Inf(1)))
	return table
}

func unary(f func(float64) float64, steps int) vm.Native {
	return func(t *vm.Thread) int {
		t.Charge(steps)
		return t.Return(vm.Number(f(t.NumberArg(1))))
	}
}

func binaryFunction(f func(x, y float64) float64) vm.Native {
	return func(t *vm.Thread) int {
		t.Charge(portable.Steps)
		return t.Return(vm.Number(f(t.NumberArg(1), t.NumberArg(2))))
	}
}

func remainder(t *vm.Thread) int {
	x, y := t.NumberArg(1), t.NumberArg(2)
	_, high := math.Frexp(x)
	_, low := math.Frexp(y)
	t.Charge(16 * max(1, high-low)) // It subtracts once for each bit of the quotient.
	return t.Return(vm.Number(math.Mod(x, y)))
}

func splitFraction(t *vm.Thread) int {
	whole, fraction := math.Modf(t.NumberArg(1))
	if math.IsInf(whole, 0) {
		fraction = math.Copysign(0, whole)
	}
	return t.Return(vm.Number(whole), vm.Number(fraction))
}

func extreme(t *vm.Thread, sign float64) int {
	t.Charge(t.ArgCount() * vm.NodeSteps)
	best := t.NumberArg(1)
	for i := 2; i <= t.ArgCount(); i++ {
		if x := t.NumberArg(i); sign*x > sign*best {
			best = x
		}
	}
	return t.Return(vm.Number(best))
}

// random draws from POSIX's lrand48, so that a seeded script gets the numbers that Redis gives it.
func random(t *vm.Thread) int {
	s := state(t)
	s.random = (s.random*0x5deece66d + 0xb) & (1<<48 - 1)
	fraction := float64(s.random>>17%math.MaxInt32) / math.MaxInt32
	low, high := 1, 0
	switch t.ArgCount() {
	case 0:
		return t.Return(vm.Number(fraction))
	case 1:
		high = t.IntArg(1)
	case 2:
		low, high = t.IntArg(1), t.IntArg(2)
	default:
		t.Errorf("wrong number of arguments")
	}
	t.CheckArg(low <= high, t.ArgCount(), "interval is empty")
	return t.Return(vm.Number(math.Floor(fraction*float64(high-low+1)) + float64(low)))
}
