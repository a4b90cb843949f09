package spec

import (
	"bytes"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/fsm/resp"
)

func split(line string) [][]byte { return bytes.Split([]byte(line), []byte(" ")) }

func resolve(t *testing.T, line string) (*Command, [][]byte) {
	t.Helper()
	args := split(line)
	c, err := Resolve(args)
	require.NoError(t, err, line)
	return c, args
}

func TestEveryCommandIsCompleteAndFound(t *testing.T) {
	for id, c := range All() {
		assert.Equal(t, id, c.ID)
		assert.Same(t, c, Named(c.Name))
		assert.Same(t, c, Lookup(split(c.Title())))
		assert.NotEmpty(t, c.Summary, c.Name)
		assert.NotZero(t, c.Scope, c.Name)
		if c.Scope == ScopeSlot && c.Subcommands == nil {
			assert.NotEmpty(t, c.Keys, c.Name)
			assert.True(t, c.Has(Write) != c.Has(ReadOnly) || c.RunsScript(), "%s must either write or read", c.Name)
		}
	}
	for _, name := range []string{"", "encoding", "get|", "object|get", "object|encoding|x", "sort\x7fro"} {
		assert.Nil(t, Named(name), name)
	}
}

var refusals = map[string]resp.Error{
	"nope":                           "ERR unknown command 'nope', with args beginning with: ",
	"no\r\npe a\x00b c":              "ERR unknown command 'no  pe', with args beginning with: 'a' 'c' ",
	"object|encoding k":              "ERR unknown command 'object|encoding', with args beginning with: 'k' ",
	"Object Nope":                    "ERR unknown subcommand 'Nope'. Try OBJECT HELP.",
	"OBJECT":                         "ERR wrong number of arguments for 'object' command",
	"OBJECT ENCODING":                "ERR wrong number of arguments for 'object|encoding' command",
	"GET a b":                        "ERR wrong number of arguments for 'get' command",
	"SET a":                          "ERR wrong number of arguments for 'set' command",
	"client " + xs(200):              resp.Error("ERR unknown subcommand '" + xs(128) + "'. Try CLIENT HELP."),
	xs(200) + " a " + xs(200) + " b": resp.Error("ERR unknown command '" + xs(128) + "', with args beginning with: 'a' '" + xs(124) + "' "),
}

func xs(n int) string { return strings.Repeat("x", n) }

func TestResolveExplainsRefusals(t *testing.T) {
	for line, want := range refusals {
		_, err := Resolve(split(line))
		assert.Equal(t, want, err)
	}
	_, err := Resolve(nil)
	assert.Error(t, err)
}

// keysByLine has lines on which Redis's COMMAND GETKEYS agrees with us.
var keysByLine = map[string]string{
	"MSET a 1 b 2":                    "a b",
	"BLPOP a b 0":                     "a b",
	"BITOP AND a b c":                 "a b c",
	"LCS a b LEN":                     "a b",
	"XINFO STREAM a":                  "a",
	"ZUNIONSTORE a 2 b c WEIGHTS 1 2": "a b c",
	"ZUNIONSTORE a 3 b c":             "",
	"BLMPOP 0 2 a b LEFT":             "a b",
	"SINTERCARD 0 a":                  "",
	"XREAD COUNT 1 STREAMS a b 0 0":   "a b",
	"XREAD COUNT 1 a b":               "",

	"XREADGROUP GROUP streams streams NOACK STREAMS a >": "a",
	"SORT a BY store GET store LIMIT 0 1":                "a",
	"SORT a STORE b STORE c":                             "a c",
	"GEORADIUS a 0 0 1 m STORE b":                        "a b",
	"GEORADIUSBYMEMBER a store 1 m STOREDIST b":          "a b",
}

func requireKeys(t *testing.T, cases map[string]string) {
	t.Helper()
	for line, want := range cases {
		c, args := resolve(t, line)
		got := c.AppendKeys([][]byte{[]byte("kept")}, args)
		require.Equal(t, strings.TrimSpace("kept "+want), string(bytes.Join(got, []byte(" "))), line)
	}
}

func TestAppendKeysFindsKeys(t *testing.T) { requireKeys(t, keysByLine) }

// On these lines COMMAND GETKEYS in Redis names other arguments than the command uses.
func TestAppendKeysFindsWhatTheHandlerUses(t *testing.T) {
	requireKeys(t, map[string]string{
		"SORT a STORE get STORE b":                     "a b",
		"SORT a STORE store ALPHA":                     "a store",
		"GEORADIUS a 0 0 1 m STORE b STOREDIST c":      "a c",
		"GEORADIUS a 0 0 1 m STORE b STORE c":          "a c",
		"XREADGROUP NOACK GROUP g streams STREAMS a >": "a",
		"XREAD STREAMS a b 0":                          "",
		"ZUNION 1x a":                                  "",
		"PFMERGE a":                                    "a",
		"SPUBLISH a hello":                             "a",
		"SSUBSCRIBE a b":                               "a b",
	})
}

func TestAnyArgumentsAreSafe(t *testing.T) {
	words := split("a 0 1 2 -1 9223372036854775807 STREAMS STORE STOREDIST BLOCK GROUP COUNT LIMIT GET OVERFLOW ")
	random := rand.New(rand.NewPCG(1, 1))
	for _, c := range All() {
		for range 300 {
			args := make([][]byte, random.IntN(10))
			for i := range args {
				args[i] = words[random.IntN(len(words))]
			}
			require.Len(t, c.KeyUses(args), len(c.AppendKeys(nil, args)))
			require.True(t, c.Has(Blocking) || !c.MayBlock(args))
		}
	}
}

func TestOnlyCommandsThatWaitForKeysMayBlock(t *testing.T) {
	for line, want := range map[string]bool{
		"BLPOP a 0": true, "BZMPOP 0 1 a MIN": true, "LPOP a": false, "WAIT 1 0": false,
		"XREAD block 0 STREAMS a $":                      true,
		"XREAD STREAMS block 0":                          false,
		"XREADGROUP GROUP g c NOACK BLOCK 1 STREAMS a >": true,
		"XREADGROUP GROUP block block STREAMS a >":       false,
	} {
		c, args := resolve(t, line)
		assert.Equal(t, want, c.MayBlock(args), line)
	}
}

func TestRoutingDoesNotAllocate(t *testing.T) {
	found := make([][]byte, 0, 8)
	for line := range keysByLine {
		args := split(line)
		assert.Zero(t, testing.AllocsPerRun(10, func() {
			c, _ := Resolve(args)
			c.AppendKeys(found, args)
		}), line)
	}
}

func BenchmarkResolveAndAppendKeys(b *testing.B) {
	args, found := split("SET key value"), make([][]byte, 0, 1)
	for b.Loop() {
		c, _ := Resolve(args)
		c.AppendKeys(found, args)
	}
}
