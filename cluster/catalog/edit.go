package catalog

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/flotilla-kv/flotilla/fsm"
	"github.com/flotilla-kv/flotilla/fsm/lua"
	"github.com/flotilla-kv/flotilla/fsm/resp"
)

const (
	errScriptsFull   resp.Error = "ERR the loaded scripts would be larger than the limit of 32 MiB; SCRIPT FLUSH removes them"
	errLibrariesFull resp.Error = "ERR the libraries would be larger than the limit of 32 MiB"
	errNoLibrary     resp.Error = "ERR Library not found"
)

// A Kind says what an Edit does. The names are stored.
type Kind string

// The kinds of edits.
const (
	LoadScripts   Kind = "load-scripts"
	ShareScripts  Kind = "share-scripts" // Adds scripts that came by EVAL.
	FlushScripts  Kind = "flush-scripts"
	LoadLibrary   Kind = "load-library"
	AddLibraries  Kind = "add-libraries"
	SetLibraries  Kind = "set-libraries" // Replaces them all.
	DeleteLibrary Kind = "delete-library"
)

// An Edit is a change to the catalog. It takes effect whole or not at all.
type Edit struct {
	Kind    Kind     `json:"kind"`
	Sources [][]byte `json:"sources,omitempty"`
	Library string   `json:"library,omitempty"` // The one to delete.
	Replace bool     `json:"replace,omitempty"` // Libraries may take the place of those with their names.
	// Flushes is how many flushes the node had seen when it shared scripts. After a later one
	// they are ignored, so that an EVAL never undoes the flush that follows it.
	Flushes uint64 `json:"flushes,omitempty"`
	// Base is the version of the catalog that the edit was checked against.
	Base uint64 `json:"base,omitempty"`
	// Node is the one that the client asked.
	Node string `json:"node,omitempty"`

	scripts []*lua.Script
}

// Compile returns the edit's scripts, or the reply for the first that is not valid.
func (e *Edit) Compile() ([]*lua.Script, error) {
	library, weight := e.Kind != LoadScripts && e.Kind != ShareScripts, 0
	for _, source := range e.Sources[len(e.scripts):] {
		script, err := fsm.Compile(source, library)
		if err != nil {
			return nil, err
		}
		if weight += fsm.Weight(script); library && weight > MaxLibraryBytes {
			return nil, errLibrariesFull
		}
		e.scripts = append(e.scripts, script)
	}
	return e.scripts, nil
}

// Check reports whether Apply would change anything, or else the error that it would return.
func (c *Catalog) Check(e *Edit) (changes bool, err error) {
	if _, err := e.Compile(); err != nil {
		return false, err
	}
	c.mu.RLock()
	defer c.mu.RUnlock()
	commit, err := c.prepare(e)
	return commit != nil, err
}

// Apply makes an edit. An error is the reply to the client, and means that nothing changed.
func (c *Catalog) Apply(e *Edit) error {
	if _, err := e.Compile(); err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	commit, err := c.prepare(e)
	if commit != nil {
		commit()
		c.version++
		c.changed.Raise()
	}
	return err
}

// prepare returns the function that makes an edit, or nil if there is nothing to do.
func (c *Catalog) prepare(e *Edit) (commit func(), err error) {
	switch e.Kind {
	case LoadScripts:
		return c.prepareLoad(e.scripts)
	case ShareScripts:
		fresh := slices.DeleteFunc(slices.Clone(e.scripts), c.holds)
		if e.Flushes != c.flushes || len(fresh) == 0 {
			return nil, nil
		}
		return func() {
			for _, script := range fresh {
				c.recent.addRecent(script)
				c.unshared.remove(script.SHA)
			}
		}, nil
	case FlushScripts: // Even an empty catalog has work to do, as any node may have unshared scripts.
		return func() { c.flushes, c.loaded, c.recent, c.unshared = c.flushes+1, shelf{}, shelf{}, shelf{} }, nil
	case LoadLibrary, AddLibraries, SetLibraries, DeleteLibrary:
		return c.prepareLibraries(e)
	}
	return nil, fmt.Errorf("ERR unknown edit of the catalog %q", e.Kind)
}

