package portable

import (
	"encoding/binary"
	"hash/crc32"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
)

var functions = []struct {
	name         string
	ours, theirs func(float64) float64
}{
	{"exp", Exp, math.Exp}, {"log", Log, math.Log}, {"log10", Log10, math.Log10},
	{"sin", Sin, math.Sin}, {"cos", Cos, math.Cos}, {"tan", Tan, math.Tan},
	{"asin", Asin, math.Asin}, {"acos", Acos, math.Acos}, {"atan", Atan, math.Atan},
	{"sinh", Sinh, math.Sinh}, {"cosh", Cosh, math.Cosh}, {"tanh", Tanh, math.Tanh},
	{"x^5", func(x float64) float64 { return Pow(x, 5) }, func(x float64) float64 { return math.Pow(x, 5) }},
	{"1.7^x", func(x float64) float64 { return Pow(1.7, x) }, func(x float64) float64 { return math.Pow(1.7, x) }},
	{"atan2", func(x float64) float64 { return Atan2(x, -2) }, func(x float64) float64 { return math.Atan2(x, -2) }},
}

func arguments() []float64 {
	random := rand.New(rand.NewPCG(1, 2))
	all := []float64{0, 1, -1, math.Inf(1), math.Inf(-1), math.NaN(), 1e-300}
	for range 2000 {
		all = append(all, math.Ldexp(float64(int32(random.Uint32())), random.IntN(16)-38))
	}
	return all
}

func TestFunctionsAreCloseToGos(t *testing.T) {
	for _, f := range functions {
		for _, x := range arguments() {
			got, want := f.ours(x), f.theirs(x)
			same := got == want || math.IsNaN(got) && math.IsNaN(want) || math.Abs(got-want) <= 1e-12*math.Abs(want)
			assert.True(t, same, "%s(%v) = %v, not %v", f.name, x, got, want)
		}
	}
}

// The checksum pins every bit, so that a processor or a compiler that rounds otherwise fails here.
func TestResultsAreTheSameEverywhere(t *testing.T) {
	var results []byte
	for _, f := range functions {
		for _, x := range arguments() {
			if y := f.ours(x); !math.IsNaN(y) {
				results = binary.BigEndian.AppendUint64(results, math.Float64bits(y))
			}
		}
	}
	assert.Equal(t, uint32(0xdf46efee), crc32.ChecksumIEEE(results))
}

func TestPowersOfTwoAndTenAreExact(t *testing.T) {
	for n := -1074; n < 1024; n++ {
		assert.Equal(t, math.Ldexp(1, n), Pow(2, float64(n)))
	}
	for n := range 23 {
		assert.Equal(t, math.Pow10(n), Pow(10, float64(n)))
		assert.Equal(t, float64(n), Log10(math.Pow10(n)))
	}
}
