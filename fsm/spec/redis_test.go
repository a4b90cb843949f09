//go:build redis

package spec

import (
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/fsm/resp"
	"github.com/flotilla-kv/flotilla/test/oracle"
	"github.com/flotilla-kv/flotilla/test/wire"
)

// added is what we have and Redis 7.4 does not.
var added = strings.Fields(`
	bf.add bf.card bf.exists bf.info bf.insert bf.madd bf.mexists bf.reserve delex
	flotilla flotilla|apply flotilla|endapply flotilla|change flotilla|check flotilla|endload flotilla|help flotilla|load flotilla|status
`)

func startRedis(t *testing.T, version oracle.Version) func(line string) resp.Value {
	conn, err := wire.Dial(oracle.Start(t, version).Addr)
	require.NoError(t, err)
	t.Cleanup(func() { conn.Close() })
	return func(line string) resp.Value {
		reply, err := conn.Do(strings.Split(line, " ")...)
		require.NoError(t, err)
		return reply
	}
}

func texts(v resp.Value) []string {
	var all []string
	for _, item := range v.Items {
		all = append(all, strings.TrimPrefix(string(item.Text), "@"))
	}
	return all
}

func TestListsOfLackingAndAddedCommandsAreCurrent(t *testing.T) {
	ask := startRedis(t, oracle.Redis74)
	var onlyTheirs, onlyOurs []string
	for _, name := range texts(ask("COMMAND LIST")) {
		container, _, nested := strings.Cut(name, "|")
		if Named(name) == nil && (!nested || Named(container) != nil) {
			onlyTheirs = append(onlyTheirs, name)
		}
	}
	for _, c := range Listed(false) {
		if ask("COMMAND INFO " + c.Name).Items[0].Null {
			onlyOurs = append(onlyOurs, c.Name)
		}
	}
	assert.ElementsMatch(t, lacking, onlyTheirs)
	assert.ElementsMatch(t, added, onlyOurs)
}

// The key specs are compared in full where they are written out, by the tests of COMMAND.
func TestTableAgreesWithRedis(t *testing.T) {
	ask74, ask88 := startRedis(t, oracle.Redis74), startRedis(t, oracle.Redis88)
	for _, c := range Listed(false) {
		ask := ask74
		if c.Name == "delex" {
			ask = ask88
		}
		info := ask("COMMAND INFO " + c.Name).Items[0].Items
		if info == nil {
			continue
		}
		first, last, step := c.KeyRange()
		for field, ours := range map[int]int{1: c.Arity, 3: first, 4: last, 5: step} {
			assert.EqualValues(t, info[field].Int(), ours, "%s, field %d", c.Name, field)
		}
		assert.Equal(t, texts(info[2]), c.Flags.Names(), c.Name)
		assert.Equal(t, texts(info[6]), c.Categories.Names(), c.Name)
		assert.Equal(t, texts(info[7]), c.Tips, c.Name)
		assert.Len(t, c.Keys, len(info[8].Items), c.Name)
	}
}

func TestKeysAgreeWithRedis(t *testing.T) {
	ask := startRedis(t, oracle.Redis74)
	cases := map[string]string{}
	addCase := func(line string) { cases[line] = strings.Join(texts(ask("COMMAND GETKEYS "+line)), " ") }
	for line := range keysByLine {
		addCase(line)
	}
	for _, c := range Listed(false) {
		if c.Scope != ScopeSlot || ask("COMMAND INFO " + c.Name).Items[0].Null {
			continue
		}
		// Each argument is its own place, so that it serves both as a key and as a count.
		for line := strings.Fields(c.Title()); len(line) < 12; line = append(line, strconv.Itoa(len(line))) {
			if c.Subcommands == nil && c.Accepts(len(line)) {
				addCase(strings.Join(line, " "))
			}
		}
	}
	cases["PFMERGE 1"] = "1" // Redis names no key here, though it writes that one.
	requireKeys(t, cases)
}

func TestRefusalsAgreeWithRedis(t *testing.T) {
	ask := startRedis(t, oracle.Redis74)
	for line, want := range refusals {
		assert.Equal(t, string(want), string(ask(line).Text))
	}
}
