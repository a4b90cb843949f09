package harness

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"testing"

	"github.com/stretchr/testify/require"
)

// Fingerprint returns a digest of each file under dir, and an empty one for each folder.
func Fingerprint(t testing.TB, dir string) map[string]string {
	t.Helper()
	digests, files := map[string]string{}, os.DirFS(dir)
	require.NoError(t, fs.WalkDir(files, ".", func(path string, entry fs.DirEntry, err error) error {
		if digests[path] = ""; err != nil || entry.IsDir() {
			return err
		}
		content, err := fs.ReadFile(files, path)
		digests[path] = fmt.Sprintf("%x", sha256.Sum256(content))
		return err
	}))
	return digests
}
