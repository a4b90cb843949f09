package control

import (
	"maps"
	"slices"

	"github.com/flotilla-kv/flotilla/cluster/peer"
	"github.com/flotilla-kv/flotilla/fsm/acl"
	"github.com/flotilla-kv/flotilla/node/settings"
)

// An Amendment is an edit of the state that needs no planning.
type Amendment struct {
	// Settings are given to every node, as by CONFIG SET.
	Settings settings.Texts `json:"settings,omitempty"`
	Users    []acl.Edit     `json:"users,omitempty"`
}

// Amend returns the state that follows from an amendment, or nil if that is no different, or
// why it is refused. What the nodes were started with counts as having come before it.
func Amend(state *State, observed *Observed, a Amendment) (*State, error) {
	next := state.Next()
	next.followNodes(observed)
	for name, text := range a.Settings {
		if err := next.set(name, text); err != nil {
			return nil, err
		}
		for i := range next.Nodes {
			next.Nodes[i].setOwn(name, false)
		}
	}
	if err := next.editUsers(a.Users...); err != nil {
		return nil, err
	}
	return ifChanged(state, next), nil
}

// set changes nothing if it fails. A value from a node's file is then passed over.
func (s *State) set(name, text string) error {
	if err := s.editUsers(userEdits(name, s.Settings[name], text)...); err != nil {
		return err
	}
	changed := settings.Texts{}
	maps.Copy(changed, s.Settings)
	changed[name] = text
	s.Settings = changed
	return nil
}

func (n *Node) setOwn(name string, own bool) {
	switch i := slices.Index(n.Own, name); {
	case own && i < 0:
		n.Own = slices.Concat(n.Own, []string{name})
	case !own && i >= 0:
		n.Own = slices.Concat(n.Own[:i], n.Own[i+1:])
	}
}

// welcome takes from a new node the cluster's settings that nothing has set yet. Its file may
// be an old one, so it changes no others.
func (s *State) welcome(node Node) {
	for _, setting := range settings.All() {
		text, given := node.Given[setting.Name]
		if _, set := s.Settings[setting.Name]; given && !set && setting.Scope == settings.Cluster {
			_ = s.set(setting.Name, text)
		}
	}
}

// followEdits applies the difference between what a member's file and flags give, and what they
// gave before. The record changes in the same entry, so an edit counts exactly once.
func (s *State) followEdits(node *Node, given settings.Texts) {
	if maps.Equal(node.Given, given) {
		return
	}
	for _, setting := range settings.All() {
		name := setting.Name
		was, had := node.Given[name]
		text, has := given[name]
		switch {
		case had == has && was == text:
		case setting.Scope == settings.EachNode:
			node.setOwn(name, has)
		case has:
			_ = s.set(name, text)
		case name == settings.RequirePass: // One start without the variable must not open the whole cluster.
		case s.Settings[name] == was:
			// The default is recorded, or a new node with an old file would bring the line back.
			_ = s.set(name, setting.Get(settings.Defaults()))
		}
	}
	node.Given = given
}

// SettingsFor returns the settings that replace those which a node was given, and its users. Its
// edits count at once, as they will when the control group has heard of them.
func (s *State) SettingsFor(id peer.NodeID, given settings.Texts) (settings.Texts, acl.Stored) {
	var node Node
	if member := s.Node(id); member != nil {
		node = *member
	} else {
		node.Given = given
	}
	edited := State{Settings: s.Settings, Users: s.Users}
	edited.followEdits(&node, given)
	texts := maps.Clone(edited.Settings)
	for _, name := range node.Own {
		delete(texts, name)
	}
	return texts, edited.Users
}
