package conn

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/test/fuzzing"
	"github.com/flotilla-kv/flotilla/test/wire"
)

func FuzzSplittingTheInputChangesNothing(f *testing.F) {
	long := strings.Repeat("a", maxLineBytes)
	for i, input := range []string{
		mixedInput, strings.Repeat(mixedInput, 300), "*\n", "*1\n", "*1\r\n$\n", "*1\r\n:1\r\n", "*1\r\n$-1\r\n",
		"*2097153\r\n$1\r\na\r\n", "\"\\\n", "'\\'\n", "a\x00\"\n", "\"\\x\"\n", long + "\n", long + "a\n",
		"*2000000\r\n$40000000\r\na",
		fmt.Sprintf("PING\n*1\r\n$%d\r\n%s\r\nPING\n", 5*len(long), strings.Repeat(long, 5)),
	} {
		f.Add(input, uint64(i))
	}
	for i, script := range fuzzing.Scripts(f, 1, 4, 0) {
		var input []byte
		for _, command := range script {
			input = append(wire.AppendCommand(input, command...), command.String()+"\r\n"...)
		}
		f.Add(string(input), uint64(i))
	}
	f.Fuzz(func(t *testing.T, input string, seed uint64) {
		var whole []string
		fuzzing.RequireFrugal(t, len(input), func() { whole = parse(input, pieces(len(input))) })
		random := rand.New(rand.NewPCG(seed, 0))
		require.Equal(t, whole, parse(input, pieces(1)))
		require.Equal(t, whole, parse(input, func() int { return 1 + random.IntN(1<<random.IntN(14)) }))

		// Whatever the input holds, as arguments it must come back as it is.
		if args := strings.Split(input, " "); len(input) <= maxLineBytes {
			require.Equal(t, []string{fmt.Sprintf("%q", args)}, parse(string(wire.AppendCommand(nil, args...)), pieces(maxLineBytes)))
		}
	})
}
