package importer

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/flotilla-kv/flotilla/cluster/shard"
	"github.com/flotilla-kv/flotilla/fsm"
	"github.com/flotilla-kv/flotilla/fsm/dump"
	"github.com/flotilla-kv/flotilla/fsm/resp"
	"github.com/flotilla-kv/flotilla/fsm/spec"
	"github.com/flotilla-kv/flotilla/persistence/rdb"
	"github.com/flotilla-kv/flotilla/slots"
)

const (
	// roundBytes is the most of a master's changes that are applied before their outcome is looked at.
	roundBytes = 2 << 20
	// A command that is larger may not fit a request.
	maxCommandBytes, maxCommandArgs = shard.MaxRequestBytes / 2, 1 << 20
)

// A mirror makes a link's slots hold what its master does. Every change is a numbered step of
// FLOTILLA APPLY, so none is applied twice however often it is sent.
//
// Some commands cannot be replayed: their keys span slots, or Flotilla lacks them. The keys that
// they wrote are fetched from the master instead. Such a key is then ahead of the stream, and the
// commands that it has had already are passed over. Those that also write other keys get these fetched.
type mirror struct {
	*link
	follower *follower
	pipeline *pipeline
	loader   dump.Loader
	run      []byte
	steps    [slots.Count]int64
	db       uint8
	offset   int64 // Of the end of the latest command.

	ahead  map[location]int64 // The offset at which a key was fetched, or unfetched.
	failed []location         // Written by this round's commands that failed. Handlers add to it.
	mixed  []location         // Written by those that have several keys.
	reader *conn              // For questions to the master.
}

// add queues a step in the slot of key.
func (m *mirror) add(ctx context.Context, db uint8, key []byte, handle handler, args [][]byte) error {
	slot := slots.Of(key)
	head := append(resp.Args("FLOTILLA", "APPLY"), dump.MarkerKey(slot), m.run, digits(m.steps[slot]))
	m.steps[slot]++
	return m.pipeline.add(ctx, db, key, handle, head, args)
}

// sender queues steps that must succeed.
func (m *mirror) sender(ctx context.Context, db uint8, key []byte) func([][]byte) error {
	return func(args [][]byte) error { return m.add(ctx, db, key, errorIn, args) }
}

// flush runs FLUSHDB or FLUSHALL on the master's slots alone.
func (m *mirror) flush(ctx context.Context, name string) error {
	maps.DeleteFunc(m.ahead, func(at location, _ int64) bool { return name == "flushall" || at.db == m.db })
	for slot := range eachSlot(m.slots) {
		if err := m.add(ctx, m.db, dump.MarkerKey(slot), errorIn, resp.Args(name)); err != nil {
			return err
		}
	}
	return nil
}

// copySnapshot replaces all that the slots hold.
func (m *mirror) copySnapshot(ctx context.Context) error {
	if err := m.flush(ctx, "flushall"); err != nil {
		return err
	}
	found := libraries{}
	err := m.scanFile(ctx, m.snapshot, func(r *rdb.Reader, record *rdb.Record) (err error) {
		switch {
		case record.Kind == rdb.KeyRecord:
			m.follower.copied.Add(1)
			err = m.loader.Commands(r, record, m.sender(ctx, uint8(record.DB), record.Name))
		case record.Kind == rdb.FunctionRecord:
			found[libraryName(string(record.Value))] = string(record.Value)
		case record.Kind == rdb.AuxRecord && string(record.Name) == "repl-stream-db" && string(record.Value) != "-1":
			m.db, err = parseDB(record.Value)
		}
		return err
	})
	if err == nil {
		err = m.follower.setLibraries(ctx, m.share, func(l libraries) error { clear(l); maps.Copy(l, found); return nil })
	}
	if err != nil {
		return err
	}
	return m.pipeline.flush(ctx)
}

// stream applies the master's changes until that fails.
func (m *mirror) stream(ctx context.Context) error {
	for src := bufio.NewReaderSize(m.spool, bufferBytes); ; {
		args, size, err := readCommand(src)
		if m.offset += size; err == nil && len(args) > 0 {
			err = m.apply(ctx, args)
		}
		if err == nil && (m.offset-m.applied.Load() >= roundBytes || src.Buffered() == 0 && m.spool.empty()) {
			err = m.endRound(ctx)
		}
		if err != nil {
			return err
		}
	}
}

