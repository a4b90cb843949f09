package patterns

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/test/harness"
)

const module = "github.com/flotilla-kv/flotilla"

func TestAnotherModuleImportsTheClientWithoutRaftOrTheServer(t *testing.T) {
	t.Parallel()
	root, err := harness.ModuleRoot()
	require.NoError(t, err)
	read := func(name string) string {
		text, err := os.ReadFile(filepath.Join(root, name))
		require.NoError(t, err)
		return string(text)
	}
	dir := t.TempDir()
	for name, text := range map[string]string{
		// It takes our versions of the libraries, which need no download.
		"go.mod":  strings.Replace(read("go.mod"), module, "example.com/shop", 1) + "require " + module + " v0.0.0\nreplace " + module + " => \"" + root + "\"\n",
		"go.sum":  read("go.sum"),
		"main.go": read("client/examples/shop/main.go"),
		"shop.go": read("client/examples/shop/shop.go"),
		"db.go":   read("client/examples/shop/db.go"),
	} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	compile := exec.Command("go", "list", "-buildvcs=false", "-export", "-deps", "-f", "{{if not .Standard}}{{.ImportPath}}{{end}}")
	compile.Dir, compile.Env, compile.Stderr = dir, append(os.Environ(), "GOWORK=off", "GOPROXY=off"), t.Output()
	output, err := compile.Output()
	require.NoError(t, err)

	var ours []string
	for pkg := range strings.FieldsSeq(string(output)) {
		assert.NotRegexp(t, "raft|hashicorp|lua|prometheus|redcon", pkg)
		if name, found := strings.CutPrefix(pkg, module+"/"); found {
			ours = append(ours, name)
		}
	}
	assert.ElementsMatch(t, []string{"client", "client/api", "slots"}, ours)
}
