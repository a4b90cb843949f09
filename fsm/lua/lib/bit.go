package lib

import (
	"fmt"
	"math"
	"math/bits"

	"github.com/flotilla-kv/flotilla/fsm/lua/vm"
)

var bitFunctions = Natives{
	"tobit":   func(t *vm.Thread) int { return returnBits(t, bitsArg(t, 1)) },
	"bnot":    func(t *vm.Thread) int { return returnBits(t, ^bitsArg(t, 1)) },
	"bswap":   func(t *vm.Thread) int { return returnBits(t, bits.ReverseBytes32(bitsArg(t, 1))) },
	"band":    fold(func(a, b uint32) uint32 { return a & b }),
	"bor":     fold(func(a, b uint32) uint32 { return a | b }),
	"bxor":    fold(func(a, b uint32) uint32 { return a ^ b }),
	"lshift":  shift(func(a uint32, n int) uint32 { return a << n }),
	"rshift":  shift(func(a uint32, n int) uint32 { return a >> n }),
	"arshift": shift(func(a uint32, n int) uint32 { return uint32(int32(a) >> n) }),
	"rol":     shift(bits.RotateLeft32),
	"ror":     shift(func(a uint32, n int) uint32 { return bits.RotateLeft32(a, -n) }),
	"tohex":   toHex,
}

// bitsArg rounds an argument and keeps its low 32 bits. The addition moves them to the end of the mantissa.
func bitsArg(t *vm.Thread, i int) uint32 {
	return uint32(floatBits(t.NumberArg(i) + (1<<52 + 1<<51)))
}

// floatBits is math.Float64bits with a single NaN, since processors make different ones.
func floatBits(f float64) uint64 {
	if math.IsNaN(f) {
		return 0xfff8 << 48
	}
	return math.Float64bits(f)
}

// shortFloatBits is floatBits for single precision.
func shortFloatBits(f float64) uint64 {
	if math.IsNaN(f) {
		return 0xffc0 << 16
	}
	return uint64(math.Float32bits(float32(f)))
}

func returnBits(t *vm.Thread, b uint32) int { return t.Return(vm.Int(int(int32(b)))) }

func fold(op func(a, b uint32) uint32) vm.Native {
	return func(t *vm.Thread) int {
		t.Charge(t.ArgCount() * vm.NodeSteps)
		result := bitsArg(t, 1)
		for i := t.ArgCount(); i > 1; i-- {
			result = op(result, bitsArg(t, i))
		}
		return returnBits(t, result)
	}
}

func shift(op func(a uint32, n int) uint32) vm.Native {
	return func(t *vm.Thread) int { return returnBits(t, op(bitsArg(t, 1), int(bitsArg(t, 2)&31))) }
}

func toHex(t *vm.Thread) int {
	b, digits, layout := bitsArg(t, 1), 8, "%08x"
	if t.ArgCount() > 1 {
		digits = int(int32(bitsArg(t, 2)))
	}
	if digits < 0 {
		digits, layout = -digits, "%08X"
	}
	t.Charge(vm.NumeralSteps)
	return t.Return(vm.String(fmt.Sprintf(layout, b)[8-min(digits, 8):]))
}
