// Package catalog holds the cluster's scripts and libraries of functions. It is part of the
// control group's machine: every node applies the same edits to a copy of its own.
package catalog

import (
	"context"
	"encoding/json"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/flotilla-kv/flotilla/cluster/signal"
	"github.com/flotilla-kv/flotilla/fsm"
	"github.com/flotilla-kv/flotilla/fsm/lua"
)

// The limits. Those in bytes are on the sum of fsm.Weight.
const (
	maxLoadedBytes  = 32 << 20 // Of scripts from SCRIPT LOAD, which stay until a flush.
	MaxLibraryBytes = 32 << 20
	// Of the scripts from EVAL, only the last are kept.
	maxRecent      = 500
	maxRecentBytes = 16 << 20
	// One edit shares up to so many of a node's scripts from EVAL.
	maxShared      = 100
	maxSharedBytes = 1 << 20
)

// A Catalog is one node's copy. It is safe for concurrent use.
type Catalog struct {
	// Evaluated rings when Unshared may have something.
	Evaluated signal.Bell

	changed   signal.Broadcast
	mu        sync.RWMutex
	version   uint64 // Counts the edits that have changed something.
	flushes   uint64 // Of the scripts.
	loaded    shelf
	recent    shelf
	libraries libraries

	// unshared has the scripts that EVAL has brought to this node, until an edit adds them to recent.
	unshared shelf
	editors  editors
}

// New returns an empty catalog.
func New() *Catalog { return &Catalog{Evaluated: signal.NewBell()} }

// Version returns a number that each change raises, alike on every node.
func (c *Catalog) Version() uint64 {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.version
}

