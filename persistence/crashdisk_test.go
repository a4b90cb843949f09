package persistence

import (
	"errors"
	"io"
	"io/fs"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"

	"github.com/hashicorp/raft-wal/types"
)

var errCrashed = errors.New("crashed")

// A crashDisk holds the journal in memory, and fails every change after a number of steps.
type crashDisk struct {
	mu    sync.Mutex
	files map[string]*crashFile
	steps int // Negative for no limit.
}

type crashFile struct {
	disk           *crashDisk
	cached, synced []byte
}

func newCrashDisk() *crashDisk { return &crashDisk{files: map[string]*crashFile{}, steps: -1} }

func (d *crashDisk) step(change func()) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.steps == 0 {
		return errCrashed
	}
	d.steps--
	change()
	return nil
}

// losePower drops what was not synced: all of it, or some of its sectors.
func (d *crashDisk) losePower(rng *rand.Rand) {
	kept := rng.Float64() * float64(rng.IntN(2))
	for _, name := range slices.Sorted(maps.Keys(d.files)) {
		f := d.files[name]
		f.synced = append(f.synced, make([]byte, len(f.cached)-len(f.synced))...)
		for at := 0; at < len(f.cached); at += sectorBytes {
			if rng.Float64() < kept {
				copy(f.synced[at:], f.cached[at:min(at+sectorBytes, len(f.cached))])
			}
		}
		f.cached = slices.Clone(f.synced)
	}
}

func (d *crashDisk) ListDir(string) ([]string, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Sorted(maps.Keys(d.files)), nil
}

func (d *crashDisk) Create(_, name string, size uint64) (types.WritableFile, error) {
	if _, err := d.OpenWriter("", name); err == nil {
		return nil, fs.ErrExist
	}
	f := &crashFile{disk: d, cached: make([]byte, size)}
	return f, errors.Join(d.step(func() { d.files[name] = f }), f.Sync())
}

func (d *crashDisk) Delete(_, name string) error {
	return errors.Join(d.step(func() { delete(d.files, name) }), d.step(func() {}))
}

func (d *crashDisk) OpenReader(dir, name string) (types.ReadableFile, error) {
	return d.OpenWriter(dir, name)
}

func (d *crashDisk) OpenWriter(_, name string) (types.WritableFile, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if f := d.files[name]; f != nil {
		return f, nil
	}
	return nil, fs.ErrNotExist
}

func (f *crashFile) ReadAt(b []byte, at int64) (int, error) {
	f.disk.mu.Lock()
	defer f.disk.mu.Unlock()
	n := copy(b, f.cached[min(int(at), len(f.cached)):])
	if n < len(b) {
		return n, io.EOF
	}
	return n, nil
}

func (f *crashFile) WriteAt(b []byte, at int64) (int, error) {
	return len(b), f.disk.step(func() {
		f.cached = append(f.cached, make([]byte, max(0, int(at)+len(b)-len(f.cached)))...)
		copy(f.cached[at:], b)
	})
}

func (f *crashFile) Sync() error {
	return f.disk.step(func() { f.synced = slices.Clone(f.cached) })
}

func (f *crashFile) Close() error { return nil }
