package resp

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestParseIntTakesOnlyCanonicalIntegers(t *testing.T) {
	for text, want := range map[string]int64{
		"0": 0, "-12": -12, "9223372036854775807": math.MaxInt64, "-9223372036854775808": math.MinInt64,
	} {
		got, ok := ParseInt([]byte(text))
		assert.True(t, ok, text)
		assert.Equal(t, want, got)
	}
	for _, text := range []string{"", "-", "-0", "01", "+1", " 1", "1.0", "9223372036854775808",
		"-9223372036854775809", "18446744073709551617"} {
		_, ok := ParseInt([]byte(text))
		assert.False(t, ok, text)
	}
}

func TestScoresAreReadAndPrinted(t *testing.T) {
	for text, want := range map[string]string{
		"-0": "-0", "0e999": "0", "+.5": "0.5", "3.": "3", "0x1e": "30", "0x1p-2": "0.25",
		"+Inf": "inf", "-infinity": "-inf", "5e-324": "5e-324",
		"1e17": "100000000000000000", "1e21": "1e+21", "1e-5": "0.00001", "-1e-7": "-1e-7",
		"1234.1234567": "1234.1234567", "12345.1234567": "1.23451234567e+4",
		"1e23": "99999999999999990000000", "1128469194916872.25": "1128469194916872.3",
	} {
		f, ok := ParseFloat([]byte(text))
		assert.True(t, ok, text)
		assert.Equal(t, want, string(AppendDouble(nil, f)), text)
	}
	for _, text := range []string{"", ".", "nan", " 1", "1 ", "0x1_0", "1e", "0x", "1e309", "1e-400", "0xep-2000"} {
		_, ok := ParseFloat([]byte(text))
		assert.False(t, ok, text)
	}
}

func TestPrintedScoresReadBackExactly(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 100000 {
		if f := math.Float64frombits(random.Uint64()); !math.IsNaN(f) {
			got, _ := ParseFloat(AppendDouble(nil, f))
			require.Equal(t, f, got)
		}
	}
}
