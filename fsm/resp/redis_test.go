//go:build redis

package resp_test

import (
	"math"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/fsm/resp"
	"github.com/flotilla-kv/flotilla/test/oracle"
	"github.com/flotilla-kv/flotilla/test/wire"
)

// requireScoresAsInRedis checks that each text is refused, or read and printed, as Redis does.
func requireScoresAsInRedis(t *testing.T, texts []string) {
	conn, err := wire.Dial(oracle.Start(t, oracle.Redis74).Addr)
	require.NoError(t, err)
	defer conn.Close()
	for _, text := range texts {
		replies, err := conn.Pipeline([]string{"ZADD", "z", "INCR", text, "m"}, []string{"DEL", "z"})
		require.NoError(t, err)
		f, ok := resp.ParseFloat([]byte(text))
		require.Equal(t, replies[0].Type != '-', ok, "%q", text)
		if ok {
			require.Equal(t, string(replies[0].Text), string(resp.AppendDouble(nil, f)), "%q", text)
		}
	}
}

func TestOddScoresAreReadAsInRedis(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	pieces := []string{"0", "0", "1", "7", "25", "308", "324", "1074", ".", ".", "-", "-", "+", "e", "E", "0x", "0X", "p", "f",
		"inf", "INFINITY", "nan", " ", "_", "\x00"}
	texts := []string{"", "1e309", "1e-400", "5e-324", "2e-324", "0e999", "0x1p-1074", "0x1p-1075", "0x1p1024", "0x0p5", "0xep-2000"}
	for range 30000 {
		var text strings.Builder
		for range 1 + random.IntN(5) {
			text.WriteString(pieces[random.IntN(len(pieces))])
		}
		texts = append(texts, text.String())
	}
	requireScoresAsInRedis(t, texts)
}

func TestScoresArePrintedAsInRedis(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	var texts []string
	add := func(f float64) { texts = append(texts, strconv.FormatFloat(f, 'g', -1, 64)) }
	for exponent := -1074; exponent < 1024; exponent++ {
		add(math.Ldexp(1, exponent))
		add(-math.Pow10(exponent / 3))
	}
	for range 10000 {
		add(math.Float64frombits(random.Uint64()))
		add(random.NormFloat64() * math.Pow10(random.IntN(36)-10))
		add(float64(random.Int64N(1<<random.IntN(50))) / math.Pow10(random.IntN(12)))
	}
	requireScoresAsInRedis(t, texts)
}
