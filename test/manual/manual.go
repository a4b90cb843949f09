// Package manual keeps the parts of docs that are written from tables up to date.
package manual

import (
	"flag"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

var rewrite = flag.Bool("rewrite", false, "write the package's page in docs again")

// RequireCurrent fails unless the page at path ends with a mark and then text, which comes from
// the table in the package pkg. With -rewrite it makes that so.
func RequireCurrent(t *testing.T, path, pkg, text string) {
	command := "go test ./" + pkg + " -rewrite"
	mark := "<!-- The rest is written from the table in " + pkg + ": " + command + " -->\n"
	page, err := os.ReadFile(path)
	require.NoError(t, err)
	prose, written, _ := strings.Cut(string(page), mark)
	if *rewrite {
		require.NoError(t, os.WriteFile(path, []byte(prose+mark+text), 0o644))
		return
	}
	require.Equal(t, text, written, "run: "+command)
}
