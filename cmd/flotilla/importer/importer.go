// Package importer moves data from Redis into a Flotilla cluster: from RDB files, from an AOF,
// or from a running Redis, as its replica. Every input becomes RDB files first, and those are
// checked whole before anything is written.
package importer

import (
	"bufio"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/flotilla-kv/flotilla/fsm/dump"
	"github.com/flotilla-kv/flotilla/fsm/keyspace"
	"github.com/flotilla-kv/flotilla/fsm/resp"
	"github.com/flotilla-kv/flotilla/persistence/rdb"
	"github.com/flotilla-kv/flotilla/slots"
)

// An Import is one run of Files, Copy or Follow.
type Import struct {
	Target Endpoint
	// Replace lets keys and libraries that exist be replaced.
	Replace bool
	// Settings and Users restore those that a Flotilla backup carries.
	Settings, Users bool
	// TempDir is where snapshots and spools are kept meanwhile. Empty means the system's.
	TempDir string
	// SpoolBytes bounds the changes of one master that wait on disk to be applied.
	SpoolBytes int64
	// Notify is told of events that the operator should know of. It may be called from any goroutine.
	Notify func(string)

	target      *target
	dir         string
	keys, bytes atomic.Int64

	mu    sync.Mutex
	phase Phase
	total int64
}

// A Phase is what an import is doing.
type Phase string

// The phases. While Following, a Progress counts changes as Keys, and the lag as Bytes.
const (
	Receiving Phase = "receiving"
	Replaying Phase = "replaying"
	Checking  Phase = "checking"
	Loading   Phase = "loading"
	Following Phase = "following"
	Waiting   Phase = "waiting for the source"
	Finishing Phase = "finishing"
)

// Progress is how far a phase has come. TotalBytes is zero if it is unknown.
type Progress struct {
	Phase                   Phase
	Keys, Bytes, TotalBytes int64
}

// A Summary is what an import did.
type Summary struct {
	Keys      int64 // Written.
	Present   int64 // Not written, as they were there already.
	Expired   int64
	Changes   int64 // Applied after the copy.
	Libraries int
}

// Progress may be called while the import runs.
func (im *Import) Progress() Progress {
	im.mu.Lock()
	defer im.mu.Unlock()
	return Progress{im.phase, im.keys.Load(), im.bytes.Load(), im.total}
}

func (im *Import) report(p Progress) {
	im.mu.Lock()
	defer im.mu.Unlock()
	im.phase, im.total = p.Phase, p.TotalBytes
	im.keys.Store(p.Keys)
	im.bytes.Store(p.Bytes)
}

func (im *Import) notify(format string, args ...any) {
	if im.Notify != nil {
		im.Notify(fmt.Sprintf(format, args...))
	}
}

func (im *Import) open(ctx context.Context) (err error) {
	if im.target, err = openTarget(ctx, im.Target); err == nil {
		im.dir, err = os.MkdirTemp(im.TempDir, "flotilla-import-")
	}
	return err
}

func unchanged(err error) error { return fmt.Errorf("%w\nNothing was changed", err) }

// Files imports RDB files, AOF files and folders with an AOF manifest.
func (im *Import) Files(ctx context.Context, paths []string) (Summary, error) {
	if err := im.open(ctx); err != nil {
		return Summary{}, err
	}
	defer os.RemoveAll(im.dir)
	var inputs []input
	for _, path := range paths {
		in, err := im.prepare(ctx, path)
		if err != nil {
			return Summary{}, unchanged(err)
		}
		inputs = append(inputs, in)
	}
	return im.load(ctx, inputs)
}

func (im *Import) load(ctx context.Context, inputs []input) (Summary, error) {
	found, err := im.check(ctx, inputs)
	if err != nil {
		return Summary{}, unchanged(err)
	}
	summary := Summary{Libraries: len(found.libraries)}
	if err = im.target.changeLibraries(ctx, nil, found.libraries); err == nil {
		err = im.loadKeys(ctx, inputs, &summary)
	}
	if err != nil {
		return summary, fmt.Errorf("%w\nThe import is incomplete. It can be run again", err)
	}
	return summary, im.target.configure(ctx, found.settings, found.users)
}

