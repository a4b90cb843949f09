package lua

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const show = `local function show(...) local t={...} for i=1,select('#',...) do t[i]=tostring(t[i]) end return table.concat(t,'|') end `

// cases returns the scripts in the files of testdata that match a pattern. Each is one line, and
// those after it that start with a tab. Scripts may call show, which prints all its arguments,
// and "= list" is short for "return show(list)".
func cases(t testing.TB, pattern string) (scripts []string) {
	files, err := filepath.Glob(filepath.Join("testdata", pattern))
	require.NoError(t, err)
	for _, file := range files {
		text, err := os.ReadFile(file)
		require.NoError(t, err)
		for line := range strings.Lines(strings.ReplaceAll(string(text), "\n\t", "\x00")) {
			script := strings.ReplaceAll(strings.TrimSuffix(line, "\n"), "\x00", "\n")
			if list, ok := strings.CutPrefix(script, "= "); ok {
				script = "return show(" + list + ")"
			}
			if strings.Contains(script, "show(") {
				script = show + script
			}
			if !strings.HasPrefix(script, "--") {
				scripts = append(scripts, script)
			}
		}
	}
	require.NotEmpty(t, scripts)
	return scripts
}
