// Package acl holds users and their rules, in Redis's language, and decides what they allow.
package acl

import (
	"crypto/sha256"
	"crypto/subtle"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/flotilla-kv/flotilla/fsm/resp"
)

// MaxUserBytes bounds a user's name and rules. A script's entry may carry them.
const MaxUserBytes = 64 << 10

const (
	errUserTooBig resp.Error = "ERR a user's rules are limited to 64 KiB"
	errUserName   resp.Error = "ERR Usernames can't contain spaces or null characters"
)

//nolint:staticcheck // Replies, in Redis's words.
var (
	errNoPassword = errors.New("The password you are trying to remove from the user does not exist")
	errHash       = errors.New("The password hash must be exactly 64 characters and contain only lowercase hexadecimal characters")
)

// A User is a name, its passwords and its permissions. One that has been shared never changes.
type User struct {
	Name           string
	Enabled        bool
	NoPassword     bool     // Any password will do.
	Hashes         []string // Of the passwords.
	Selectors      []Selector
	skipSanitizing bool // Only shown: payloads are always checked.

	permissions string
	unlimited   bool
}

// NewUser returns a user that is off, and may do nothing.
func NewUser(name string) *User {
	u := &User{Name: name, Selectors: []Selector{newSelector()}}
	u.permissions = u.describePermissions()
	return u
}

// Hash returns a password as it is stored.
func Hash(password string) string {
	sum := sha256.Sum256([]byte(password))
	return hex.EncodeToString(sum[:])
}

// IsHash reports whether text is something that Hash could return.
func IsHash(text string) bool {
	return len(text) == 2*sha256.Size && strings.Trim(text, "0123456789abcdef") == ""
}

// Accepts reports whether a password logs the user in, in a time that does not depend on it.
func (u *User) Accepts(password string) bool {
	hash, matches := []byte(Hash(password)), 0
	for _, known := range u.Hashes {
		matches |= subtle.ConstantTimeCompare(hash, []byte(known))
	}
	return u.Enabled && (u.NoPassword || matches == 1)
}

// HashPasswords returns rules that do the same, and hold no password.
func HashPasswords(rules []string) []string {
	hashed := slices.Clone(rules)
	for i, rule := range rules {
		if password, adds := strings.CutPrefix(rule, ">"); adds {
			hashed[i] = "#" + Hash(password)
		} else if password, removes := strings.CutPrefix(rule, "<"); removes {
			hashed[i] = "!" + Hash(password)
		}
	}
	return hashed
}

// With returns the user as rules would change it. The error is the reply to ACL SETUSER.
func (u *User) With(rules []string) (*User, error) {
	if hasSpace(u.Name) {
		return nil, errUserName
	}
	if size := len(strings.Join(rules, " ")); size > 2*MaxUserBytes {
		return nil, errUserTooBig
	}
	rules, err := joinSelectors(rules)
	if err != nil {
		return nil, err
	}
	changed := *u
	changed.Hashes, changed.Selectors = slices.Clone(u.Hashes), slices.Clone(u.Selectors)
	changed.Selectors[0] = u.Selectors[0].clone()
	for _, rule := range rules {
		if err := changed.apply(rule); err != nil {
			return nil, resp.Error(fmt.Sprintf("ERR Error in ACL SETUSER modifier '%s': %v", rule, err))
		}
	}
	root := &changed.Selectors[0]
	changed.unlimited = root.allKeys && root.allChannels && !slices.Contains(root.allowed, false)
	changed.permissions = changed.describePermissions()
	return &changed, nil
}

// joinSelectors makes one rule of the words from "(" to ")".
func joinSelectors(words []string) (rules []string, err error) {
	for i := 0; i < len(words); i++ {
		length := 1
		if strings.HasPrefix(words[i], "(") {
			length += slices.IndexFunc(words[i:], func(word string) bool { return strings.HasSuffix(word, ")") })
		}
		if length == 0 {
			return nil, resp.Error("ERR Unmatched parenthesis in acl selector starting at '" + words[i] + "'.")
		}
		rules, i = append(rules, strings.Join(words[i:i+length], " ")), i+length-1
	}
	return rules, nil
}

func (u *User) apply(rule string) error {
	switch word := lower(rule); {
	case word == "":
	case word == "on" || word == "off":
		u.Enabled = word == "on"
	case word == "sanitize-payload" || word == "skip-sanitize-payload":
		u.skipSanitizing = word != "sanitize-payload"
	case word == "nopass" || word == "resetpass":
		u.NoPassword, u.Hashes = word == "nopass", nil
	case word == "clearselectors":
		u.Selectors = u.Selectors[:1:1]
	case word == "reset":
		*u = *NewUser(u.Name)
	case strings.ContainsAny(rule[:1], "><#!"):
		return u.changePassword(HashPasswords([]string{rule})[0])
	case rule[0] == '(':
		s := newSelector()
		for part := range strings.SplitSeq(rule[1:len(rule)-1], " ") {
			if part == "" {
				continue
			} else if err := s.apply(part); err != nil {
				return err
			}
		}
		u.Selectors = append(u.Selectors, s)
	default:
		return u.Selectors[0].apply(rule)
	}
	return nil
}

func (u *User) changePassword(rule string) error {
	switch i := slices.Index(u.Hashes, rule[1:]); {
	case !IsHash(rule[1:]):
		return errHash
	case rule[0] == '#':
		if u.NoPassword = false; i < 0 {
			u.Hashes = append(u.Hashes, rule[1:])
		}
	case i < 0:
		return errNoPassword
	default:
		u.Hashes = slices.Delete(u.Hashes, i, i+1)
	}
	return nil
}

// Flags returns the user's flags, as ACL GETUSER lists them.
func (u *User) Flags() []string {
	flags := []string{"off", "nopass", "sanitize-payload"}
	if u.Enabled {
		flags[0] = "on"
	}
	if u.skipSanitizing {
		flags[2] = "skip-sanitize-payload"
	}
	if !u.NoPassword {
		flags = slices.Delete(flags, 1, 2)
	}
	return flags
}

func (u *User) describePermissions() string {
	text := u.Name + " " + u.Selectors[0].String()
	for _, s := range u.Selectors[1:] {
		text += " (" + s.String() + ")"
	}
	return text
}

// Permissions returns the user's name and its rules about commands, keys and channels, for Parse.
func (u *User) Permissions() string { return u.permissions }

// Unlimited reports whether the user may do everything.
func (u *User) Unlimited() bool { return u.unlimited }

// String returns the user's name and all its rules, for Parse.
func (u *User) String() string {
	words := append([]string{u.Name}, u.Flags()...)
	for _, hash := range u.Hashes {
		words = append(words, "#"+hash)
	}
	return strings.Join(append(words, u.permissions[len(u.Name)+1:]), " ")
}

// Parse reads a name and rules, with a space between each two.
func Parse(line string) (*User, error) {
	name, rules, _ := strings.Cut(line, " ")
	return NewUser(name).With(strings.Split(rules, " "))
}