// Await returns once the catalog has reached a version, or ctx has ended.
func (c *Catalog) Await(ctx context.Context, version uint64) error {
	for changed := c.changed.Next(); c.Version() < version; changed = c.changed.Next() {
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// A shelf holds scripts in the order of their arrival.
type shelf struct {
	bySHA  map[string]*lua.Script
	order  []*lua.Script
	weight int
}

func (s *shelf) add(script *lua.Script) {
	if s.bySHA == nil {
		s.bySHA = map[string]*lua.Script{}
	}
	if s.bySHA[script.SHA] == nil {
		s.bySHA[script.SHA], s.order, s.weight = script, append(s.order, script), s.weight+fsm.Weight(script)
	}
}

func (s *shelf) remove(sha string) {
	if script := s.bySHA[sha]; script != nil {
		at := slices.Index(s.order, script)
		s.order, s.weight = slices.Delete(s.order, at, at+1), s.weight-fsm.Weight(script)
		delete(s.bySHA, sha)
	}
}

// addRecent adds a script, and drops the oldest that are past the limits.
func (s *shelf) addRecent(script *lua.Script) {
	for s.add(script); len(s.order) > maxRecent || s.weight > maxRecentBytes; {
		s.remove(s.order[0].SHA)
	}
}

// find returns a script, or nil. The caller holds c.mu.
func (c *Catalog) find(sha *fsm.SHA) *lua.Script {
	for _, s := range []*shelf{&c.loaded, &c.recent, &c.unshared} {
		if script := s.bySHA[string(sha[:])]; script != nil {
			return script
		}
	}
	return nil
}

// Script returns the script with a SHA in either case, or nil.
func (c *Catalog) Script(name []byte) *lua.Script {
	var sha fsm.SHA
	if len(name) != len(sha) {
		return nil
	}
	appendLower(sha[:0], name)
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.find(&sha)
}

func appendLower(dst, name []byte) []byte {
	for _, b := range name {
		if 'A' <= b && b <= 'Z' {
			b += 'a' - 'A'
		}
		dst = append(dst, b)
	}
	return dst
}

// Eval returns the script with a text, or nil if that does not compile. From then on Script
// finds it on this node, and Unshared offers it to the others.
func (c *Catalog) Eval(source []byte) *lua.Script {
	sha := fsm.SHAOf(source)
	c.mu.RLock()
	script := c.find(&sha)
	c.mu.RUnlock()
	if script != nil {
		return script
	}
	script, err := fsm.Compile(source, false)
	if err != nil {
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.find(&sha) == nil {
		c.unshared.addRecent(script)
		c.Evaluated.Ring()
	}
	return script
}

// Unshared returns an edit that shares some of the scripts that only this node has, or nil.
func (c *Catalog) Unshared() *Edit {
	c.mu.RLock()
	defer c.mu.RUnlock()
	if len(c.unshared.order) == 0 {
		return nil
	}
	count := 0
	for size := 0; count < min(len(c.unshared.order), maxShared) && size < maxSharedBytes; count++ {
		size += fsm.Weight(c.unshared.order[count])
	}
	return &Edit{Kind: ShareScripts, Flushes: c.flushes, Sources: SourcesOf(c.unshared.order[:count])}
}

// Function returns the library that has a function, whose name may be in any case, or nil.
func (c *Catalog) Function(name []byte) *lua.Script {
	var room [64]byte
	lower := appendLower(room[:0], name)
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.libraries.byFunction[string(lower)]
}

// Libraries returns the libraries in the order of their names.
func (c *Catalog) Libraries() []*lua.Script {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.libraries.sorted()
}

func (l *libraries) sorted() []*lua.Script {
	return slices.SortedFunc(maps.Values(l.byName), func(a, b *lua.Script) int { return strings.Compare(a.Library, b.Library) })
}

// Stats are the figures of a catalog.
type Stats struct {
	Scripts, ScriptBytes               int
	Libraries, Functions, LibraryBytes int
}

// Stats returns the figures of this node's copy.
func (c *Catalog) Stats() Stats {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return Stats{
		Scripts:     len(c.loaded.order) + len(c.recent.order) + len(c.unshared.order),
		ScriptBytes: c.loaded.weight + c.recent.weight + c.unshared.weight,
		Libraries:   len(c.libraries.byName), Functions: len(c.libraries.byFunction), LibraryBytes: c.libraries.weight,
	}
}

// SourcesOf returns the texts of scripts.
func SourcesOf(scripts []*lua.Script) (sources [][]byte) {
	for _, script := range scripts {
		sources = append(sources, script.Source)
	}
	return sources
}

// A snapshot is the edits that make a catalog from an empty one.
type snapshot struct {
	Version uint64 `json:"version"`
	Flushes uint64 `json:"flushes"`
	Edits   []Edit `json:"edits"`
}

// Snapshot returns a function that saves the catalog as it is now.
func (c *Catalog) Snapshot() func(io.Writer) error {
	c.mu.RLock()
	defer c.mu.RUnlock()
	saved := snapshot{Version: c.version, Flushes: c.flushes, Edits: []Edit{
		{Kind: LoadScripts, Sources: SourcesOf(c.loaded.order)},
		{Kind: ShareScripts, Sources: SourcesOf(c.recent.order), Flushes: c.flushes},
		{Kind: SetLibraries, Sources: SourcesOf(c.libraries.sorted())},
	}}
	return func(w io.Writer) error { return json.NewEncoder(w).Encode(saved) }
}

// Restore replaces the catalog by a saved one, unless that is older.
func (c *Catalog) Restore(encoded []byte) error {
	var saved snapshot
	if err := json.Unmarshal(encoded, &saved); err != nil {
		return err
	}
	next := Catalog{flushes: saved.Flushes}
	for i := range saved.Edits {
		if err := next.Apply(&saved.Edits[i]); err != nil {
			return err
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if saved.Version < c.version {
		return nil
	}
	for _, script := range slices.Clone(c.unshared.order) {
		if c.flushes != next.flushes || next.holds(script) {
			c.unshared.remove(script.SHA)
		}
	}
	c.flushes, c.loaded, c.recent, c.libraries, c.editors = next.flushes, next.loaded, next.recent, next.libraries, nil
	c.version = saved.Version
	c.changed.Raise()
	return nil
}

// holds reports whether a script is in the part of the catalog that every node has.
func (c *Catalog) holds(script *lua.Script) bool {
	return c.loaded.bySHA[script.SHA] != nil || c.recent.bySHA[script.SHA] != nil
}
