//go:build failpoints

package failpoint

import (
	"io"
	"os"
	"path/filepath"
	"strconv"
	"time"
)

// Reach lets a test stop the process at a named point. While the folder FLOTILLA_FAILPOINTS
// holds a file of that name, it writes its pid to NAME.reached, and waits for the file to go.
func Reach(name string) {
	dir := os.Getenv("FLOTILLA_FAILPOINTS")
	if holds(dir, name) {
		writePid(dir, name+".reached")
	}
	waitWhileHolds(dir, name)
}

// EntryVersion returns the version of entries that the node claims to its peers.
func EntryVersion(own int) int {
	if claimed, err := strconv.Atoi(os.Getenv(EntryVersionVariable)); err == nil {
		return claimed
	}
	return own
}

// Halfway returns a reader that reaches a point in the middle of the size bytes of r.
func Halfway(name string, r io.Reader, size int64) io.Reader {
	return io.MultiReader(io.LimitReader(r, size/2), point(name), r)
}

type point string

func (p point) Read([]byte) (int, error) {
	Reach(string(p))
	return 0, io.EOF
}

func holds(dir, name string) bool {
	_, err := os.Stat(filepath.Join(dir, name))
	return dir != "" && err == nil
}

func waitWhileHolds(dir, name string) {
	for holds(dir, name) {
		time.Sleep(time.Millisecond)
	}
}

func writePid(dir, name string) {
	_ = os.WriteFile(filepath.Join(dir, name), []byte(strconv.Itoa(os.Getpid())), 0o600)
}
