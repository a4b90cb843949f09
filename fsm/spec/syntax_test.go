package spec

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestArgumentsSayWhatTheSyntaxDoes(t *testing.T) {
	plain := strings.NewReplacer("<", "", ">", "")
	for _, c := range All() {
		assert.Equal(t, plain.Replace(c.Syntax), plain.Replace(Notation(c.Arguments())), c.Name)
	}
}
