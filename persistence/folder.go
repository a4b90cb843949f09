// Package persistence keeps a node's data folder:
//
//	LOCK          held while a node runs
//	node.json     the format, the node's id, and the last state of its cluster that it saw
//	reserve       room for node.json and votes.db on a disk that is full
//	votes.db      each replica's term and vote, and marks of what the other files must hold
//	log/          one journal that holds the Raft logs of all the node's replicas
//	replicas/N/   the latest snapshot of replica number N
//	damaged-TIME/ files that were found to be damaged, and are no longer used
package persistence

import (
	"crypto/rand"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	"github.com/gofrs/flock"
)

// Format is the version of the folder's layout, and of the journal's records.
const Format = 1

const (
	reserveName  = "reserve"
	lockName     = "LOCK"
	identityName = "node.json"
	votesName    = "votes.db"
	journalName  = "log"
	replicasName = "replicas"
)

// ErrDamaged means that a node's data is missing or is not what it should be. A node that fails
// with an error that wraps it sets all its data aside, and rebuilds from its peers.
var ErrDamaged = errors.New("the data is damaged")

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// A Folder is a data folder that this process has locked.
type Folder struct {
	path string
	lock *flock.Flock
	// Waiting, if set, is told when a write starts to wait for room on the disk.
	Waiting func(error)
	// offline means that no node runs on the folder, so a full disk is an error and not a wait.
	offline bool

	mu       sync.Mutex
	identity identity
}

type identity struct {
	Format   int             `json:"format"`
	Checksum uint32          `json:"checksum"`
	Node     string          `json:"node"`
	Cluster  json.RawMessage `json:"cluster,omitempty"`
	Rejoin   *Rejoin         `json:"rejoin,omitempty"`
}

func (id *identity) checksum() uint32 {
	return crc32.Checksum(fmt.Appendf(nil, "%s%s%v", id.Node, id.Cluster, id.Rejoin), castagnoli)
}

// OpenFolder locks the folder at path. An empty or missing one is given a new node id.
// A folder that cannot be used is left as it is.
func OpenFolder(path string) (*Folder, error) { return openFolder(path, false) }

// OpenDamaged is OpenFolder for a folder that is to be set aside. If node.json is what is
// damaged, the folder has no node id and no cluster.
func OpenDamaged(path string) (*Folder, error) { return openFolder(path, true) }

func newFolder(path string) *Folder {
	return &Folder{path: path, lock: flock.New(filepath.Join(path, lockName))}
}

func openFolder(path string, damaged bool) (*Folder, error) {
	f := newFolder(path)
	if err := f.open(damaged); err != nil {
		_ = f.Close()
		return nil, fmt.Errorf("data folder %s: %w", path, err)
	}
	return f, nil
}

func (f *Folder) open(damaged bool) error {
	// Look before locking, as taking the lock can itself add a file.
	if _, err := f.readIdentity(); err != nil && !damaged && !f.replacing() {
		return err
	}
	for _, step := range []func() error{func() error { return makeDir(f.path) }, f.takeLock, f.finishReplacing} {
		if err := step(); err != nil {
			return err
		}
	}
	switch id, err := f.readIdentity(); {
	case damaged && errors.Is(err, ErrDamaged):
		return nil
	case err != nil || id.Node != "":
		f.identity = id
		return err
	}
	return f.writeIdentity(identity{Node: NewID()})
}

func (f *Folder) takeLock() error {
	locked, err := f.lock.TryLock()
	if err == nil && !locked {
		err = errors.New("it is locked by another running node")
	}
	return err
}

// readIdentity returns the zero identity for a folder that holds no node.
func (f *Folder) readIdentity() (id identity, err error) {
	text, err := os.ReadFile(filepath.Join(f.path, identityName))
	if errors.Is(err, fs.ErrNotExist) {
		for _, name := range nodeFiles {
			if exists(filepath.Join(f.path, name)) {
				return id, fmt.Errorf("%w: it holds %s but no %s", ErrDamaged, name, identityName)
			}
		}
		return id, f.checkNotRedis()
	} else if err != nil {
		return id, err
	}
	err = json.Unmarshal(text, &id)
	switch {
	case id.Format > Format:
		return id, fmt.Errorf("it has the newer format %d, and this release reads format %d: upgrade Flotilla", id.Format, Format)
	case err != nil || id.Format != Format || id.Node == "" || id.Checksum != id.checksum():
		return id, fmt.Errorf("%w: %s fails its checksum", ErrDamaged, identityName)
	}
	return id, nil
}

// checkNotRedis keeps a node from starting empty on data that its operator expects it to load.
func (f *Folder) checkNotRedis() error {
	for _, name := range []string{"appendonlydir", "appendonly.aof", "dump.rdb", "nodes.conf"} {
		if exists(filepath.Join(f.path, name)) {
			return fmt.Errorf("it holds Redis's %s, which a node does not load: start with another --dir, "+
				"and then bring the data in with `flotilla import`", name)
		}
	}
	return nil
}

func (f *Folder) writeIdentity(id identity) error {
	id.Format, id.Checksum = Format, id.checksum()
	text, err := json.Marshal(id)
	if err == nil {
		err = f.replaceFile(identityName, text)
	}
	if err == nil {
		f.identity = id
	}
	return err
}

// NewID returns a random id of 40 hex digits, the form that Redis clients expect of a node.
func NewID() string {
	var id [20]byte
	_, _ = rand.Read(id[:]) // It never fails.
	return hex.EncodeToString(id[:])
}

// Path returns where the folder is.
func (f *Folder) Path() string { return f.path }

// Node returns the node's id.
func (f *Folder) Node() string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.identity.Node
}

// Cluster returns what SaveCluster last stored, or nil.
func (f *Folder) Cluster() []byte {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.identity.Cluster
}

// Rejoin returns what SetAside left for a node that has not joined its cluster yet, or nil.
func (f *Folder) Rejoin() *Rejoin {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.identity.Rejoin
}

// SaveCluster durably replaces the stored state of the cluster, as json.Marshal wrote it.
func (f *Folder) SaveCluster(state []byte) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.writeIdentity(identity{Node: f.identity.Node, Cluster: state})
}

// Close releases the lock.
func (f *Folder) Close() error { return f.lock.Close() }
