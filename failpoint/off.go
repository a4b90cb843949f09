//go:build !failpoints

package failpoint

import (
	"io"
	"os"
)

// Reach marks a point at which a test can stop the calling goroutine.
func Reach(string) {}

// Halfway returns a reader that reaches a point in the middle of the size bytes of r.
func Halfway(_ string, r io.Reader, _ int64) io.Reader { return r }

// Write comes before a write to a file, at an offset past all that it holds.
func Write(*os.File, int64) {}

// Sync calls sync, which makes a file's content or a folder's names durable.
func Sync(_ *os.File, sync func() error) error { return sync() }

// Name comes before a file is created at path, or renamed to it.
func Name(string) {}

// Full reports whether the disk should seem to have no room.
func Full() bool { return false }

// EntryVersion returns the version of entries that the node claims to its peers.
func EntryVersion(own int) int { return own }
