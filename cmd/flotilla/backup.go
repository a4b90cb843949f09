package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"

	"github.com/flotilla-kv/flotilla/cmd/flotilla/importer"
	"github.com/flotilla-kv/flotilla/persistence/rdb"
)

const backupBufferBytes = 256 << 10

type backupCLI struct {
	adminCLI
	keys, bytes atomic.Int64
}

func backupCommand() *cobra.Command {
	var c backupCLI
	cmd := c.command(&cobra.Command{
		Use:   "backup FILE",
		Short: "Write the whole running cluster to one RDB file",
		Long: "Write the whole running cluster to one RDB file, which Redis 7.4 loads and `flotilla import` restores.\n" +
			"Each slot is from one moment. FILE is replaced only by a complete backup.",
		Example: "  flotilla backup dump.rdb --addr 127.0.0.1:7002",
		Args:    cobra.ExactArgs(1),
	}, c.run)
	c.to.register(cmd.Flags())
	return cmd
}

func (c *backupCLI) run(ctx context.Context, args []string) error {
	started, done := time.Now(), make(chan struct{})
	var showing sync.WaitGroup
	showing.Go(func() {
		(&importMeter{out: c.errOut, printedAt: started}).show(func() importer.Progress {
			return importer.Progress{Phase: "backing up", Bytes: c.bytes.Load()}
		}, done)
	})
	err := replaceFile(args[0], func(file *os.File) error {
		return c.admin.Backup(ctx, func(source io.Reader) error { return c.receive(file, source) })
	})
	close(done)
	showing.Wait()
	if err != nil {
		return err
	}
	p := newPage(c.out)
	p.line("Wrote %d keys, %s, to %s in %s.", c.keys.Load(), size(c.bytes.Load()), args[0], time.Since(started).Round(time.Millisecond))
	return p.flush()
}

// receive copies the RDB that source starts with, and checks every value and the checksum.
func (c *backupCLI) receive(file *os.File, source io.Reader) error {
	records := rdb.NewReader(bufio.NewReaderSize(io.TeeReader(source, file), backupBufferBytes))
	for {
		record, err := records.Next()
		switch c.bytes.Store(records.Offset()); {
		case errors.Is(err, rdb.ErrTruncated):
			return errors.New("the node broke off; its log says why, unless it has stopped")
		case err == io.EOF: //nolint:errorlint // One that is wrapped is not the file's end.
			return file.Truncate(records.Offset())
		case err != nil:
			return err
		case record.Kind == rdb.KeyRecord:
			c.keys.Add(1)
		}
	}
}

// replaceFile has write fill a file that only its owner can read, and then puts that at path for good.
func replaceFile(path string, write func(*os.File) error) error {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a regular file", path)
	}
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer dir.Close()
	file, err := os.CreateTemp(dir.Name(), filepath.Base(path)+".*.tmp")
	if err != nil {
		return err
	}
	if err = write(file); err == nil {
		err = file.Sync()
	}
	if err = errors.Join(err, file.Close()); err == nil {
		err = os.Rename(file.Name(), path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(file.Name()))
	}
	return dir.Sync()
}
