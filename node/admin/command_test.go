package admin

import (
	"bytes"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/fsm/resp"
	"github.com/flotilla-kv/flotilla/fsm/spec"
)

// askCommand runs a line that begins with COMMAND, and requires exactly one reply.
func askCommand(t *testing.T, proto resp.Proto, line string) resp.Value {
	t.Helper()
	args := bytes.Fields([]byte(line))
	c, err := spec.Resolve(args)
	require.NoError(t, err)
	out := resp.Writer{Proto: proto}
	if err := commandHandlers[c.Name](ClusterMode, &out, args); err != nil {
		out.Error(err)
	}
	reply, err := resp.Decode(out.Buf)
	require.NoError(t, err)
	require.Len(t, reply.Raw, len(out.Buf))
	return reply
}

func TestCommandDescribesTheWholeTable(t *testing.T) {
	for _, proto := range []resp.Proto{resp.RESP2, resp.RESP3} {
		count := int(askCommand(t, proto, "COMMAND COUNT").Int())
		assert.Greater(t, count, 200)
		assert.Len(t, askCommand(t, proto, "COMMAND").Items, count)
		assert.Len(t, askCommand(t, proto, "COMMAND INFO").Items, count)
		assert.Len(t, askCommand(t, proto, "COMMAND DOCS").Items, 2*count)
		assert.Len(t, askCommand(t, proto, "COMMAND LIST").Items, len(spec.Listed(false)))
		assert.Contains(t, string(askCommand(t, proto, "COMMAND HELP").Raw), "+GETKEYS command")
	}
}

func TestCommandReplies(t *testing.T) {
	for line, want := range map[string]string{
		"INFO nope":                        "*1 _",
		"DOCS nope GET":                    "%1 $3 get %3 $7 summary $15 Reads a string. $5 group $6 string $9 arguments *1 %3 $4 name $3 key $4 type $3 key $12 display_text $3 key",
		"LIST FILTERBY PATTERN OBJECT|E*":  "*1 $15 object|encoding",
		"LIST FILTERBY ACLCAT hyperloglog": "*3 $5 pfadd $7 pfcount $7 pfmerge",
		"GETKEYS MSET a 1 b 2":             "*2 $1 a $1 b",
		"GETKEYSANDFLAGS DELEX a":          "*1 *2 $1 a ~2 +RM +delete",
		"GETKEYSANDFLAGS SET a 1 IFEQ 0":   "*1 *2 $1 a ~2 +RW +update",
		"GETKEYS PING":                     "-ERR The command has no key arguments",
	} {
		got := askCommand(t, resp.RESP3, "COMMAND "+line).Raw
		assert.Equal(t, want, strings.Join(strings.Fields(string(got)), " "), line)
	}
}

func TestCommandRefusesPastItsLimits(t *testing.T) {
	names := "COMMAND INFO" + strings.Repeat(" get", maxCommandNames)
	assert.Len(t, askCommand(t, resp.RESP2, names).Items, maxCommandNames)
	assert.EqualValues(t, errTooManyCommandNames, askCommand(t, resp.RESP2, names+" get").Text)

	pattern := "COMMAND LIST FILTERBY PATTERN " + strings.Repeat("*", maxCommandPatternBytes)
	assert.Len(t, askCommand(t, resp.RESP2, pattern).Items, len(spec.Listed(false)))
	assert.EqualValues(t, errLongCommandPattern, askCommand(t, resp.RESP2, pattern+"*").Text)
}
