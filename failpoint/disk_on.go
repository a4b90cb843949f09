//go:build failpoints

package failpoint

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"time"
)

var (
	disk  = os.Getenv(DiskVariable)
	notes = filepath.Join(disk, Unsynced)
	// naming is held from listing a folder's notes until they are removed, and to add one.
	naming sync.Mutex
)

// Write notes that a file is unsynced from an offset on, unless it is from an earlier one.
func Write(f *os.File, at int64) {
	if disk == "" {
		return
	}
	next := filepath.Join(notes, fmt.Sprintf(DataNote, inode(f), at))
	if note, from := dataNote(f); note == "" {
		must(os.Link(f.Name(), next))
	} else if at < from {
		must(os.Rename(note, next))
	}
}

// Name notes that what is at path may go back to what it is now.
func Name(path string) {
	if disk == "" {
		return
	}
	naming.Lock()
	defer naming.Unlock()
	note := filepath.Join(notes, fmt.Sprintf(NameNote, time.Now().UnixNano()))
	path, err := filepath.Abs(path)
	must(err)
	must(os.Link(path, note+OldSuffix))
	must(os.Symlink(path, note))
}

// Sync calls sync and forgets what that made durable, unless the disk is to stall or fail.
// A failure loses the unsynced data, as it does on Linux.
func Sync(f *os.File, sync func() error) error {
	if disk == "" {
		return sync()
	}
	waitWhileHolds(disk, Stalled)
	note, from := dataNote(f)
	if holds(disk, SyncFails) {
		writePid(disk, SyncFailed)
		if note != "" {
			size := stat(f).Size()
			must(errors.Join(f.Truncate(min(from, size)), f.Truncate(size), os.Remove(note)))
		}
		return &fs.PathError{Op: "sync", Path: f.Name(), Err: syscall.EIO}
	}
	if err := sync(); err != nil {
		return err
	}
	if stat(f).IsDir() {
		forgetNames(f.Name())
	} else if note != "" {
		must(os.Remove(note))
	}
	return nil
}

// Full reports whether the disk should seem to have no room.
func Full() bool { return holds(disk, DiskFull) }

func forgetNames(dir string) {
	naming.Lock()
	defer naming.Unlock()
	dir, err := filepath.Abs(dir)
	must(err)
	for _, name := range list() {
		note := filepath.Join(notes, name)
		if path, err := os.Readlink(note); err == nil && filepath.Dir(path) == dir {
			must(os.Remove(note))
			must(os.Remove(note + OldSuffix))
		}
	}
}

// dataNote returns the path and the offset of a file's note, if it has one.
func dataNote(f *os.File) (note string, from int64) {
	for _, name := range list() {
		var noted uint64
		if _, err := fmt.Sscanf(name, DataNote, &noted, &from); err == nil && noted == inode(f) {
			return filepath.Join(notes, name), from
		}
	}
	return "", 0
}

func list() (names []string) {
	entries, err := os.ReadDir(notes)
	must(err)
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

func stat(f *os.File) fs.FileInfo {
	info, err := f.Stat()
	must(err)
	return info
}

func inode(f *os.File) uint64 { return stat(f).Sys().(*syscall.Stat_t).Ino }

// must keeps a broken simulation from passing for a sound disk. A missing file needs no note.
func must(err error) {
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		panic(err)
	}
}
