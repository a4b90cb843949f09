package persistence

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestFolderIsLockedAndKeepsItsIdentity(t *testing.T) {
	path := filepath.Join(t.TempDir(), "a", "b")
	first, err := OpenFolder(path)
	require.NoError(t, err)
	require.Len(t, first.Node(), 40)
	require.NoError(t, first.SaveCluster([]byte(`{"version":7}`)))
	_, err = OpenFolder(path)
	require.ErrorContains(t, err, "locked")
	require.NoError(t, first.Close())

	second, err := OpenFolder(path)
	require.NoError(t, err)
	require.Equal(t, first.Node(), second.Node())
	require.JSONEq(t, `{"version":7}`, string(second.Cluster()))
	require.NoError(t, second.Close())
}

func TestUnusableFolderIsRefusedAndLeftUntouched(t *testing.T) {
	for _, c := range []struct{ file, content, want string }{
		{identityName, `{"format":2,"node":{}}`, "newer format 2"},
		{identityName, `{"format":1,"node":"a","checksum":1}`, "fails its checksum"},
		{identityName, `{"for`, "fails its checksum"},
		{votesName, "votes", "no " + identityName},
	} {
		dir := t.TempDir()
		require.NoError(t, os.WriteFile(filepath.Join(dir, c.file), []byte(c.content), fileMode))
		_, err := OpenFolder(dir)
		require.ErrorContains(t, err, c.want)

		names, err := disk{}.ListDir(dir)
		require.NoError(t, err)
		require.Equal(t, []string{c.file}, names)
		content, err := os.ReadFile(filepath.Join(dir, c.file))
		require.NoError(t, err)
		require.Equal(t, c.content, string(content))
	}
}
