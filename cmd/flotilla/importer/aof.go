package importer

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/pbnjay/memory"

	"github.com/flotilla-kv/flotilla/fsm"
	"github.com/flotilla-kv/flotilla/fsm/commands"
	"github.com/flotilla-kv/flotilla/fsm/dump"
	"github.com/flotilla-kv/flotilla/fsm/resp"
	"github.com/flotilla-kv/flotilla/fsm/spec"
	"github.com/flotilla-kv/flotilla/persistence/rdb"
	"github.com/flotilla-kv/flotilla/slots"
)

// prepare returns the RDB file that a path is, or that its commands come to.
func (im *Import) prepare(ctx context.Context, path string) (input, error) {
	files, err := filesOf(path)
	if err != nil {
		return input{}, err
	}
	if len(files) == 1 {
		if plain, err := im.isRDB(ctx, files[0]); plain || err != nil {
			return input{name: files[0], path: files[0]}, err
		}
	}
	r := newReplay()
	im.report(Progress{Phase: Replaying})
	for _, name := range files {
		if err := im.replayFile(ctx, r, name); err != nil {
			return input{}, fmt.Errorf("%s: %w", name, err)
		}
	}
	out, err := os.CreateTemp(im.dir, "replayed-")
	if err != nil {
		return input{}, err
	}
	return input{name: path, path: out.Name()}, errors.Join(r.save(out), out.Close())
}

// filesOf returns path itself, or if it is a manifest or has one, the files that hold data, in order.
func filesOf(path string) (files []string, err error) {
	stat, err := os.Stat(path)
	switch {
	case err != nil:
		return nil, err
	case stat.IsDir():
		entries, err := os.ReadDir(path)
		for _, entry := range entries {
			if name := entry.Name(); strings.HasSuffix(name, ".manifest") && !strings.HasPrefix(name, "temp-") {
				files = append(files, filepath.Join(path, name))
			}
		}
		if len(files) != 1 {
			return nil, cmp.Or(err, fmt.Errorf("%s has %d AOF manifests: name an appendonlydir, a manifest or a file", path, len(files)))
		}
		return readManifest(files[0])
	case !stat.Mode().IsRegular():
		return nil, fmt.Errorf("%s is not a regular file, and an input is read more than once", path)
	case stat.Size() == 0:
		return nil, fmt.Errorf("%s is empty", path)
	case strings.HasSuffix(path, ".manifest"):
		return readManifest(path)
	}
	return []string{path}, nil
}

// readManifest reads lines such as "file appendonly.aof.1.base.rdb seq 1 type b".
func readManifest(path string) ([]string, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	byType := map[string][]string{}
	for line := range strings.Lines(string(text)) {
		if line[0] == '#' || strings.TrimSpace(line) == "" {
			continue
		}
		rest, isFile := strings.CutPrefix(line, "file ")
		name, _, _ := strings.Cut(rest, " ")
		rest = rest[len(name):]
		if quoted, err := strconv.QuotedPrefix(strings.TrimPrefix(line, "file ")); err == nil {
			name, _ = strconv.Unquote(quoted)
			rest = line[len("file ")+len(quoted):]
		}
		_, kind, _ := strings.Cut(rest, " type ")
		if !isFile || kind == "" || !strings.ContainsAny(kind[:1], "bih") || name != filepath.Base(name) {
			return nil, fmt.Errorf("%s: the line %.200q is malformed", path, line)
		}
		if kind[0] == 'h' { // A rewrite has made it history.
			continue
		}
		name = filepath.Join(filepath.Dir(path), name)
		stat, err := os.Stat(name)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		if stat.Size() > 0 {
			byType[kind[:1]] = append(byType[kind[:1]], name)
		}
	}
	if len(byType) == 0 {
		return nil, fmt.Errorf("%s names no file with data", path)
	}
	return append(byType["b"], byType["i"]...), nil
}

func startsWithCommands(src *bufio.Reader) bool {
	first, _ := src.Peek(1)
	return string(first) == "*" || string(first) == "#"
}

// isRDB reports whether a file has no commands, not even after a preamble.
func (im *Import) isRDB(ctx context.Context, path string) (bool, error) {
	file, err := os.Open(path)
	if err != nil {
		return false, err
	}
	defer file.Close()
	im.report(Progress{Phase: Checking})
	src := im.metered(ctx, file)
	if startsWithCommands(src) {
		return false, nil
	}
	if endsAsRDB(file) {
		return true, nil
	}
	if _, err := eachRecord(src, func(*rdb.Reader, *rdb.Record) error { return nil }); err != nil {
		return false, fmt.Errorf("%s: %w", path, err)
	}
	return !startsWithCommands(src), nil
}

// endsAsRDB spares nearly every RDB file a pass. An AOF that is not truncated never ends so.
func endsAsRDB(file *os.File) bool {
	var trailer [9]byte // The last opcode, and the checksum.
	stat, err := file.Stat()
	if err == nil {
		_, err = file.ReadAt(trailer[:], stat.Size()-int64(len(trailer)))
	}
	return err == nil && trailer[0] == 0xff && trailer[8] != '\n'
}

