package harness

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"

	"github.com/gofrs/flock"

	"github.com/flotilla-kv/flotilla/test/child"
)

const mainPackage = "github.com/flotilla-kv/flotilla/cmd/flotilla"

// Binary returns the path of the flotilla program. It is built once, from the module that the
// working directory is in, unless FLOTILLA_BIN names one, such as a build with the race detector.
func Binary() (string, error) { return binary() }

var binary = sync.OnceValues(func() (string, error) {
	if path := os.Getenv("FLOTILLA_BIN"); path != "" {
		return filepath.Abs(path)
	}
	return build("flotilla", "")
})

var failpointBinary = sync.OnceValues(func() (string, error) { return build("flotilla-failpoints", "failpoints") })

// ModuleRoot returns the folder of the module that the working directory is in.
func ModuleRoot() (string, error) { return goTool("list", "-m", "-f", "{{.Dir}}") }

// build keeps the program in the module's bin folder, so that test packages link it only once
// between them.
func build(name, tags string) (string, error) {
	root, err := ModuleRoot()
	if err != nil {
		return "", err
	}
	if err := dependOnSources(); err != nil {
		return "", err
	}
	path := filepath.Join(root, "bin", "test", name)
	if err := os.MkdirAll(filepath.Dir(path), 0o750); err != nil {
		return "", err
	}
	lock := flock.New(path + ".lock")
	if err := lock.Lock(); err != nil {
		return "", err
	}
	defer lock.Close()
	_, err = goTool("build", "-buildvcs=false", "-tags", tags, "-o", path, mainPackage)
	return path, err
}

// buildOverlaid builds a changed program in dir, where no other cluster will come upon it.
func buildOverlaid(dir, overlay string) (string, error) {
	path := filepath.Join(dir, "flotilla")
	_, err := goTool("build", "-buildvcs=false", "-tags", "failpoints", "-overlay", overlay, "-o", path, mainPackage)
	return path, err
}

// dependOnSources reads the program's source folders. The go tool notes what a test reads, and
// would otherwise report a cached pass for a server that has changed.
func dependOnSources() error {
	dirs, err := goTool("list", "-buildvcs=false", "-deps", "-f", "{{if and .Module .Module.Main}}{{.Dir}}{{end}}", mainPackage)
	if err != nil {
		return err
	}
	for dir := range strings.SplitSeq(dirs, "\n") {
		if _, err := os.ReadDir(dir); err != nil {
			return err
		}
	}
	return nil
}

func goTool(args ...string) (string, error) {
	var stderr bytes.Buffer
	cmd := exec.Command("go", args...)
	cmd.Stderr = &stderr
	output, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("harness: %s: %w\n%s", cmd, err, &stderr)
	}
	return strings.TrimSpace(string(output)), nil
}

// Spawn starts the flotilla program, and appends all that it prints to the file at logPath.
func Spawn(logPath string, args ...string) (*child.Process, error) {
	program, err := Binary()
	if err != nil {
		return nil, err
	}
	return spawn(exec.Command(program, args...), logPath)
}

func spawn(cmd *exec.Cmd, logPath string) (*child.Process, error) {
	log, err := os.OpenFile(logPath, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	cmd.Stdout, cmd.Stderr = log, log
	return child.Start(cmd)
}

// Run runs the flotilla program to its end. The error is an *exec.ExitError if it failed.
func Run(args ...string) (stdout, stderr string, err error) {
	program, err := Binary()
	if err != nil {
		return "", "", err
	}
	var out, errOut strings.Builder
	cmd := exec.Command(program, args...)
	cmd.Stdout, cmd.Stderr = &out, &errOut
	process, err := child.Start(cmd)
	if err == nil {
		err = process.Wait(Patience)
	}
	return out.String(), errOut.String(), err
}
