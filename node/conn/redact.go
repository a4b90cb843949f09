package conn

import (
	"fmt"

	"github.com/flotilla-kv/flotilla/fsm/spec"
	"github.com/flotilla-kv/flotilla/node/settings"
)

// showable returns a command line as others may see it: without secrets, and cut to size.
func showable(command *spec.Command, args [][]byte, maxArgs, maxBytes int) []string {
	texts := make([]string, min(len(args), maxArgs))
	for i := range texts {
		switch arg := args[i]; {
		case i == maxArgs-1 && len(args) > maxArgs:
			texts[i] = fmt.Sprintf("... (%d more arguments)", len(args)-i)
		case settings.IsSecretArgument(command, args, i):
			texts[i] = "(redacted)"
		case len(arg) > maxBytes:
			texts[i] = fmt.Sprintf("%s... (%d more bytes)", arg[:maxBytes], len(arg)-maxBytes)
		default:
			texts[i] = string(arg)
		}
	}
	return texts
}
