package catalog

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/fsm"
)

func numbered(n int) []byte { return fmt.Appendf(nil, "return %d", n) }

func knows(c *Catalog, source []byte) bool {
	sha := fsm.SHAOf(source)
	return c.Script(sha[:]) != nil
}

func library(name string, functions ...string) []byte {
	source := []byte("#!lua name=" + name + "\n")
	for _, f := range functions {
		source = fmt.Appendf(source, "redis.register_function('%s', function() return 1 end)\n", f)
	}
	return source
}

func edit(kind Kind, node string, sources ...[]byte) *Edit {
	return &Edit{Kind: kind, Node: node, Sources: sources}
}

func TestAnEarlierEvalDoesNotUndoAFlush(t *testing.T) {
	c := New()
	c.Eval(numbered(1))
	share := c.Unshared()
	require.NoError(t, c.Apply(edit(FlushScripts, "a")))
	require.NoError(t, c.Apply(share))
	assert.False(t, knows(c, numbered(1)))
	assert.Nil(t, c.Unshared())
}

func TestOnlyTheLastEvaluatedScriptsAreKept(t *testing.T) {
	c, other := New(), New()
	require.NoError(t, other.Apply(edit(LoadScripts, "a", numbered(-1))))
	for n := range maxRecent + 1 {
		c.Eval(numbered(n))
	}
	for round := range 2 {
		for share := c.Unshared(); share != nil; share = c.Unshared() {
			assert.LessOrEqual(t, len(share.Sources), maxShared)
			require.NoError(t, c.Apply(share))
			require.NoError(t, other.Apply(share))
		}
		assert.False(t, knows(other, numbered(round)))
		assert.True(t, knows(other, numbered(round+1)))
		c.Eval(numbered(maxRecent + 1))
	}
	assert.True(t, knows(other, numbered(-1)), "a loaded script stays")
}

func TestLoadedScriptsHaveALimit(t *testing.T) {
	c, padding := New(), "--"+strings.Repeat("x", 1_040_000)+"\n"
	big := func(n int) *Edit { return edit(LoadScripts, "a", append([]byte(padding), numbered(n)...)) }
	for n := range 32 {
		require.NoError(t, c.Apply(big(n)))
	}
	require.ErrorIs(t, c.Apply(big(32)), errScriptsFull)
	changes, err := c.Check(big(0))
	require.NoError(t, err)
	assert.False(t, changes, "loading what is there needs no entry")
}

func TestAnEditWithAConflictChangesNothing(t *testing.T) {
	c := New()
	require.NoError(t, c.Apply(edit(LoadLibrary, "a", library("one", "f"))))
	require.EqualError(t, c.Apply(edit(AddLibraries, "a", library("two", "g"), library("three", "F"))), "ERR Function F already exists")
	assert.Nil(t, c.Function([]byte("g")))

	swap := edit(AddLibraries, "a", library("two", "f"), library("one", "g"))
	swap.Replace = true
	require.NoError(t, c.Apply(swap))
	assert.Equal(t, "two", c.Function([]byte("F")).Library)
}

func TestALibraryCommandMayBeRepeatedOnAnotherNode(t *testing.T) {
	c, source := New(), library("one", "f")
	require.NoError(t, c.Apply(edit(LoadLibrary, "a", source)))
	require.NoError(t, c.Apply(edit(LoadLibrary, "b", source)))
	require.NoError(t, c.Apply(edit(AddLibraries, "b", source)))
	require.EqualError(t, c.Apply(edit(LoadLibrary, "a", source)), "ERR Library 'one' already exists")
	require.EqualError(t, c.Apply(edit(LoadLibrary, "b", library("one", "g"))), "ERR Library 'one' already exists")

	require.NoError(t, c.Apply(&Edit{Kind: DeleteLibrary, Library: "one", Node: "b"}))
	require.NoError(t, c.Apply(&Edit{Kind: DeleteLibrary, Library: "one", Node: "a"}))
	require.ErrorIs(t, c.Apply(&Edit{Kind: DeleteLibrary, Library: "one", Node: "b"}), errNoLibrary)
	require.ErrorIs(t, c.Apply(&Edit{Kind: DeleteLibrary, Library: "never", Node: "a"}), errNoLibrary)
}

func TestASnapshotRestoresTheCatalogAsItWas(t *testing.T) {
	c, restored := New(), New()
	require.NoError(t, c.Apply(edit(FlushScripts, "a")))
	c.Eval(numbered(1))
	for _, e := range []*Edit{c.Unshared(), edit(LoadScripts, "a", numbered(2)), edit(LoadLibrary, "a", library("one", "f"))} {
		require.NoError(t, c.Apply(e))
	}
	want, save := c.Stats(), c.Snapshot()
	require.NoError(t, c.Apply(edit(FlushScripts, "a")))

	var saved bytes.Buffer
	require.NoError(t, save(&saved))
	restored.Eval(numbered(3))
	require.NoError(t, restored.Restore(saved.Bytes()))
	assert.Equal(t, want, restored.Stats())
	assert.True(t, knows(restored, numbered(1)))
	assert.False(t, knows(restored, numbered(3)), "the snapshot has a flush that the node had not seen")
}
