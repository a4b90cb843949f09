package persistence

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func TestAppenderLeavesNothingUnwrittenAfterASync(t *testing.T) {
	for name, queue := range map[string]*syncQueue{"by the kernel's threads": newSyncQueue(), "by fdatasync": nil} {
		t.Run(name, func(t *testing.T) {
			const size = 3*zeroAheadBytes + 100
			dir := t.TempDir()
			f, err := disk{&Folder{}, queue}.Create(dir, "segment", size)
			require.NoError(t, err)
			var want []byte
			for i := 1; len(want) < size-smallAppendBytes; i++ {
				b := bytes.Repeat([]byte{byte(i)}, i*i*100%(smallAppendBytes+9000))
				_, err := f.WriteAt(b, int64(len(want)))
				require.NoError(t, err)
				require.NoError(t, f.Sync())
				want = append(want, b...)

				var cache unix.Cachestat_t // It stays zero before Linux 6.5.
				_ = unix.Cachestat(uint(f.(*appender).Fd()), &unix.CachestatRange{}, &cache, 0)
				require.Zero(t, cache.Dirty+cache.Writeback)
			}
			require.NoError(t, f.Close())
			require.NoError(t, queue.close())
			got, err := os.ReadFile(filepath.Join(dir, "segment"))
			require.NoError(t, err)
			require.Equal(t, append(want, make([]byte, size-len(want))...), got)
		})
	}
}

func TestSyncQueueReportsWhatCannotBeSynced(t *testing.T) {
	queue := newSyncQueue()
	defer queue.close()
	f, err := os.Open(os.DevNull)
	require.NoError(t, err)
	defer f.Close()
	require.ErrorIs(t, queue.sync(f), unix.EINVAL)
}

func TestFreeingAFileSparesWhoeverElseHasIt(t *testing.T) {
	content := bytes.Repeat([]byte{1}, 3*freeStepBytes)
	for name, keep := range map[string]func(t *testing.T, path string) (read func() ([]byte, error)){
		"a reader": func(t *testing.T, path string) func() ([]byte, error) {
			f, err := os.Open(path)
			require.NoError(t, err)
			t.Cleanup(func() { _ = f.Close() })
			return func() ([]byte, error) { return io.ReadAll(f) }
		},
		"a link": func(t *testing.T, path string) func() ([]byte, error) {
			require.NoError(t, os.Link(path, path+".link"))
			return func() ([]byte, error) { return os.ReadFile(path + ".link") }
		},
	} {
		t.Run(name, func(t *testing.T) {
			path := filepath.Join(t.TempDir(), "file")
			require.NoError(t, os.WriteFile(path, content, fileMode))
			read := keep(t, path)
			require.NoError(t, disk{}.Delete(filepath.Split(path)))
			require.NoFileExists(t, path)
			got, err := read()
			require.NoError(t, err)
			require.Len(t, got, len(content))
		})
	}
}
