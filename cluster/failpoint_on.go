//go:build failpoints

package cluster

import (
	"os"
	"path/filepath"
	"strconv"
	"time"
)

// failpoint lets a test stop the process at a named point. While the folder FLOTILLA_FAILPOINTS
// holds a file of that name, it writes its pid to NAME.reached, and waits for the file to go.
func failpoint(name string) {
	dir := os.Getenv("FLOTILLA_FAILPOINTS")
	armed := func() bool {
		_, err := os.Stat(filepath.Join(dir, name))
		return dir != "" && err == nil
	}
	if armed() {
		_ = os.WriteFile(filepath.Join(dir, name+".reached"), []byte(strconv.Itoa(os.Getpid())), 0o600)
	}
	for armed() {
		time.Sleep(time.Millisecond)
	}
}
