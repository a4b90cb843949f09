package persistence

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/hashicorp/raft-wal/types"

	"github.com/flotilla-kv/flotilla/failpoint"
)

const (
	dirMode   = 0o700
	fileMode  = 0o600
	tmpSuffix = ".tmp"

	freeStepBytes = 2 << 20
)

var errSyncFailed = errors.New("the disk has failed")

// disk is the file system under the journal. Tests replace it to simulate power loss.
type disk struct {
	folder *Folder
	syncs  *syncQueue // Or nil.
}

// A file is one that is written from its start to its end.
type file struct{ *os.File }

func createFile(path string) (file, error) {
	failpoint.Name(path)
	f, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL|os.O_RDWR, fileMode)
	return file{f}, err
}

func (f file) WriteAt(b []byte, at int64) (int, error) {
	failpoint.Write(f.File, at)
	return f.File.WriteAt(b, at)
}

// Sync must never be tried again after a failure: the data may be gone, and the next would succeed.
func (f file) Sync() error { return f.syncBy(syncData) }

func (f file) syncBy(sync func(*os.File) error) error {
	if err := failpoint.Sync(f.File, func() error { return sync(f.File) }); err != nil {
		return fmt.Errorf("%w: %w", errSyncFailed, err)
	}
	return nil
}

// moveTo closes the file, and makes it the one at path for good.
func (f file) moveTo(path string) error {
	if err := errors.Join(f.Sync(), f.Close()); err != nil {
		return err
	}
	failpoint.Name(path)
	if err := os.Rename(f.Name(), path); err != nil {
		return err
	}
	return syncDir(filepath.Dir(path))
}

// discard closes and deletes a file that could not be finished.
func (f file) discard() error {
	_ = f.Close() // It may be closed already.
	return os.Remove(f.Name())
}

type segmentFile struct {
	file
	folder *Folder
}

func (f segmentFile) WriteAt(b []byte, at int64) (n int, err error) {
	err = f.folder.whenRoom(func() error {
		n, err = f.file.WriteAt(b, at)
		return err
	})
	return n, err
}

func (disk) ListDir(dir string) ([]string, error) {
	entries, err := os.ReadDir(dir)
	names := make([]string, len(entries))
	for i, entry := range entries {
		names[i] = entry.Name()
	}
	return names, err
}

func (d disk) Create(dir, name string, size uint64) (types.WritableFile, error) {
	var f file
	err := d.folder.whenRoom(func() (err error) {
		f, err = createAllocated(filepath.Join(dir, name), int64(size))
		return err
	})
	if err != nil {
		return nil, err
	}
	if err := errors.Join(f.Sync(), syncDir(dir)); err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return &appender{segmentFile: segmentFile{f, d.folder}, queue: d.syncs, size: int64(size)}, nil
}

// createAllocated makes a file of zeros that takes up its room on the disk, or else none.
func createAllocated(path string, size int64) (file, error) {
	if failpoint.Full() {
		return file{}, syscall.ENOSPC
	}
	f, err := createFile(path)
	if err != nil {
		return f, err
	}
	if err := preallocate(f.File, size); err != nil {
		return f, errors.Join(err, f.discard())
	}
	return f, nil
}

func (disk) Delete(dir, name string) error {
	path := filepath.Join(dir, name)
	return freeingGently(path, func() error {
		if err := os.Remove(path); err != nil {
			return err
		}
		return syncDir(dir)
	})
}

// freeingGently calls remove, which takes a file's name away for good, and then frees its blocks a
// few at a time. A disk that is told to discard them all at once keeps every sync waiting.
func freeingGently(path string, remove func() error) error {
	f, err := os.OpenFile(path, os.O_RDWR, fileMode)
	if err != nil {
		return remove()
	}
	defer f.Close()
	if err := remove(); err != nil {
		return err
	}
	for size := unseenBytes(f); size > freeStepBytes; size -= freeStepBytes {
		started := time.Now()
		if f.Truncate(size-freeStepBytes) != nil {
			break // Closing frees the rest.
		}
		time.Sleep(time.Since(started))
	}
	return nil
}

func (disk) OpenReader(dir, name string) (types.ReadableFile, error) {
	return os.Open(filepath.Join(dir, name))
}

func (d disk) OpenWriter(dir, name string) (types.WritableFile, error) {
	f, err := os.OpenFile(filepath.Join(dir, name), os.O_RDWR, fileMode)
	return segmentFile{file{f}, d.folder}, err
}

// makeDir makes a folder and its parents so that they survive power loss.
func makeDir(path string) error {
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	parent := filepath.Dir(filepath.Clean(path))
	if err := makeDir(parent); err != nil {
		return err
	}
	if err := os.Mkdir(path, dirMode); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return syncDir(parent)
}

// replaceFile leaves a small file with either its old content or the new, whenever power is lost.
func (f *Folder) replaceFile(name string, content []byte) error {
	path := filepath.Join(f.path, name)
	return f.whenRoom(func() error {
		_ = os.Remove(path + tmpSuffix) // A crash may have left one.
		next, err := createFile(path + tmpSuffix)
		if err == nil {
			if _, err = next.WriteAt(content, 0); err == nil {
				return next.moveTo(path)
			}
			err = errors.Join(err, next.discard())
		}
		if lacksRoom(err) {
			_ = os.Remove(filepath.Join(f.path, reserveName)) // It may have been given up before.
		}
		return err
	})
}

func syncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	defer dir.Close()
	if err := failpoint.Sync(dir, dir.Sync); err != nil {
		return fmt.Errorf("%w: %w", errSyncFailed, err)
	}
	return nil
}
