package glob

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestMatch(t *testing.T) {
	for _, c := range []struct {
		pattern, text string
		want          bool
	}{
		{"", "", true}, {"*", "", false}, {"", "a", false}, {"a**", "a", true}, {"a?", "a", false},
		{"*ab", "aab", true}, {"*a*b", "xaxbx", false}, {"A", "a", false},
		{"[a-c]", "b", true}, {"[c-a]", "b", true}, {"[^a-c]", "b", false}, {"[]", "]", false},
		{`\*`, "*", true}, {`\*`, "a", false}, {`[\]]`, "]", true}, {`a\`, `a\`, true},
		{"[ab", "b", true}, {"[", "[", false}, {"[^", "x", true}, {"[a-]", "^", true},
	} {
		assert.Equal(t, c.want, Match([]byte(c.pattern), []byte(c.text)), "%q on %q", c.pattern, c.text)
	}
}

func TestManyStarsCostNoMoreThanOne(t *testing.T) {
	pattern, text := append(bytes.Repeat([]byte("a*"), 100), 'b'), bytes.Repeat([]byte("a"), 1000)
	matched, used := MatchWithin(pattern, text, 1<<30)
	assert.False(t, matched)
	assert.Less(t, used, 2*(len(pattern)+len(text)))
}

func TestMatchWithinGivesUpPastItsBudget(t *testing.T) {
	pattern, text := []byte("*a[a-c]ab*"), []byte("aaaaaaaaaaaaaaaaaaaab")
	_, needed := MatchWithin(pattern, text, 1<<30)
	for steps := range needed + 2 {
		matched, used := MatchWithin(pattern, text, steps)
		assert.Equal(t, steps >= needed, matched)
		assert.Equal(t, steps < needed, used > steps)
		assert.LessOrEqual(t, used, steps+len("[a-c]"))
	}
}
