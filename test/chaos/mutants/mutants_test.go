package mutants

import (
	"go/parser"
	"go/token"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/test/chaos/faults"
)

const root = "../../.."

func TestEveryMutantStillFitsTheSource(t *testing.T) {
	for _, m := range All {
		t.Run(m.Name, func(t *testing.T) {
			dir := t.TempDir()
			_, err := m.Overlay(root, dir)
			require.NoError(t, err)
			_, err = parser.ParseFile(token.NewFileSet(), filepath.Join(dir, m.Name+".go"), nil, parser.SkipObjectResolution)
			assert.NoError(t, err)
			_, err = faults.Select(m.Faults)
			assert.NoError(t, err)
		})
	}
}

func TestMutantMustMatchExactlyOnce(t *testing.T) {
	for _, old := range []string{"no such text", "github.com"} {
		_, err := Mutant{Name: "loose", File: "go.mod", Old: old}.Overlay(root, t.TempDir())
		assert.ErrorContains(t, err, "once in go.mod")
	}
}