func (m *mirror) apply(ctx context.Context, args [][]byte) (err error) {
	name := nameOf(args)
	switch {
	case changesNothing(name), name == "pfcount":
		return nil
	case name == "select" && len(args) == 2:
		m.db, err = parseDB(args[1])
		return err
	}
	m.follower.changes.Add(1)
	if name != "del" && name != "unlink" && name != "hdel" {
		m.follower.writes.Add(1)
	}
	switch name {
	case "flushdb", "flushall":
		return m.flush(ctx, name)
	case "swapdb", "trimslots", "sflush":
		return fmt.Errorf("%w: the source ran %s", errCopyAgain, args[0])
	case "eval", "evalsha":
		return errors.New("the source sends scripts rather than their effects. Set lua-replicate-commands on it, or use Redis 5 or later")
	case "function":
		return m.follower.setLibraries(ctx, m.share, func(l libraries) error { return l.apply(args) })
	case "del", "unlink":
		return m.split(ctx, "del", args[1:], 1)
	case "mset", "msetnx": // The latter is sent only if it set them all.
		return m.split(ctx, "set", args[1:], 2)
	case "restore-asking":
		name, args[0] = "restore", []byte("restore")
	}
	return m.replay(ctx, name, args)
}

func (m *mirror) split(ctx context.Context, name string, args [][]byte, each int) error {
	for part := range slices.Chunk(args, each) {
		if err := m.replay(ctx, name, append(resp.Args(name), part...)); err != nil {
			return err
		}
	}
	return nil
}

// inexact lists commands whose replay could differ from the original: they read keys that they do
// not name, round in their own way, or set deadlines that holdDeadline does not find.
var inexact = []string{"sort", "georadius", "georadiusbymember", "geosearchstore", "getex", "hgetex", "hsetex", "msetex"}

func (m *mirror) replay(ctx context.Context, name string, args [][]byte) error {
	command, unknown := spec.Resolve(args)
	var used, written []location
	var err error
	if unknown == nil {
		used, written, err = m.keysOf(command, args)
	} else {
		written, err = m.askKeys(ctx, args)
		used = written
	}
	if err != nil {
		return err
	}
	if len(written) == 0 {
		return fmt.Errorf("the source ran %.40s, which cannot be followed", args[0])
	}
	key := []byte(written[0].key)
	slot := slots.Of(key)
	switch {
	case m.source.cluster && !m.snapshot.only.Has(slot):
		return nil // The slot is on its way here, and will be copied once it has arrived.
	case unknown != nil, slices.Contains(inexact, name), len(args) > maxCommandArgs, fsm.ArgsSize(args) > maxCommandBytes,
		slices.ContainsFunc(used, func(at location) bool { return m.isAhead(at) || slots.Of([]byte(at.key)) != slot }):
		m.want(written)
		return nil
	case name == "restore":
		return restoreHeld(&m.loader, args, time.Now().UnixMilli(), m.sender(ctx, m.db, key))
	case len(used) > 1:
		m.mixed = append(m.mixed, written...)
	}
	return m.add(ctx, m.db, key, func(reply resp.Value) error {
		err := errorIn(reply)
		if err != nil && codeOf(err) == "FAILED" {
			m.failed = append(m.failed, written...)
			return nil
		}
		return err
	}, holdDeadline(name, args, time.Now().UnixMilli()))
}

// keysOf returns the keys that a command uses, and those of them that it may write.
func (m *mirror) keysOf(command *spec.Command, args [][]byte) (used, written []location, err error) {
	for _, use := range command.KeyUses(args) {
		at := location{m.db, string(use.Key)}
		if used = append(used, at); use.Flags&spec.RO == 0 {
			written = append(written, at)
		}
	}
	switch command.Name {
	case "move":
		to := location{key: string(args[1])}
		to.db, err = parseDB(args[2])
		used, written = append(used, to), append(written, to)
	case "copy":
		for i := 3; i+1 < len(args) && err == nil; i++ {
			if spec.Is(args[i], "db") {
				used[1].db, err = parseDB(args[i+1])
			}
		}
		written = used[1:]
	}
	return used, written, err
}

// endRound waits for the steps so far, and mends what they have left wrong.
func (m *mirror) endRound(ctx context.Context) error {
	if err := m.pipeline.flush(ctx); err != nil {
		return err
	}
	if len(m.failed) > 0 { // A later command may have read a key that one of them should have changed.
		for _, at := range slices.Concat(m.failed, m.mixed) {
			m.ahead[at] = unfetched
		}
	}
	m.failed, m.mixed = nil, nil
	for at, offset := range m.ahead {
		if offset <= m.offset {
			delete(m.ahead, at)
		} else if offset == unfetched {
			if err := m.fetch(ctx, at); err != nil {
				return err
			}
		}
	}
	if err := m.pipeline.flush(ctx); err != nil {
		return err
	}
	m.applied.Store(m.offset)
	return nil
}
