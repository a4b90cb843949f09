package persistence

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestSettingAsideIsFinishedAfterACrashAtAnyStep(t *testing.T) {
	rejoin := Rejoin{Cluster: "c", Addrs: []string{"127.0.0.1:1"}}
	for undone := range 2*len(nodeFiles) + 1 {
		f := openFixture(t)
		f.fill(1, 1, 3, 1)
		f.close()
		dir, old := f.folder.Path(), f.folder.Node()
		aside, err := f.folder.SetAside(rejoin)
		require.NoError(t, err)
		require.NoError(t, f.folder.Close())

		// Go back to where a crash would have left it.
		next := filepath.Join(dir, replacementName)
		pending := filepath.Join(next, filepath.Base(aside))
		require.NoError(t, makeDir(next))
		require.NoError(t, os.Rename(aside, pending))
		for step := range undone {
			name := nodeFiles[len(nodeFiles)-1-step/2]
			if step%2 == 0 {
				require.NoError(t, os.Rename(filepath.Join(dir, name), filepath.Join(next, name)))
			} else {
				require.NoError(t, os.Rename(filepath.Join(pending, name), filepath.Join(dir, name)))
			}
		}

		f.folder, err = OpenFolder(dir)
		require.NoError(t, err)
		require.NotEqual(t, old, f.folder.Node())
		require.Equal(t, &rejoin, f.folder.Rejoin())
		require.NoError(t, f.reopen())
		f.requireBounds(1, 0, 0)
		f.close()
		require.NoError(t, f.folder.Close())

		kept, err := Inspect(aside, func(*Folder) ([]uint64, error) { return []uint64{1}, nil })
		require.NoError(t, err)
		require.Empty(t, kept.Problems)
		require.Equal(t, old, kept.Node())
		require.EqualValues(t, 3, kept.Copies[1].LastIndex)
		require.NoError(t, kept.Close())
	}
}

func TestRefoundingOnAFullDiskFailsAndChangesNothing(t *testing.T) {
	f := openFixture(t)
	f.close()
	require.NoError(t, f.folder.Close())
	before := f.glob("*")
	in, err := Inspect(f.folder.Path(), func(*Folder) ([]uint64, error) { return nil, nil })
	require.NoError(t, err)
	defer in.Close()

	_, err = in.Refound(func(next *Folder) error {
		tried := false
		return next.whenRoom(func() error {
			require.False(t, tried, "it waits for room, and nobody is told")
			tried = true
			return syscall.ENOSPC
		})
	})
	require.ErrorIs(t, err, syscall.ENOSPC)
	require.Equal(t, before, f.glob("*"))
}
