package admin

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/flotilla-kv/flotilla/fsm/spec"
)

// hint writes arguments out again, as a client does for its prompt.
func hint(args []argument, separator string) string {
	var texts []string
	for _, arg := range args {
		value := map[string]string{"oneof": hint(arg.parts, "|"), "block": hint(arg.parts, " ")}[arg.kind]
		if arg.parts == nil && arg.kind != pureToken {
			value = arg.name
		}
		text := strings.TrimSpace(arg.token + " " + value)
		if arg.multipleToken {
			text += " [" + text + " ...]"
		} else if arg.multiple {
			text += " [" + value + " ...]"
		}
		if arg.optional {
			text = "[" + text + "]"
		}
		texts = append(texts, text)
	}
	return strings.Join(texts, separator)
}

func TestArgumentsSayWhatTheSyntaxDoes(t *testing.T) {
	plain := strings.NewReplacer("<", "", ">", "")
	for _, c := range spec.All() {
		if c.Syntax != "" {
			assert.Equal(t, plain.Replace(c.Syntax), hint(parseSyntax(c.Syntax), " "), c.Name)
		}
	}
}
