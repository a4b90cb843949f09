// Package imports checks the rules about what each of Flotilla's packages may use.
package imports

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	module = "github.com/flotilla-kv/flotilla/"
	root   = "../.."
)

// layers lists the packages from the top down. Each may import only those after it. All of
// test is one layer.
var layers = []string{
	"test",
	"cmd/flotilla", "cmd/flotilla/importer", "cmd/flotilla/prompt", "cmd/flotilla/load", "cmd/flotilla/load/nap",
	"client/examples/shop", "client",
	"node", "node/web", "node/conn", "node/admin", "node/route", "node/hub", "node/stats",
	"cluster", "cluster/shard", "cluster/catalog", "cluster/control", "cluster/group", "cluster/peer", "cluster/outbox", "cluster/socket", "cluster/signal",
	"node/settings",
	"fsm/fsmtest",
	"fsm", "fsm/commands", "fsm/dump", "fsm/keyspace", "fsm/value", "fsm/table", "fsm/geo", "fsm/hll",
	"fsm/lua", "fsm/lua/lib", "fsm/lua/vm", "fsm/lua/portable",
	"persistence", "failpoint", "persistence/rdb",
	"fsm/acl", "fsm/codec", "fsm/spec", "fsm/resp", "fsm/glob", "client/api", "slots",
}

// impure are the packages, with those below them, through which replicas could come to differ.
var impure = []string{
	"os", "net", "syscall", "io/ioutil", "crypto/rand", "hash/maphash", "golang.org/x/sys",
	"github.com/hashicorp", module + "persistence", module + "failpoint",
}

// codec is the one package of persistence that is pure, and held to the state machine's rules.
const codec = "persistence/rdb"

// mixed are the packages of which only some names are deterministic, and which those are.
var mixed = map[string][]string{
	"math/rand":    {"Rand", "Source", "New", "NewSource"},
	"math/rand/v2": {"Rand", "Source", "New", "PCG", "NewPCG", "ChaCha8", "NewChaCha8"},
	"time":         {"Time", "Duration", "Nanosecond", "Microsecond", "Millisecond", "Second", "Minute", "Hour"},
}

// A source is a Go file that is not a test.
type source struct {
	name, pkg string
	syntax    *ast.File
}

func parse(t *testing.T, name string, text any) source {
	syntax, err := parser.ParseFile(token.NewFileSet(), filepath.Join(root, name), text, parser.SkipObjectResolution)
	require.NoError(t, err)
	return source{name: name, pkg: path.Dir(name), syntax: syntax}
}

// sources returns the module's files, whatever their build tags.
func sources(t *testing.T) (all []source) {
	require.NoError(t, filepath.WalkDir(root, func(file string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil || file == root:
		case entry.IsDir() && (entry.Name() == "testdata" || strings.HasPrefix(entry.Name(), ".")):
			return fs.SkipDir
		case strings.HasSuffix(file, ".go") && !strings.HasSuffix(file, "_test.go"):
			all = append(all, parse(t, strings.TrimPrefix(filepath.ToSlash(file), root+"/"), nil))
		}
		return err
	}))
	require.NotEmpty(t, all)
	return all
}

func pathOf(spec *ast.ImportSpec) string {
	imported, _ := strconv.Unquote(spec.Path.Value) // The parser has checked it.
	return imported
}

// ours returns the packages of this module that the file imports.
func (s source) ours() (packages []string) {
	for _, spec := range s.syntax.Imports {
		if pkg, found := strings.CutPrefix(pathOf(spec), module); found {
			packages = append(packages, pkg)
		}
	}
	return packages
}

func within(pkg, parent string) bool { return pkg == parent || strings.HasPrefix(pkg, parent+"/") }

func depth(pkg string) int {
	if within(pkg, "test") {
		return 0
	}
	return slices.Index(layers, pkg)
}

// upward returns the file's imports that are of a higher layer.
func (s source) upward() []string {
	return slices.DeleteFunc(s.ours(), func(pkg string) bool { return depth(pkg) >= depth(s.pkg) })
}

// impurities returns the packages and names that the file uses and a state machine must not.
func (s source) impurities() (found []string) {
	allowed := map[string][]string{}
	for _, spec := range s.syntax.Imports {
		imported := pathOf(spec)
		name := path.Base(strings.TrimSuffix(imported, "/v2"))
		if spec.Name != nil {
			name = spec.Name.Name
		}
		if name == "." || imported != module+codec && slices.ContainsFunc(impure, func(parent string) bool { return within(imported, parent) }) {
			found = append(found, imported)
		}
		allowed[name] = mixed[imported]
	}
	for node := range ast.Preorder(s.syntax) {
		if use, ok := node.(*ast.SelectorExpr); ok {
			if pkg, ok := use.X.(*ast.Ident); ok && allowed[pkg.Name] != nil && !slices.Contains(allowed[pkg.Name], use.Sel.Name) {
				found = append(found, pkg.Name+"."+use.Sel.Name)
			}
		}
	}
	return found
}

func TestImportsPointDown(t *testing.T) {
	for _, s := range sources(t) {
		if assert.NotEqual(t, -1, depth(s.pkg), "%s needs a place in the list of layers", s.pkg) {
			assert.Empty(t, s.upward(), "%s imports from above", s.name)
		}
	}
}

func TestClientLibraryLeavesTheServerOut(t *testing.T) {
	for _, s := range sources(t) {
		if within(s.pkg, "client") || s.pkg == "slots" {
			assert.Subset(t, []string{"client", "client/api", "slots"}, s.ours(), s.name)
		}
	}
}

func TestStateMachineUsesNoClockFileSocketOrGlobalRandomness(t *testing.T) {
	for _, s := range sources(t) {
		if depth(s.pkg) >= depth("fsm") && s.pkg != "failpoint" && (s.pkg == codec || !within(s.pkg, "persistence")) {
			assert.Empty(t, s.impurities(), s.name)
		}
	}
}

func TestRulesCatchAFileThatBreaksThem(t *testing.T) {
	s := parse(t, "fsm/value/bad.go", `package value
		import ("math/rand/v2"; "net/http"; clock "time"; "`+module+`fsm/keyspace"; "`+module+`slots")
		var a, b, c, d = rand.IntN(6), rand.NewPCG(1, 2), clock.Now, clock.Second`)
	assert.Equal(t, []string{"fsm/keyspace"}, s.upward())
	assert.Equal(t, []string{"net/http", "rand.IntN", "clock.Now"}, s.impurities())
}
