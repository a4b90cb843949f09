package prompt

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestHistoryIsPrivateAndHoldsNoPassword(t *testing.T) {
	path := filepath.Join(t.TempDir(), "history")
	require.NoError(t, os.WriteFile(path, []byte("get old\nget \x1b[2J\n"), 0o644))
	var h history
	require.NoError(t, h.open(path))
	defer h.close()
	for _, line := range []string{
		"AUTH s3cret", " auth me s3cret extra", `"auth" s3cret`, `auth "s3cret`, "hello 3 auth me s3cret", "acl setuser me >s3cret",
		"acl setusr me >s3cret", "config set maxmemory 1gb requirepass s3cret", "config set requirpass s3cret",
		"config set user 'me >s3cret'", "hello 3 auht me s3cret", "migrate h 1 k 0 1 auth s3cret", "", "get new", "get new", "auht s3cret",
	} {
		h.Add(line)
	}
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	assert.Equal(t, "get old\nget \x1b[2J\nget new\n", string(text))
	info, err := os.Stat(path)
	require.NoError(t, err)
	assert.EqualValues(t, 0o600, info.Mode())
	assert.Equal(t, "auht s3cret", h.At(0), "a slip can be mended")
	assert.Equal(t, "get old", h.At(h.Len()-1))
	assert.NotContains(t, h.lines, "get \x1b[2J")
}

func TestHistoryKeepsItsLastLines(t *testing.T) {
	path := filepath.Join(t.TempDir(), "history")
	var first, second history
	require.NoError(t, first.open(path))
	for i := range 2*maxHistoryLines + 1 {
		first.Add(fmt.Sprint("get ", i))
	}
	first.close()
	require.NoError(t, second.open(path))
	second.close()
	assert.Len(t, first.lines, maxHistoryLines)
	assert.Equal(t, first.lines, second.lines)
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	assert.Equal(t, strings.Join(first.lines, "\n")+"\n", string(text))
}
