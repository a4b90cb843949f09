package settings

import (
	"errors"
	"os"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/flotilla-kv/flotilla/fsm/acl"
	"github.com/flotilla-kv/flotilla/fsm/spec"
)

// The settings that change users.
const (
	RequirePass = "requirepass"
	User        = "user"
)

// HashPrefix marks a password that is given by its SHA-256, which is also how one is stored.
const HashPrefix = "sha256:"

// Exposed reports whether other machines can reach the node.
func (v *Values) Exposed() bool { return !IsLoopback(v.Bind) }

// Variable returns the environment variable that may give a secret.
func (s *Setting) Variable() string {
	return "FLOTILLA_" + strings.ToUpper(strings.ReplaceAll(s.Name, "-", "_"))
}

// FromEnvironment returns the secrets that environment variables give.
func FromEnvironment() (Texts, error) {
	texts := Texts{}
	for _, s := range table {
		if text := os.Getenv(s.Variable()); s.Secret && text != "" {
			if err := texts.Add(s, text); err != nil {
				return nil, errors.New(s.Variable() + ": " + err.Error())
			}
		}
	}
	return texts, nil
}

// password keeps only a hash.
func password(field func(*Values) *string) kind {
	return newKind("text", "", field, func(text string) (string, error) {
		if hash, marked := strings.CutPrefix(text, HashPrefix); text == "" || (marked && acl.IsHash(hash)) {
			return text, nil
		}
		return HashPrefix + acl.Hash(text), nil
	}, func(text string) string { return text })
}

// UserLines returns the users in a value of the setting User, each as a name and its rules.
func UserLines(text string) []string {
	return slices.DeleteFunc(strings.Split(text, "\n"), func(line string) bool { return line == "" })
}

// withoutRule gives the reason alone, as a bad rule may be a password that has lost its ">".
func withoutRule(err error) string {
	text := err.Error()
	if i := strings.LastIndex(text, "': "); i >= 0 {
		return text[i+len("': "):]
	}
	return strings.TrimPrefix(text, "ERR ")
}

// userList is for a user on each line. It keeps only hashes of their passwords.
func userList(field func(*Values) *[]string) kind {
	k := newKind("name and rules", "", field, func(text string) (lines []string, err error) {
		if !utf8.ValidString(text) {
			return nil, errors.New("it is not UTF-8")
		}
		users := acl.Users{}
		for _, line := range UserLines(text) {
			name, rules, _ := strings.Cut(line, " ")
			if users[name] != nil {
				return nil, errors.New("the user " + name + " is given twice")
			} else if users, err = users.With(acl.NewEdit(name, strings.Split(rules, " ")...)); err != nil {
				return nil, errors.New("the user " + name + ": " + withoutRule(err))
			}
			lines = append(lines, users[name].String())
		}
		return lines, nil
	}, func(lines []string) string { return strings.Join(lines, "\n") })
	k.isList, k.hasLines = true, true
	return k
}

// secretSettings hold secrets in Redis, and may be sent here whether or not Flotilla has them.
var secretSettings = []string{"masterauth", "masteruser", "cluster-secret", "tls-key-file-pass", "tls-client-key-file-pass"}

func isSecretSetting(name []byte) bool {
	s := Find(string(name))
	return (s != nil && s.Secret) || slices.ContainsFunc(secretSettings, func(secret string) bool { return spec.Is(name, secret) })
}

// IsSecretArgument reports whether an argument may be a secret. It assumes nothing of the line's syntax,
// as a mistyped command holds the same password as a correct one.
func IsSecretArgument(command *spec.Command, args [][]byte, i int) bool {
	switch command.Name {
	case "auth":
		return i >= 1
	case "hello":
		return slices.ContainsFunc(args[max(i-2, 0):i], func(arg []byte) bool { return spec.Is(arg, "auth") })
	case "acl|setuser", "acl|getuser", "acl|deluser", "acl|dryrun":
		return i >= 2
	case "config|set":
		return slices.ContainsFunc(args[:i], isSecretSetting)
	}
	return false
}
