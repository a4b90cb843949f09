//go:build redis

package admin

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/fsm/resp"
	"github.com/flotilla-kv/flotilla/fsm/spec"
	"github.com/flotilla-kv/flotilla/test/oracle"
	"github.com/flotilla-kv/flotilla/test/wire"
)

// withoutNotes shows a reply with all its types, but without the prose of its key specs.
func withoutNotes(v resp.Value) string {
	if len(v.Items) == 0 {
		return string(v.Raw)
	}
	if string(v.Items[0].Text) == "notes" {
		v.Items = v.Items[2:]
	}
	shown := fmt.Sprintf("%c%d\r\n", v.Type, len(v.Items))
	for _, item := range v.Items {
		shown += withoutNotes(item)
	}
	return shown
}

func TestCommandRepliesAreThoseOfRedis(t *testing.T) {
	lines := []string{
		"INFO nope GET get|x object|nope", "DOCS nope", "LIST x", "LIST FILTERBY a", "LIST FILTERBY a b",
		"LIST FILTERBY MODULE x", "LIST FILTERBY ACLCAT nope", "LIST FILTERBY PATTERN OBJECT|E*",
		"GETKEYS nope a", "GETKEYS get", "GETKEYS ping", "GETKEYS spublish a b", "GETKEYS object",
		"GETKEYS object nope a", "GETKEYS object encoding a", "GETKEYS zunion 5 a", "GETKEYS zunionstore a 0 b",
		"GETKEYSANDFLAGS set a 1", "GETKEYSANDFLAGS set a 1 get", "GETKEYSANDFLAGS sort a store b",
		"GETKEYSANDFLAGS bitfield a overflow sat get u8 0", "GETKEYSANDFLAGS bitfield a set u8 0 1",
		"GETKEYSANDFLAGS lmove a b left left", "GETKEYSANDFLAGS georadius a 0 0 1 m storedist b",
	}
	for _, c := range spec.Listed(false) {
		ours := c.Group == "bf" || slices.Contains([]string{"delex", "flotilla"}, strings.Split(c.Name, "|")[0])
		if !ours && c.Subcommands == nil { // Redis lists subcommands in no fixed order.
			lines = append(lines, "INFO "+c.Name)
		}
	}
	conn, err := wire.Dial(oracle.Start(t, oracle.Redis74).Addr)
	require.NoError(t, err)
	defer conn.Close()
	for _, proto := range []resp.Proto{resp.RESP2, resp.RESP3} {
		_, err := conn.Do("HELLO", fmt.Sprint(proto))
		require.NoError(t, err)
		for _, line := range lines {
			want, err := conn.Do(strings.Fields("COMMAND " + line)...)
			require.NoError(t, err)
			assert.Equal(t, withoutNotes(want), withoutNotes(askCommand(t, proto, "COMMAND "+line)), line)
		}
	}
}
