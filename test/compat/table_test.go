package compat

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/flotilla-kv/flotilla/fsm/commands"
	"github.com/flotilla-kv/flotilla/fsm/spec"
)

func TestEveryShardCommandHasAHandler(t *testing.T) {
	var missing []string
	for _, command := range spec.All() {
		onShard := command.Scope == spec.ScopeSlot || command.Scope == spec.ScopeShard
		if onShard && len(command.Subcommands) == 0 && !command.RunsScript() && commands.Of(command) == nil {
			missing = append(missing, command.Title())
		}
	}
	assert.Empty(t, missing)
}
