package prompt

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/fsm/resp"
	"github.com/flotilla-kv/flotilla/fsm/spec"
)

func TestHintShowsWhatMayFollow(t *testing.T) {
	for line, want := range map[string]string{
		"":                          "",
		"nonsense ":                 "",
		"get":                       " key",
		"GET ":                      "key",
		"get k":                     "",
		"get k too many":            "",
		`get "open`:                 "",
		`hset "a b" `:               "field value [field value ...]",
		"hset h f v f ":             "value [field value [field value ...]]",
		"set get get ex ":           "seconds [NX|XX|IFEQ value|IFNE value] [GET]",
		"set k v keepttl nx ":       "[GET]",
		"zadd z ch 1 ":              "member [score member [score member ...]]",
		"lmove a b left ":           "<LEFT|RIGHT>",
		"config ":                   "<GET|RESETSTAT|REWRITE|SET|HELP>",
		"object encoding ":          "key",
		"xread count 1 streams s ":  "[key [key ...]] id [id ...]",
		"zunion 1 z withscores agg": "",
	} {
		assert.Equal(t, want, hintFor(line), line)
	}
}

func TestTabCompletesCommandsAndKeywordsInTheCaseTyped(t *testing.T) {
	for text, want := range map[string]string{
		"hgeta":              "hgetall ",
		"HGETA":              "HGETALL ",
		"zrevr":              "zrevran",
		"client setn":        "client setname ",
		"help hgeta":         "help hgetall ",
		"set k v kee":        "set k v keepttl ",
		"set kee":            "set kee",
		"SORT k LIMIT 0 1 D": "SORT k LIMIT 0 1 DESC ",
		`set k "a g`:         `set k "a g`,
	} {
		got, _ := complete(text)
		assert.Equal(t, want, got, text)
	}
	_, choices := complete("lmove a b ")
	assert.Equal(t, []string{"left", "right"}, choices)
}

func TestHelpDescribesEveryCommandAndGroup(t *testing.T) {
	help := func(topic string) (string, error) {
		var text strings.Builder
		err := (&printer{out: &text}).help(resp.Args(strings.Fields(topic)...))
		return text.String(), err
	}
	for _, c := range spec.All() {
		text, err := help(c.Title())
		require.NoError(t, err)
		assert.Contains(t, text, c.Syntax+"\n  "+c.Summary)
	}
	text, _ := help("@hash")
	assert.Regexp(t, `HGETALL +\w`, text)
	text, _ = help("")
	assert.Contains(t, text, "@hash")
	_, err := help("nonsense")
	assert.ErrorContains(t, err, "no command or group nonsense")
}
