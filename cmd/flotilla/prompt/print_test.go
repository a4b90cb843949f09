package prompt

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/fsm/resp"
)

func printed(t *testing.T, name, encoded string, raw bool) string {
	reply, err := resp.Decode([]byte(encoded))
	require.NoError(t, err)
	var text strings.Builder
	require.NoError(t, (&printer{out: &text, errOut: &text, raw: raw}).reply(name, reply))
	return text.String()
}

func TestRepliesAreLaidOutForATerminalOrRaw(t *testing.T) {
	for _, c := range []struct{ encoded, laidOut, raw string }{
		{"$-1\r\n", "(nil)\n", "\n"},
		{"$5\r\n\"é\n\\\r\n", `"\"\xc3\xa9\n\\"` + "\n", "\"é\n\\\n"},
		{"*2\r\n*2\r\n:1\r\n+a\r\n*0\r\n", "1) 1) (integer) 1\n   2) a\n2) (empty array)\n", "1\na\n\n"},
		{"%2\r\n+a\r\n~2\r\n#t\r\n,1.5\r\n+b\r\n_\r\n", "1# a => \n   1~ (true)\n   2~ (double) 1.5\n2# b => (nil)\n", "a (true)\n1.5\nb \n"},
		{"=10\r\ntxt:a\r\nb\r\n\r\n", "a\nb\n", "a\r\nb\r\n\n"},
	} {
		assert.Equal(t, c.laidOut, printed(t, "", c.encoded, false))
		assert.Equal(t, c.raw, printed(t, "", c.encoded, true))
	}
}

func TestNoReplySteersATerminal(t *testing.T) {
	const unruly = "\x1b[2J\u009b\x9b\u202e\r\x07"
	for _, encoded := range []string{"+" + unruly, "-" + unruly, ":" + unruly, "$12\r\n" + unruly, "=16\r\ntxt:" + unruly, "*1\r\n-" + unruly} {
		for _, name := range []string{"get", "client|list"} {
			assert.Regexp(t, `^[ -~]*\\x1b\[2J[ -~]*\n$`, printed(t, name, encoded+"\r\n", false))
		}
	}
	assert.Regexp(t, `^[ -~]*\n$`, printed(t, "get", "-"+unruly+"\r\n", true), "standard error may be a terminal")
}
