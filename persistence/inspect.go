package persistence

import (
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/hashicorp/raft"
	"github.com/hashicorp/raft-wal/types"
)

// An Inspection is a stopped node's folder, read as far as it is sound. It changes nothing.
type Inspection struct {
	*Folder
	// Problems are all that was found to be wrong.
	Problems []error
	// Copies has what is left of each replica, by number.
	Copies map[uint64]*Copy

	store *Store
}

// A Copy is what can be trusted of one replica: a snapshot, if Snapshot has an index, and the
// entries that follow on from it. The last of them need not have been committed.
type Copy struct {
	Snapshot            raft.SnapshotMeta
	LastTerm, LastIndex uint64

	replica *Replica
}

// Inspect locks and reads a folder. If placed is given the folder with a sound node.json, it
// returns the numbers of the replicas that the node runs.
func Inspect(path string, placed func(*Folder) ([]uint64, error)) (*Inspection, error) {
	f := newFolder(path)
	f.offline = true
	if !slices.ContainsFunc(nodeFiles, func(name string) bool { return exists(filepath.Join(path, name)) }) {
		return nil, fmt.Errorf("%s is not a node's data folder", path)
	}
	if f.replacing() {
		return nil, fmt.Errorf("the files of %s were being replaced: start the node once to finish that", path)
	}
	if exists(f.lock.Path()) {
		if err := f.takeLock(); err != nil {
			return nil, fmt.Errorf("data folder %s: %w", path, err)
		}
	}
	in := &Inspection{Folder: f, Copies: map[uint64]*Copy{}}
	in.store = newStore(f, Options{Failed: func(error) {}, files: readOnlyDisk{}}, nil)
	numbers := f.replicaNumbers()
	id, err := f.readIdentity()
	if err == nil {
		f.identity = id
		numbers, err = placed(f)
	}
	if errors.Is(err, ErrDamaged) {
		in.Problems = append(in.Problems, err)
	} else if err != nil {
		return nil, errors.Join(fmt.Errorf("data folder %s: %w", path, err), f.Close())
	}
	in.Problems = append(in.Problems, in.store.read(numbers)...)
	for number, r := range in.store.replicas {
		c := &Copy{Snapshot: *r.Snapshots.Latest(), replica: r}
		c.LastTerm, c.LastIndex = c.Snapshot.Term, c.Snapshot.Index
		for entry, err := range c.Entries() {
			if err != nil {
				in.Problems = append(in.Problems, err)
				break
			}
			c.LastTerm, c.LastIndex = entry.Term, entry.Index
		}
		in.Copies[number] = c
	}
	return in, nil
}

// Close releases the folder.
func (in *Inspection) Close() error { return errors.Join(in.store.journal.close(), in.Folder.Close()) }

// OpenSnapshot returns the state that the copy's entries start from.
func (c *Copy) OpenSnapshot() (io.ReadCloser, error) {
	return openSnapshotFile(c.replica.Snapshots.path)
}

// Entries yields the entries that follow on from the snapshot.
func (c *Copy) Entries() iter.Seq2[*raft.Log, error] {
	return func(yield func(*raft.Log, error) bool) {
		var covered raft.Log
		if c.replica.Log.GetLog(c.Snapshot.Index, &covered) == nil && covered.Term != c.Snapshot.Term {
			return // The log is of a history that the snapshot has replaced.
		}
		for index, term := c.Snapshot.Index+1, c.Snapshot.Term; ; index++ {
			entry := &raft.Log{}
			err := c.replica.Log.GetLog(index, entry)
			if errors.Is(err, raft.ErrLogNotFound) || (err == nil && entry.Term < term) || !yield(entry, err) || err != nil {
				return
			}
			term = entry.Term
		}
	}
}

func (f *Folder) replicaNumbers() (numbers []uint64) {
	names, _ := disk{}.ListDir(filepath.Join(f.path, replicasName)) // A new node has none.
	for _, name := range names {
		if number, err := strconv.ParseUint(name, 10, 64); err == nil {
			numbers = append(numbers, number)
		}
	}
	return numbers
}

type readOnlyDisk struct{ disk }

func (readOnlyDisk) OpenWriter(dir, name string) (types.WritableFile, error) {
	f, err := os.Open(filepath.Join(dir, name))
	return unsyncedFile{f}, err
}

type unsyncedFile struct{ *os.File }

func (unsyncedFile) Sync() error { return nil }