func (im *Import) loadKeys(ctx context.Context, inputs []input, summary *Summary) error {
	p := im.target.pipeline()
	defer p.close()
	// The check has found that a key that exists is the same, unless a client has just made it.
	var present int64
	handle := func(reply resp.Value) error {
		err := errorIn(reply)
		if reply.Null || err != nil && codeOf(err) == "BUSYKEY" {
			present++
			return nil
		}
		return err
	}
	loader := dump.Loader{ID: rand.Text(), Replace: im.Replace}
	var set setter
	now := time.Now().UnixMilli()
	err := im.scan(ctx, Loading, inputs, func(r *rdb.Reader, key *rdb.Record) error {
		if key.Kind != rdb.KeyRecord {
			return nil
		}
		if expired(key, now) {
			summary.Expired++
			return nil
		}
		summary.Keys++
		if key.Small && key.Form == rdb.String && key.Idle < 0 && key.Freq < 0 {
			return p.add(ctx, uint8(key.DB), key.Name, handle, set.command(r, key, im.Replace))
		}
		return loader.Commands(r, key, func(args [][]byte) error {
			if !key.Small && string(args[1]) == "ENDLOAD" {
				if err := p.flush(ctx); err != nil {
					return err
				}
			}
			return p.add(ctx, uint8(key.DB), key.Name, handle, args)
		})
	})
	if err == nil {
		err = p.flush(ctx)
	}
	if err == nil {
		summary.Keys, summary.Present = summary.Keys-present, present
	}
	return err
}

// A setter makes the SET for a small string, which costs the server far less than a RESTORE.
type setter struct {
	args  [][]byte
	value []byte
}

var wordSet, wordNX, wordPXAT = []byte("SET"), []byte("NX"), []byte("PXAT")

// command returns arguments that are valid until the next call.
func (s *setter) command(r *rdb.Reader, key *rdb.Record, replace bool) [][]byte {
	s.value = s.value[:0]
	_ = r.Parts(func(p *rdb.Part) error { // A small value has been read once already.
		s.value = append(s.value, p.Value...)
		return nil
	})
	if s.args = append(s.args[:0], wordSet, key.Name, s.value); !replace {
		s.args = append(s.args, wordNX)
	}
	if key.ExpireAt != 0 {
		s.args = append(s.args, wordPXAT, digits(key.ExpireAt))
	}
	return s.args
}

func expired(key *rdb.Record, now int64) bool { return key.ExpireAt != 0 && key.ExpireAt < now }

// An input is an RDB file.
type input struct {
	name, path string     // The first is for messages.
	only       *slots.Set // If set, the keys of other slots are passed over.
}

type visitor func(*rdb.Reader, *rdb.Record) error

// scan passes all records to visit, and reports that as the progress of a phase.
func (im *Import) scan(ctx context.Context, phase Phase, inputs []input, visit visitor) error {
	var total int64
	for _, in := range inputs {
		stat, err := os.Stat(in.path)
		if err != nil {
			return err
		}
		total += stat.Size()
	}
	im.report(Progress{Phase: phase, TotalBytes: total})
	for _, in := range inputs {
		if err := im.scanFile(ctx, in, visit); err != nil {
			return err
		}
	}
	return nil
}

func (im *Import) scanFile(ctx context.Context, in input, visit visitor) error {
	file, err := os.Open(in.path)
	if err != nil {
		return err
	}
	defer file.Close()
	src := im.metered(ctx, file)
	_, err = eachRecord(src, func(r *rdb.Reader, record *rdb.Record) error {
		if record.Kind == rdb.KeyRecord {
			if in.only != nil && !in.only.Has(slots.Of(record.Name)) {
				return nil
			}
			im.keys.Add(1)
		}
		return visit(r, record)
	})
	if err == nil && startsWithCommands(src) {
		err = errors.New("the file is a truncated AOF. To go on without its last command, run `redis-check-aof --fix` on a copy")
	}
	if err != nil {
		return fmt.Errorf("%s: %w", in.name, err)
	}
	return nil
}

// eachRecord reads the RDB that src starts with, and returns its length.
func eachRecord(src *bufio.Reader, visit visitor) (int64, error) {
	for r := rdb.NewReader(src); ; {
		record, err := r.Next()
		switch {
		case errors.Is(err, io.EOF):
			return r.Offset(), nil
		case err != nil:
		case record.Kind == rdb.KeyRecord && record.DB >= keyspace.Databases:
			err = fmt.Errorf("key %.200q is in database %d, and Flotilla has only 0 to %d", record.Name, record.DB, keyspace.Databases-1)
		default:
			err = visit(r, record)
		}
		if err != nil {
			return 0, err
		}
	}
}

// metered counts what is read from src as progress, and stops when ctx ends.
func (im *Import) metered(ctx context.Context, src io.Reader) *bufio.Reader {
	return bufio.NewReaderSize(readerFunc(func(b []byte) (int, error) {
		if ctx.Err() != nil {
			return 0, context.Cause(ctx)
		}
		n, err := src.Read(b)
		im.bytes.Add(int64(n))
		return n, err
	}), bufferBytes)
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(b []byte) (int, error) { return f(b) }
