package workload

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/fsm/resp"
	"github.com/flotilla-kv/flotilla/fsm/spec"
)

func TestFamiliesAreWellFormed(t *testing.T) {
	ruled := map[string]string{}
	for _, f := range families {
		assert.Same(t, f, familyNamed(f.Name), "two families are named %s", f.Name)
		assert.True(t, f.Type != "" || len(f.With) > 0, "%s needs a Type or With", f.Name)
		for _, name := range f.With {
			assert.NotNil(t, familyNamed(name), "%s needs the unknown family %s", f.Name, name)
		}
		for name := range f.Rules {
			assert.True(t, spec.Named(name) != nil && name == strings.ToLower(name), "%s has a rule for %q", f.Name, name)
			assert.Empty(t, ruled[name], "%s has a second rule for %s", f.Name, name)
			ruled[name] = f.Name
		}
		for _, line := range f.Dump {
			require.Contains(t, strings.Fields(line), "$key", f.Name)
		}
		if f.Type != "" {
			assert.Greater(t, len(NewStream(Options{Families: []*Family{f}}).Dump("k", f.Type)), 2, "%s needs a Dump", f.Name)
		}
		steps, err := f.ScriptSteps()
		assert.NoError(t, err)
		for _, step := range steps {
			assert.False(t, step.Command.spansSlots(), "%s: %s needs a hash tag", f.Name, step.Command)
		}
	}
}

func TestSeedDecidesTheStream(t *testing.T) {
	take := func(seed uint64) (steps []Step) {
		stream := NewStream(Options{Seed: seed, Families: families})
		for range 3000 {
			steps = append(steps, stream.Next()...)
		}
		return steps
	}
	require.Equal(t, take(1), take(1))
	require.NotEqual(t, take(1), take(2))
}

func TestCommandLinesReadBack(t *testing.T) {
	c := Command{"SET", "", "a b", `"`, `\`, "\xff\r\n", "é", "plain"}
	got, err := ParseCommand(c.String())
	require.NoError(t, err)
	require.Equal(t, c, got)
}

func TestComparisonsRefuseWrongReplies(t *testing.T) {
	decode := func(words string) resp.Value {
		v, err := resp.Decode([]byte(strings.ReplaceAll(words+" ", " ", "\r\n")))
		require.NoError(t, err)
		return v
	}
	for _, test := range []struct {
		compare           Compare
		want, alike, isnt string
	}{
		{Unordered, "*2 +a +b", "*2 +b +a", "*2 +a +a"},
		{Unordered, "~2 +a +b", "~2 +b +a", "*2 +b +a"},
		{UnorderedPairs, "%2 +a +b +c +d", "%2 +c +d +a +b", "%2 +a +d +c +b"},
		{UnorderedPairs, "*2 *2 +a +b *2 +c +d", "*2 *2 +c +d *2 +a +b", "*4 +c +d +a +b"},
		{Shape, "*2 :1 +a", "*2 :2 +b", "*2 +b :2"},
		{Near(time.Second), "*2 :100 :-1", "*2 :99 :-1", "*2 :100 :-2"},
		{Near(time.Second), ":100", ":101", ":200"},
		{NearDeadline(time.Second), "*2 :100 :7000000000", "*2 :101 :7000000000", "*2 :100 :7000000001"},
		{Within(0.01), ",1.5", ",1.501", ",1.6"},
		{Sample(1, true), "*2 +a +b", "*2 +d +c", "*2 +c +c"},
		{Sample(1, false), "*2 +a +b", "*2 +c +c", "*2 +a +z"},
		{Sample(2, true), "*2 +a +b", "*2 +c +d", "*2 +a +d"},
		{Scan(Command{"SCAN", "0", "COUNT", WholeScan}, 1, Unordered), "*2 +0 *2 +a +b", "*2 +0 *2 +b +a", "*2 +0 *1 +a"},
	} {
		probe := decode("*4 +a +b +c +d")
		assert.True(t, test.compare(Replies{decode(test.want), decode(test.alike), probe}), test.alike)
		assert.False(t, test.compare(Replies{decode(test.want), decode(test.isnt), probe}), test.isnt)
	}
}
