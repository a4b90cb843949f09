package main

import (
	"bufio"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/flotilla-kv/flotilla/persistence/rdb"
	"github.com/flotilla-kv/flotilla/test/child"
	"github.com/flotilla-kv/flotilla/test/harness"
	"github.com/flotilla-kv/flotilla/test/oracle"
	"github.com/flotilla-kv/flotilla/test/wire"
)

const importNote = `Seconds to load strings of 64 bytes: "flotilla import" of an RDB file, with its check, against
"redis-cli --pipe" of as many SETs into one Redis 8.8 with appendfsync always. The ratio is Flotilla
over Redis. The peak is the importer's own resident memory.`

func importSuite(o options) error {
	keys := o.scaled(5_000_000)
	dump, commands := filepath.Join(o.dir, "import.rdb"), filepath.Join(o.dir, "import.resp")
	if err := writeImportInputs(dump, commands, keys); err != nil {
		return err
	}
	var theirs float64
	if o.only != "flotilla" {
		var err error
		if theirs, err = pipeIntoRedis(filepath.Join(o.dir, "piped"), commands); err != nil {
			return err
		}
	}
	t := newTable(importNote, fmt.Sprintf("Import of %d keys", keys), "Flotilla", "  Redis", "ratio", "peak, MiB")
	for _, row := range []struct {
		name          string
		nodes, shards int
	}{{"1 node", 1, 1}, {"3 nodes, 3 shards", 3, usualShards}} {
		var ours, peak float64
		if o.only != "redis" && o.wants(row.name) {
			var err error
			if ours, peak, err = importInto(o, harness.Config{Nodes: row.nodes, Shards: row.shards}, dump); err != nil {
				return err
			}
		}
		t.print(row.name, fraction(ours), fraction(theirs), fraction(ratio(ours, theirs)), whole(peak))
		if ours > 0 {
			if err := o.record(once(fmt.Sprintf("import of %s keys into %s", figure(float64(keys)), row.name), ours, theirs)); err != nil {
				return err
			}
		}
	}
	return nil
}

func writeImportInputs(dumpPath, commandsPath string, keys int) error {
	dumpFile, err := os.Create(dumpPath)
	if err != nil {
		return err
	}
	defer dumpFile.Close()
	commandsFile, err := os.Create(commandsPath)
	if err != nil {
		return err
	}
	defer commandsFile.Close()
	dump, commands, text := rdb.NewFile(dumpFile), bufio.NewWriter(commandsFile), strings.Repeat("v", 64)
	w := rdb.NewWriter(dump)
	for i := range keys {
		key := "key:" + strconv.Itoa(i)
		w.Key(0, []byte(key), 0)
		w.String([]byte(text))
		_, _ = commands.Write(wire.AppendCommand(commands.AvailableBuffer(), "SET", key, text)) // Flush reports it.
	}
	return errors.Join(w.Flush(), dump.Close(), commands.Flush())
}

func pipeIntoRedis(dir, commandsPath string) (seconds float64, err error) {
	server, err := oracle.Launch(oracle.Redis88, dir, "--appendonly", "yes", "--appendfsync", "always")
	if err != nil {
		return 0, err
	}
	defer server.Stop()
	program, err := oracle.Redis88.Program("redis-cli")
	if err != nil {
		return 0, err
	}
	commands, err := os.Open(commandsPath)
	if err != nil {
		return 0, err
	}
	defer commands.Close()
	_, port, _ := net.SplitHostPort(server.Addr)
	cmd := exec.Command(program, "-p", port, "--pipe")
	cmd.Stdin = commands
	seconds, _, err = timeProgram(cmd)
	return seconds, err
}

func importInto(o options, cfg harness.Config, dump string) (seconds, peakMiB float64, err error) {
	program, err := harness.Binary()
	if err != nil {
		return 0, 0, err
	}
	cluster, err := harness.Launch(filepath.Join(o.dir, fmt.Sprint("import-", cfg.Nodes)), cfg)
	if err != nil {
		return 0, 0, err
	}
	seconds, peakMiB, err = timeProgram(exec.Command(program, "import", "--addr", cluster.Nodes[0].Addr, dump))
	return seconds, peakMiB, errors.Join(err, cluster.Close())
}

// timeProgram runs cmd to its end. It can see the peak of its memory only on Linux.
func timeProgram(cmd *exec.Cmd) (seconds, peakMiB float64, err error) {
	var output strings.Builder
	cmd.Stdout, cmd.Stderr = &output, &output
	started := time.Now()
	process, err := child.Start(cmd)
	if err != nil {
		return 0, 0, err
	}
	var memory footprint
	for process.Running() {
		_ = memory.raise([]int{process.Pid()}) // It may just have exited.
		select {
		case <-process.Exited():
		case <-time.After(tick):
		}
	}
	if err := process.Wait(harness.Patience); err != nil {
		return 0, 0, fmt.Errorf("%s: %w\n%s", cmd.Path, err, &output)
	}
	return time.Since(started).Seconds(), memory.peak, nil
}
