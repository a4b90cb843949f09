// Package settings holds the one table of settings, which serves the file, the flags, CONFIG and
// the manual. A new setting is a row and a field in table.go.
package settings

import (
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"
)

// A Scope says whose a setting is, and so how it can change.
type Scope int

const (
	// Node is for what a node is given by its file or flags, and keeps while it runs.
	Node Scope = iota
	// Founding is for what shapes a new cluster, and means nothing afterwards.
	Founding
	// EachNode is for what a file or flag sets on one node, and CONFIG SET on all.
	EachNode
	// Cluster is for what has one value on all nodes, however it was set.
	Cluster
	// Constant is for what Redis can set, and is always the default here. It needs no field.
	Constant
)

// Changeable reports whether such a setting can change while a node runs.
func (s Scope) Changeable() bool { return s == EachNode || s == Cluster }

// A Setting is a row of the table.
type Setting struct {
	Name    string
	Aliases []string // Older names.
	Scope   Scope
	Default string
	Help    string
	// Secret keeps the value from CONFIG GET, and lets an environment variable give it.
	Secret bool
	kind
}

// ErrFixed is the refusal to change a setting that is not changeable, in Redis's words.
var ErrFixed = errors.New("can't set immutable config")

var byName = func() map[string]*Setting {
	index := map[string]*Setting{}
	for _, s := range table {
		for _, name := range s.Names() {
			index[name] = s
		}
		if s.Scope == Constant {
			s.kind = constant(s.Default)
		}
	}
	return index
}()

// All returns the table, which must not be changed.
func All() []*Setting { return table }

// Find returns the setting that has a name, in any letter case, or nil.
func Find(name string) *Setting { return byName[strings.ToLower(name)] }

// Names returns the setting's name, and then its older ones.
func (s *Setting) Names() []string { return append([]string{s.Name}, s.Aliases...) }

// Get returns the setting's value in its canonical form.
func (s *Setting) Get(v *Values) string { return s.get(v) }

// Canonical checks a value, and returns the one form that all its spellings share.
func (s *Setting) Canonical(text string) (string, error) {
	var scratch Values
	if err := s.set(&scratch, text); err != nil {
		return "", err
	}
	return s.get(&scratch), nil
}

// Texts are the values of some settings, in canonical form and by name.
type Texts map[string]string

// Add takes a value from a line of a file or from a flag. It replaces an earlier one, unless
// the setting is a list.
func (t Texts) Add(s *Setting, text string) error {
	if earlier := t[s.Name]; s.isList && earlier != "" && text != "" {
		separator := " "
		if s.hasLines {
			separator = "\n"
		}
		text = earlier + separator + text
	}
	text, err := s.Canonical(text)
	if err == nil {
		t[s.Name] = text
	}
	return err
}

// Changeable returns those of the values that can change while a node runs.
func (t Texts) Changeable() Texts {
	kept := Texts{}
	for name, text := range t {
		if byName[name].Scope.Changeable() {
			kept[name] = text
		}
	}
	return kept
}

// Defaults returns the values of a node that has been given none.
func Defaults() *Values {
	v := &Values{}
	for _, s := range table {
		if err := s.set(v, s.Default); err != nil {
			panic(fmt.Sprintf("the default of %s: %v", s.Name, err))
		}
	}
	return v
}

// With returns a copy of v that has other values for some settings. It passes over names and
// values that it does not know, which only a node of another release can have stored.
func (v *Values) With(texts Texts) *Values {
	changed := *v
	for name, text := range texts {
		if s := byName[name]; s != nil {
			_ = s.set(&changed, text)
		}
	}
	if changed.MaxMemory == 0 {
		changed.MaxMemory = v.MaxMemory
	}
	if !changed.UnsafeFsync {
		changed.Fsync = FsyncAlways
	}
	return &changed
}

// Current holds the values that are in force on a node.
type Current struct{ atomic.Pointer[Values] }

// Level makes Current a slog.Leveler.
func (c *Current) Level() slog.Level { return c.Load().LogLevel }
