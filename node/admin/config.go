package admin

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/flotilla-kv/flotilla/cluster/control"
	"github.com/flotilla-kv/flotilla/fsm/glob"
	"github.com/flotilla-kv/flotilla/fsm/resp"
	"github.com/flotilla-kv/flotilla/fsm/spec"
	"github.com/flotilla-kv/flotilla/node/settings"
)

// maxQuotedBytes is how much of an unknown name an error repeats.
const maxQuotedBytes = 128

func init() {
	register(map[string]handler{
		"config|get":     (*Admin).configGet,
		"config|set":     (*Admin).configSet,
		"config|rewrite": (*Admin).configRewrite,
	})
}

func (a *Admin) configGet(out *resp.Writer, args [][]byte) error {
	var pairs []string
	for _, s := range settings.All() {
		for _, name := range s.Names() {
			if shown, found := matchName(name, args[2:]); found && s.Scope != settings.Founding && !s.Secret {
				pairs = append(pairs, shown, a.valueOf(s))
			}
		}
	}
	out.Map(len(pairs) / 2)
	writeTexts(out, pairs...)
	return nil
}

// valueOf returns a setting's value as the clients of this port see it.
func (a *Admin) valueOf(s *settings.Setting) string {
	switch {
	case s.Name == "port":
		return strconv.Itoa(a.port())
	case s.Name == "cluster-enabled" && a.mode == StandaloneMode:
		return "no"
	}
	return s.Get(a.cluster.Settings())
}

// matchName returns a name as the first pattern that matches it has it: Redis repeats one
// that is spelt out in the client's letter case.
func matchName(name string, patterns [][]byte) (shown string, found bool) {
	i := slices.IndexFunc(patterns, func(pattern []byte) bool { return glob.Match(bytes.ToLower(pattern), []byte(name)) })
	if i >= 0 && strings.EqualFold(string(patterns[i]), name) {
		name = string(patterns[i])
	}
	return name, i >= 0
}

func (a *Admin) configSet(out *resp.Writer, args [][]byte) error {
	changes, err := a.parseChanges(args[2:])
	if err == nil && len(changes) > 0 {
		err = a.cluster.Amend(a.ctx, control.Amendment{Settings: changes})
	}
	if err == nil {
		out.OK()
	}
	return err
}

// parseChanges checks all the names and then all the values, as Redis does. It leaves out
// the fixed settings that are given the values they have.
func (a *Admin) parseChanges(pairs [][]byte) (settings.Texts, error) {
	if len(pairs)%2 != 0 {
		return nil, resp.ErrSyntax
	}
	seen := map[string]bool{}
	for pair := range slices.Chunk(pairs, 2) {
		name := string(pair[0])
		switch s := settings.Find(name); {
		case s == nil && settings.KnownToRedis(strings.ToLower(name)):
			return nil, setFailed(name, "this setting would have no effect in Flotilla")
		case s == nil:
			return nil, resp.Error("ERR Unknown option or number of arguments for CONFIG SET - " + spec.Quote(pair[0], maxQuotedBytes))
		case seen[strings.ToLower(name)]:
			return nil, setFailed(name, "duplicate parameter")
		case !s.Scope.Changeable():
			if !a.isValueOf(s, string(pair[1])) {
				return nil, setFailed(name, settings.ErrFixed.Error())
			}
		}
		seen[strings.ToLower(name)] = true
	}
	changes := settings.Texts{}
	for pair := range slices.Chunk(pairs, 2) {
		if s := settings.Find(string(pair[0])); s.Scope.Changeable() {
			text, err := s.Canonical(string(pair[1]))
			if err != nil {
				return nil, setFailed(strings.ToLower(string(pair[0])), err.Error())
			}
			changes[s.Name] = text
		}
	}
	if err := changes.GuardFsync(a.cluster.Settings().UnsafeFsync); err != nil {
		return nil, setFailed("appendfsync", err.Error())
	}
	return changes, nil
}

func (a *Admin) isValueOf(s *settings.Setting, text string) bool {
	if canonical, err := s.Canonical(text); err == nil {
		text = canonical
	}
	return s.Scope != settings.Founding && !s.Secret && text == a.valueOf(s)
}

func setFailed(name, reason string) error {
	return resp.Error(fmt.Sprintf("ERR CONFIG SET failed (possibly related to argument '%s') - %s", name, reason))
}

// configRewrite has nothing left to do. Whoever calls it wants CONFIG SET to outlast a restart,
// and that is so already.
func (a *Admin) configRewrite(out *resp.Writer, _ [][]byte) error {
	out.OK()
	return nil
}
