package release

import (
	"archive/zip"
	"bytes"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/cluster"
	"github.com/flotilla-kv/flotilla/fsm"
	"github.com/flotilla-kv/flotilla/persistence"
	"github.com/flotilla-kv/flotilla/test/harness"
)

var write = flag.Bool("write", false, "write the sample of this release's formats, unless there is one")

// A sample is a folder of testdata with a data folder and a backup that some release wrote. Once
// released it is never changed. The data folder is zipped, as its log is mostly zeros.
const (
	folderFile = "folder.zip"
	backupFile = "backup.rdb"
)

var currentSample = fmt.Sprintf("testdata/folder%d-entries%d-snapshots%d", persistence.Format, fsm.EntryVersion, fsm.SnapshotVersion)

var oneNode = harness.Config{Nodes: 1, Shards: 2, Standalone: true}

// Each sample has all the contents twice. In the data folder, one is in snapshots and one in the log.
var parts = []string{"saved", "logged"}

func TestEveryReleasesDataOpens(t *testing.T) {
	t.Parallel()
	if _, err := os.Stat(currentSample); err != nil && *write {
		writeSample(t, currentSample)
	}
	require.DirExists(t, currentSample, "run: go test ./test/release -run DataOpens -write")
	samples, err := filepath.Glob("testdata/folder*")
	require.NoError(t, err)
	for _, sample := range samples {
		t.Run(filepath.Base(sample)+"/folder", func(t *testing.T) {
			t.Parallel()
			c := harness.Prepare(t, oneNode)
			unpack(t, filepath.Join(sample, folderFile), c.Nodes[0].Dir)
			require.NoError(t, c.StartAll())
			requireContents(t, c.Nodes[0], contents+scriptContents)
		})
		t.Run(filepath.Base(sample)+"/backup", func(t *testing.T) {
			t.Parallel()
			n := harness.Start(t, oneNode).Nodes[0]
			mustRun(t, "import", filepath.Join(sample, backupFile), "--addr", n.Addr, "--settings", "--users")
			requireContents(t, n, contents)
		})
	}
}

// unpack also verifies that the folder has what a sample should.
func unpack(t *testing.T, path, dir string) {
	archive, err := zip.OpenReader(path)
	require.NoError(t, err)
	defer archive.Close()
	require.NoError(t, os.CopyFS(dir, archive))
	var report cluster.FolderReport
	require.NoError(t, json.Unmarshal([]byte(mustRun(t, "data", "check", dir, "--json")), &report))
	require.Len(t, report.Replicas, oneNode.Shards+1)
	for _, r := range report.Replicas {
		assert.True(t, 0 < r.SnapshotIndex && r.SnapshotIndex < r.LastIndex, "%+v should have a snapshot, and a log after it", r)
	}
}

func writeSample(t *testing.T, dir string) {
	n := harness.Start(t, oneNode).Nodes[0]
	for i, part := range parts {
		var input strings.Builder
		for _, s := range steps(contents+scriptContents, part) {
			if s.reply == "" {
				input.WriteString(s.command + "\n")
			}
		}
		input.WriteString([]string{savedSetting + "\nSAVE\n", loggedSetting + "\n"}[i])
		_, stderr, status := cli(t, n.StandaloneAddr, input.String())
		require.Zero(t, status, stderr)
	}
	mustRun(t, "cluster", "reshard", "--slots", "0-4000", "--to", "1", "--addr", n.Addr)
	require.NoError(t, os.MkdirAll(dir, 0o755))
	mustRun(t, "backup", filepath.Join(dir, backupFile), "--addr", n.Addr)
	require.NoError(t, n.Stop())

	var packed bytes.Buffer
	archive := zip.NewWriter(&packed)
	require.NoError(t, errors.Join(archive.AddFS(os.DirFS(n.Dir)), archive.Close()))
	require.NoError(t, os.WriteFile(filepath.Join(dir, folderFile), packed.Bytes(), 0o644))
}

// A step is a command that writes, or one that checks, and then has a reply.
type step struct{ command, reply string }

func steps(script, part string) (all []step) {
	for line := range strings.Lines(strings.ReplaceAll(script, "PART", part)) {
		if command, reply, _ := strings.Cut(strings.TrimSpace(line), " -> "); command != "" {
			all = append(all, step{command, reply})
		}
	}
	return all
}

func requireContents(t *testing.T, n *harness.Node, script string) {
	const separator = "-- next --"
	for _, part := range parts {
		var checks []step
		var input strings.Builder
		for _, s := range steps(script+settingContents, part) {
			if s.reply != "" {
				checks = append(checks, s)
				fmt.Fprintf(&input, "%s\nECHO %q\n", s.command, separator)
			}
		}
		stdout, stderr, _ := cli(t, n.StandaloneAddr, input.String())
		require.Empty(t, stderr)
		replies := strings.Split(stdout, separator)
		require.Len(t, replies, len(checks)+1)
		for i, check := range checks {
			assert.Equal(t, check.reply, strings.Join(strings.Fields(replies[i]), " "), check.command)
		}
	}
}
