package persistence

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

const (
	// replacementName is a folder of files that are to take the place of the node's own. Once it
	// exists, whoever opens the data folder finishes the job.
	replacementName = "replacement"
	damagedPrefix   = "damaged-"
	originalPrefix  = "before-recovery-"

	// KeptDamaged is how many folders of damaged files stay once the cluster is healthy again.
	KeptDamaged = 2
	// maxDamaged stops a disk that damages all that it is given from filling itself.
	maxDamaged = 8
)

var nodeFiles = []string{identityName, votesName, journalName, replicasName}

// A Rejoin says which cluster a node without data belongs to. It must never found another.
type Rejoin struct {
	Cluster string   `json:"cluster"`
	Addrs   []string `json:"addrs"`
}

// SetAside moves the node's files to a folder within, which it returns, and leaves those of a new
// node that is to rejoin a cluster. The Folder must be opened again to use them.
func (f *Folder) SetAside(rejoin Rejoin) (string, error) {
	if n := len(f.Damaged()); n >= maxDamaged {
		return "", fmt.Errorf("%s holds %d folders of damaged files already: replace the disk, or delete them", f.path, n)
	}
	return f.replace(damagedPrefix, func(next *Folder) error {
		return next.writeIdentity(identity{Node: next.Node(), Rejoin: &rejoin})
	})
}

// Refound is SetAside for a new node whose files fill writes.
func (f *Folder) Refound(fill func(next *Folder) error) (string, error) {
	return f.replace(originalPrefix, fill)
}

// replace leaves either the old files or the new in use, whenever power is lost.
func (f *Folder) replace(prefix string, fill func(next *Folder) error) (aside string, err error) {
	path := filepath.Join(f.path, replacementName)
	draft := path + tmpSuffix
	aside = prefix + time.Now().UTC().Format("20060102T150405.000Z")
	if err := os.RemoveAll(draft); err != nil {
		return "", err
	}
	if err := f.whenRoom(func() error { return makeDir(filepath.Join(draft, aside)) }); err != nil {
		return "", err
	}
	next := &Folder{path: draft, Waiting: f.Waiting, offline: f.offline, identity: identity{Node: NewID()}}
	ledger, _ := next.readLedger() // There is none to be damaged.
	err = errors.Join(ledger.save(), makeDir(filepath.Join(draft, journalName)), makeDir(filepath.Join(draft, replicasName)))
	if err == nil {
		err = fill(next)
	}
	if err != nil {
		return "", errors.Join(err, os.RemoveAll(draft))
	}
	if err := move(draft, path); err != nil {
		return "", err
	}
	return filepath.Join(f.path, aside), f.finishReplacing()
}

func (f *Folder) replacing() bool { return exists(filepath.Join(f.path, replacementName)) }

func (f *Folder) finishReplacing() error {
	next := filepath.Join(f.path, replacementName)
	names, err := disk{}.ListDir(next)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	isAside := func(name string) bool {
		return strings.HasPrefix(name, damagedPrefix) || strings.HasPrefix(name, originalPrefix)
	}
	if i := slices.IndexFunc(names, isAside); i >= 0 {
		aside := filepath.Join(next, names[i])
		for _, name := range nodeFiles {
			current := filepath.Join(f.path, name)
			if !slices.Contains(names, name) {
				continue
			}
			if err := move(current, filepath.Join(aside, name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
			if err := move(filepath.Join(next, name), current); err != nil {
				return err
			}
		}
		if err := move(aside, filepath.Join(f.path, names[i])); err != nil {
			return err
		}
	}
	return errors.Join(os.Remove(next), syncDir(f.path))
}

// Damaged returns the folders that SetAside has left, oldest first.
func (f *Folder) Damaged() (paths []string) {
	names, _ := disk{}.ListDir(f.path) // What cannot be listed cannot be deleted either.
	for _, name := range names {
		if strings.HasPrefix(name, damagedPrefix) {
			paths = append(paths, filepath.Join(f.path, name))
		}
	}
	return paths
}

func move(from, to string) error {
	if err := os.Rename(from, to); err != nil {
		return err
	}
	return errors.Join(syncDir(filepath.Dir(to)), syncDir(filepath.Dir(from)))
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
