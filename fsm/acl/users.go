package acl

import (
	"maps"
	"slices"

	"github.com/flotilla-kv/flotilla/fsm/resp"
)

const (
	// DefaultName names the user that a connection starts as, and that AUTH means by default.
	DefaultName = "default"
	// maxUsersBytes bounds the rules of all users together. Each change of the cluster stores them.
	maxUsersBytes = 2 << 20
)

const (
	errUsersTooBig resp.Error = "ERR the rules of all users together are limited to 2 MiB"
	errAmbiguous   resp.Error = "ERR a pattern in a selector cannot end in a parenthesis"
	errKeepDefault resp.Error = "ERR The 'default' user cannot be removed"
)

// Users are all of a cluster's, by name. A set that has been shared never changes.
type Users map[string]*User

// Stored are users as they are kept: each one's String, in order. Rules need not be UTF-8.
type Stored [][]byte

var firstDefault, _ = Parse(DefaultName + " on nopass ~* &* +@all")

// Load returns the users. A default user that has never been changed may do anything. It fails
// for rules that only another release can have stored, as passing over them could allow too much.
func (stored Stored) Load() (Users, error) {
	users := Users{DefaultName: firstDefault}
	for _, line := range stored {
		u, err := Parse(string(line))
		if err != nil {
			return nil, err
		}
		users[u.Name] = u
	}
	return users, nil
}

// Store returns what Load reads.
func (users Users) Store() (stored Stored, err error) {
	size := 0
	for _, name := range users.Names() {
		if line := users[name].String(); line != firstDefault.String() {
			stored, size = append(stored, []byte(line)), size+len(line)
		}
	}
	if size > maxUsersBytes {
		return nil, errUsersTooBig
	}
	return stored, nil
}

// Names returns the users' names in order.
func (users Users) Names() []string { return slices.Sorted(maps.Keys(users)) }

// Open returns the name of a user that needs no password, and whether there is one.
func (users Users) Open() (name string, found bool) {
	for _, name := range users.Names() {
		if u := users[name]; u.Enabled && u.NoPassword {
			return name, true
		}
	}
	return "", false
}

// An Edit changes or makes a user, as ACL SETUSER does, or else deletes it.
type Edit struct {
	Name   []byte   `json:"name"`
	Rules  [][]byte `json:"rules,omitempty"`
	Delete bool     `json:"delete,omitempty"`
}

// NewEdit returns the edit that applies rules to a user. It holds no password.
func NewEdit(name string, rules ...string) Edit {
	edit := Edit{Name: []byte(name)}
	for _, rule := range HashPasswords(rules) {
		edit.Rules = append(edit.Rules, []byte(rule))
	}
	return edit
}

// Get returns the user with a name, or a new one.
func (users Users) Get(name string) *User {
	if u := users[name]; u != nil {
		return u
	}
	return NewUser(name)
}

// With returns the users as edits would leave them. The error is a reply.
func (users Users) With(edits ...Edit) (_ Users, err error) {
	changed := maps.Clone(users)
	for _, edit := range edits {
		name, rules := string(edit.Name), make([]string, len(edit.Rules))
		for i, rule := range edit.Rules {
			rules[i] = string(rule)
		}
		if edit.Delete && name == DefaultName {
			return nil, errKeepDefault
		} else if edit.Delete {
			delete(changed, name)
		} else if changed[name], err = changed.Get(name).With(rules); err != nil {
			return nil, err
		} else if len(changed[name].String()) > MaxUserBytes { // Not in Parse, which must take all that was ever allowed.
			return nil, errUserTooBig
		} else if again, err := Parse(changed[name].String()); err != nil || again.String() != changed[name].String() {
			return nil, errAmbiguous
		}
	}
	return changed, nil
}