func (im *Import) replayFile(ctx context.Context, r *replay, path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	src := im.metered(ctx, file)
	var offset int64
	if !startsWithCommands(src) {
		if offset, err = eachRecord(src, r.record); err != nil {
			return err
		}
	}
	r.db = 0
	for whole, inTransaction := offset, false; ; {
		args, size, err := readCommand(src)
		switch {
		case errors.Is(err, io.EOF) && !inTransaction:
			return nil
		case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
			return fmt.Errorf("the file is truncated: it ends inside a command or a transaction. To go on without that, "+
				"cut a copy to %d bytes, as `truncate -s %[1]d` or `redis-check-aof --fix` does", whole)
		case err != nil:
			return fmt.Errorf("at offset %d: %w", offset, err)
		case len(args) > 0:
			name := nameOf(args)
			if err := r.command(name, args); err != nil {
				return fmt.Errorf("%.40s at offset %d: %w. Have Redis save an RDB file, and import that", args[0], offset, err)
			}
			inTransaction = name == "multi" || inTransaction && name != "exec"
		}
		if offset += size; !inTransaction {
			whole = offset
		}
	}
}

// A replay runs an AOF on a datastore in this process. So its commands may span slots, and a
// second import of it finds the same keys instead of applying them again.
type replay struct {
	state     *fsm.State
	applier   fsm.Applier
	header    fsm.Header
	entry     fsm.Entry
	loader    dump.Loader
	libraries libraries
	db        uint8
}

func newReplay() *replay {
	return &replay{
		state:     fsm.New(0, uint64(time.Now().UnixNano()), slots.Split(1)),
		header:    fsm.Header{Now: time.Now().UnixMilli(), MaxBytes: int64(memory.TotalMemory() / 2)},
		loader:    dump.Loader{ID: "replay", Replace: true, Hold: true},
		libraries: libraries{},
	}
}

func (r *replay) record(reader *rdb.Reader, record *rdb.Record) error {
	switch record.Kind {
	case rdb.FunctionRecord:
		r.libraries[libraryName(string(record.Value))] = string(record.Value)
	case rdb.KeyRecord:
		r.db = uint8(record.DB)
		return r.loader.Commands(reader, record, r.run)
	}
	return nil
}

func (r *replay) command(name string, args [][]byte) (err error) {
	if changesNothing(name) {
		return nil
	}
	if name == "function" {
		return r.libraries.apply(args)
	}
	if name == "restore-asking" {
		name, args[0] = "restore", []byte("restore")
	}
	command, err := spec.Resolve(args)
	switch {
	case err != nil:
		return errors.New("the command is not one that Flotilla has")
	case name == "select":
		r.db, err = parseDB(args[1])
		return err
	case name == "restore":
		return restoreHeld(&r.loader, args, r.header.Now, r.run)
	case !command.Has(spec.Write) && name != "pfcount", commands.Of(command) == nil:
		return errors.New("the command cannot be replayed")
	}
	return r.run(holdDeadline(name, args, r.header.Now))
}

func (r *replay) run(args [][]byte) error {
	r.entry.Buf = r.entry.Buf[:0]
	r.entry.Begin(r.header)
	r.entry.AddRequest(&fsm.Request{Cmds: []fsm.Cmd{{Spec: spec.Lookup(args), Args: args, DB: r.db}}, Proto: resp.RESP2, Wide: true})
	outcome, err := r.applier.Apply(r.state, r.entry.Buf, true)
	if err != nil {
		return err
	}
	result := outcome.Results[0]
	switch {
	case result.Fate != fsm.Done:
		return errors.New("the command did not finish")
	case result.Reply[0] != '-':
		return nil
	}
	if err = resp.Error(strings.TrimSpace(string(result.Reply[1:]))); codeOf(err) == "OOM" {
		return fmt.Errorf("an AOF is replayed in memory, and this one needs more than %s, half of this machine's", size(r.header.MaxBytes))
	}
	return err
}

// save writes the result as an RDB file.
func (r *replay) save(dst io.Writer) error {
	everything := slots.Split(1)
	for slot := range eachSlot(everything) {
		if err := r.run(endApply(slot, 0)); err != nil {
			return err
		}
	}
	file := rdb.NewFile(dst)
	w := rdb.NewWriter(file)
	for _, source := range r.libraries {
		w.Function([]byte(source))
	}
	if err := w.Flush(); err != nil {
		return err
	}
	if _, err := dump.WriteKeys(file, r.state.Keys(), everything, r.header.Now); err != nil {
		return err
	}
	return file.Close()
}

func endApply(slot uint16, run int64) [][]byte {
	return append(resp.Args("FLOTILLA", "ENDAPPLY"), dump.MarkerKey(slot), digits(run))
}
