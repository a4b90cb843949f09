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

func TestSyncQueueReportsARequestThatFailsOnceAccepted(t *testing.T) {
	queue := newSyncQueue()
	if queue == nil {
		t.Skip("the kernel offers no asynchronous I/O")
	}
	defer queue.close()
	// No sync can be made to fail so late, but an empty write to an unconnected socket does.
	const iocbCmdPwrite = 1
	queue.request.opcode = iocbCmdPwrite
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	require.NoError(t, err)
	f := os.NewFile(uintptr(fd), "socket")
	defer f.Close()
	require.ErrorIs(t, queue.sync(f), unix.ENOTCONN)
}

func TestFailedSyncOfAGrowingSnapshotStopsTheNode(t *testing.T) {
	f := openFixture(t)
	sink := f.startSnapshot(1, 5, 1).(*snapshotSink)
	draft := sink.file.Name()
	require.NoError(t, sink.file.discard())
	require.NoError(t, os.Symlink(os.DevNull, draft)) // It takes writes, and fails syncs.
	var err error
	sink.file.File, err = os.OpenFile(draft, os.O_WRONLY, 0)
	require.NoError(t, err)

	_, err = sink.Write(make([]byte, snapshotSyncBytes))
	require.ErrorIs(t, err, errSyncFailed)
	require.NoError(t, sink.Cancel())
	require.Len(t, f.failures, 1)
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
