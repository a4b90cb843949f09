package control

import (
	"slices"
	"strings"

	"github.com/flotilla-kv/flotilla/fsm/acl"
	"github.com/flotilla-kv/flotilla/fsm/resp"
	"github.com/flotilla-kv/flotilla/node/settings"
)

// editUsers changes the users, unless that would leave a node open to the network.
func (s *State) editUsers(edits ...acl.Edit) error {
	if len(edits) == 0 {
		return nil
	}
	users, err := s.Users.Load()
	if err == nil {
		users, err = users.With(edits...)
	}
	if err != nil {
		return err
	}
	exposed := slices.IndexFunc(s.Nodes, func(n Node) bool { return n.Exposed })
	if name, open := users.Open(); open && exposed >= 0 {
		return resp.Error("ERR user " + name + " must have a password, as the node at " + s.Nodes[exposed].Addr + " is open to the network")
	}
	stored, err := users.Store()
	if err == nil {
		s.Users = stored
	}
	return err
}

// userEdits returns what a change of a setting from one text to another does to the users.
func userEdits(name, was, text string) (edits []acl.Edit) {
	switch {
	case name == settings.RequirePass && text == "":
		return []acl.Edit{acl.NewEdit(acl.DefaultName, "nopass")}
	case name == settings.RequirePass:
		return []acl.Edit{acl.NewEdit(acl.DefaultName, "resetpass", "#"+strings.TrimPrefix(text, settings.HashPrefix))}
	case name != settings.User:
		return nil
	}
	// Only the lines that have changed count, so that the others undo no ACL SETUSER.
	before, after := settings.UserLines(was), settings.UserLines(text)
	for _, line := range before {
		if user, _, _ := strings.Cut(line, " "); user != acl.DefaultName && !slices.Contains(after, line) {
			edits = append(edits, acl.Edit{Name: []byte(user), Delete: true})
		}
	}
	for _, line := range after {
		if words := strings.Split(line, " "); !slices.Contains(before, line) {
			edits = append(edits, acl.NewEdit(words[0], append([]string{"reset"}, words[1:]...)...))
		}
	}
	return edits
}
