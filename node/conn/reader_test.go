package conn

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// parse feeds input to a reader in pieces, and lists the commands and the error that ends them.
func parse(input string, pieceSize func() int) (parsed []string) {
	var r reader
	for len(input) > 0 {
		n := copy(r.room(), input[:min(pieceSize(), len(input))])
		r.received(n)
		input = input[n:]

		var commands [][][]byte // They must all stay valid until the next read.
		args, err := r.next()
		for ; args != nil; args, err = r.next() {
			commands = append(commands, args)
		}
		for _, args := range commands {
			parsed = append(parsed, fmt.Sprintf("%q", args))
		}
		if err != nil {
			return append(parsed, err.Error())
		}
	}
	return parsed
}

func pieces(size int) func() int { return func() int { return size } }

const mixedInput = "*2\r\n$4\r\nECHO\r\n$0\r\n\r\n*0\r\n\r\nSET 'a b' \"\\x41\"\n*-1\r\n*1\r\n$4\r\n\r\n*1\r\nPING\r\n"

func TestEverySplitGivesTheSameCommands(t *testing.T) {
	want := []string{`["ECHO" ""]`, `["SET" "a b" "A"]`, `["\r\n*1"]`, `["PING"]`}
	for size := 1; size <= len(mixedInput); size++ {
		require.Equal(t, want, parse(mixedInput, pieces(size)), "pieces of %d", size)
	}
}

func TestTheBufferFollowsWhatHasArrived(t *testing.T) {
	var r reader
	feed := func(input string) (commands int) {
		for len(input) > 0 {
			n := copy(r.room(), input)
			r.received(n)
			input = input[n:]
			args, err := r.next()
			require.NoError(t, err)
			commands += min(len(args), 1)
		}
		return commands
	}
	assert.Zero(t, feed("*1\r\n$10000000\r\nx"))
	assert.LessOrEqual(t, len(r.room()), minBufferBytes, "a header alone allocates nothing")
	assert.Equal(t, 1, feed(strings.Repeat("x", 10_000_000-1)+"\r\n"))
	assert.LessOrEqual(t, len(r.room()), pipelineBytes)
	assert.Zero(t, feed("*1\r\n$500000000\r\n"+strings.Repeat("x", 10_000_000)))
	assert.LessOrEqual(t, len(r.room()), pipelineBytes, "a request over the limit is not kept")
}
