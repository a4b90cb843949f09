//go:build release

package release

import (
	"crypto/sha256"
	"debug/elf"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/test/child"
	"github.com/flotilla-kv/flotilla/test/harness"
)

// runIn returns what a program printed, which must succeed.
func runIn(t *testing.T, dir, program string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Dir = dir
	output, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s: %s", cmd, output)
	return strings.TrimSpace(string(output))
}

// freshClone commits the working tree to a repository of its own, and clones that.
func freshClone(t *testing.T) (dir, commit string) {
	root, err := harness.ModuleRoot()
	require.NoError(t, err)
	origin, dir := t.TempDir(), t.TempDir()
	runIn(t, origin, "git", "init", "--quiet")
	runIn(t, origin, "git", "--work-tree", root, "add", "--all")
	runIn(t, origin, "git", "-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgSign=false", "commit", "--quiet", "--no-verify", "--message", "test")
	runIn(t, dir, "git", "clone", "--quiet", "file://"+origin, ".")
	return dir, runIn(t, dir, "git", "rev-parse", "HEAD")
}

// requireServes runs a program with an empty environment, in an empty folder.
func requireServes(t *testing.T, program, commit string) {
	dir := t.TempDir()
	version := runIn(t, dir, program, "version")
	assert.Regexp(t, `^Release +v\d\S+\nCommit +`+commit+`\n`, version)
	assert.NotContains(t, version, "dirty")

	ports, err := harness.ReservePorts(3, 100, 200, 300)
	require.NoError(t, err)
	defer ports.Release()
	var printed screen
	cmd := exec.Command(program, "dev", "--port", strconv.Itoa(ports.First))
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = dir, []string{}, &printed, &printed
	dev, err := child.Start(cmd)
	require.NoError(t, err)
	defer func() { assert.NoError(t, dev.Stop(harness.Patience)) }()
	printed.await(t, "Try:")
	assert.Equal(t, "OK", runIn(t, dir, program, "cli", "--addr", ports.Addr(0), "set", "greeting", "hello"))
	assert.Equal(t, "hello", runIn(t, dir, program, "cli", "--addr", ports.Addr(1), "get", "greeting"))
}

func TestInstallFromAnArchive(t *testing.T) {
	clone, commit := freshClone(t)
	runIn(t, clone, "make", "dist", "PLATFORMS="+runtime.GOOS+"/"+runtime.GOARCH)
	sums, err := os.ReadFile(filepath.Join(clone, "dist", "SHA256SUMS"))
	require.NoError(t, err)
	sum, name, _ := strings.Cut(strings.TrimSpace(string(sums)), "  ")
	archive, err := os.ReadFile(filepath.Join(clone, "dist", name))
	require.NoError(t, err)
	assert.Equal(t, fmt.Sprintf("%x", sha256.Sum256(archive)), sum)

	dir := t.TempDir()
	runIn(t, dir, "tar", "-xzf", filepath.Join(clone, "dist", name), "--strip-components", "1")
	require.NoError(t, os.RemoveAll(clone))
	for _, file := range []string{"README.md", "flotilla.service", "completions/flotilla.bash", "completions/flotilla.zsh", "completions/flotilla.fish"} {
		text, err := os.ReadFile(filepath.Join(dir, file))
		require.NoError(t, err)
		assert.Contains(t, string(text), "flotilla", file)
	}
	program := filepath.Join(dir, "flotilla")
	if runtime.GOOS == "linux" {
		binary, err := elf.Open(program)
		require.NoError(t, err)
		defer binary.Close()
		assert.Nil(t, binary.Section(".interp"), "it is not static")
	}
	requireServes(t, program, commit)
}

func TestInstallWithGo(t *testing.T) {
	clone, commit := freshClone(t)
	dir := t.TempDir()
	t.Setenv("GOBIN", dir)
	runIn(t, clone, "go", "install", "-buildvcs=auto", "./cmd/flotilla") // Go's default, which GOFLAGS may have changed.
	require.NoError(t, os.RemoveAll(clone))
	requireServes(t, filepath.Join(dir, "flotilla"), commit)
}