func (c *Catalog) prepareLoad(scripts []*lua.Script) (commit func(), err error) {
	weight := c.loaded.weight
	for _, script := range scripts {
		if c.loaded.bySHA[script.SHA] == nil {
			weight += fsm.Weight(script)
		}
	}
	if weight == c.loaded.weight {
		return nil, nil
	} else if weight > maxLoadedBytes {
		return nil, errScriptsFull
	}
	return func() {
		for _, script := range scripts {
			c.loaded.add(script)
			c.recent.remove(script.SHA)
			c.unshared.remove(script.SHA)
		}
	}, nil
}

func (c *Catalog) prepareLibraries(e *Edit) (commit func(), err error) {
	names, repeats := e.names(), true
	for i, name := range names {
		present := c.libraries.byName[name]
		same := present == nil && e.Kind == DeleteLibrary || present != nil && e.Kind != DeleteLibrary && present.SHA == e.scripts[i].SHA
		repeats = repeats && same && (e.Replace || c.editors.other(name, e.Node))
	}
	if repeats && e.Kind != SetLibraries {
		return nil, nil
	}
	next, err := c.libraries.edited(e)
	if err != nil || maps.EqualFunc(next.byName, c.libraries.byName, func(a, b *lua.Script) bool { return a.SHA == b.SHA }) {
		return nil, err
	}
	return func() {
		c.libraries = next
		c.editors.note(names, e.Node)
	}, nil
}

// names returns the libraries that the edit names.
func (e *Edit) names() (names []string) {
	if e.Kind == DeleteLibrary {
		return []string{e.Library}
	}
	for _, library := range e.scripts {
		names = append(names, library.Library)
	}
	return names
}

// editors has the node through which each library was last loaded or deleted. Cluster clients
// send such a command to every node, and in Redis each has a catalog of its own. So a repeat on
// another node is no error. Either way it changes nothing, so copies need not agree on editors.
type editors map[string]string

const maxEditors = 1 << 16

func (ed editors) other(library, node string) bool { return ed[library] != "" && ed[library] != node }

func (ed *editors) note(libraries []string, node string) {
	if *ed == nil || len(*ed) > maxEditors {
		*ed = editors{}
	}
	for _, library := range libraries {
		(*ed)[library] = node
	}
}

// libraries never change. An edit makes new ones.
type libraries struct {
	byName     map[string]*lua.Script
	byFunction map[string]*lua.Script // By lower-case name.
	weight     int
}

func (l *libraries) edited(e *Edit) (next libraries, err error) {
	next = libraries{byName: map[string]*lua.Script{}, byFunction: map[string]*lua.Script{}}
	if e.Kind == DeleteLibrary && l.byName[e.Library] == nil {
		return next, errNoLibrary
	}
	if e.Kind != SetLibraries {
		maps.Copy(next.byName, l.byName)
		maps.Copy(next.byFunction, l.byFunction)
		next.weight = l.weight
	}
	for _, name := range e.names() {
		switch {
		case next.byName[name] == nil:
		case e.Replace || e.Kind == DeleteLibrary:
			next.remove(next.byName[name])
		case e.Kind == AddLibraries:
			return next, resp.Error("ERR Library " + name + " already exists")
		}
	}
	for _, library := range e.scripts {
		if err := next.add(library); err != nil {
			return next, err
		}
	}
	return next, nil
}

func (l *libraries) remove(library *lua.Script) {
	delete(l.byName, library.Library)
	for _, f := range library.Functions {
		delete(l.byFunction, strings.ToLower(f.Name))
	}
	l.weight -= fsm.Weight(library)
}

func (l *libraries) add(library *lua.Script) error {
	if l.byName[library.Library] != nil {
		return resp.Error("ERR Library '" + library.Library + "' already exists")
	}
	for _, f := range library.Functions {
		if l.byFunction[strings.ToLower(f.Name)] != nil {
			return resp.Error("ERR Function " + f.Name + " already exists")
		}
		l.byFunction[strings.ToLower(f.Name)] = library
	}
	if l.byName[library.Library], l.weight = library, l.weight+fsm.Weight(library); l.weight > MaxLibraryBytes {
		return errLibrariesFull
	}
	return nil
}
