package conn

import (
	"fmt"
	"slices"

	"github.com/flotilla-kv/flotilla/fsm/spec"
	"github.com/flotilla-kv/flotilla/node/settings"
)

// secretSettings hold secrets in Redis, and may be sent here whether or not Flotilla has them.
var secretSettings = []string{"masterauth", "masteruser", "cluster-secret", "tls-key-file-pass", "tls-client-key-file-pass"}

func isSecretSetting(name []byte) bool {
	s := settings.Find(string(name))
	return (s != nil && s.Secret) || slices.ContainsFunc(secretSettings, func(secret string) bool { return is(name, secret) })
}

// isSecret reports whether an argument may be a secret. It assumes nothing of the line's syntax,
// as a mistyped command holds the same password as a correct one.
func isSecret(command *spec.Command, args [][]byte, i int) bool {
	switch command.Name {
	case "auth":
		return i >= 1
	case "hello":
		return slices.ContainsFunc(args[max(i-2, 0):i], func(arg []byte) bool { return is(arg, "auth") })
	case "acl|setuser", "acl|getuser", "acl|deluser", "acl|dryrun":
		return i >= 2
	case "config|set":
		return slices.ContainsFunc(args[:i], isSecretSetting)
	}
	return false
}

// showable returns a command line as others may see it: without secrets, and cut to size.
func showable(command *spec.Command, args [][]byte, maxArgs, maxBytes int) []string {
	texts := make([]string, min(len(args), maxArgs))
	for i := range texts {
		switch arg := args[i]; {
		case i == maxArgs-1 && len(args) > maxArgs:
			texts[i] = fmt.Sprintf("... (%d more arguments)", len(args)-i)
		case isSecret(command, args, i):
			texts[i] = "(redacted)"
		case len(arg) > maxBytes:
			texts[i] = fmt.Sprintf("%s... (%d more bytes)", arg[:maxBytes], len(arg)-maxBytes)
		default:
			texts[i] = string(arg)
		}
	}
	return texts
}
