package spec

import (
	"slices"
	"strings"
)

// lacking is what Redis 7.4 has and we do not. A container stands for all its subcommands.
var lacking = strings.Fields(`
	cluster|bumpepoch cluster|flushslots cluster|saveconfig cluster|set-config-epoch failover migrate module
	pfdebug pfselftest restore-asking
`)

// Lacks reports whether a name in lower case is that of a command which only Redis has.
func Lacks(name string) bool {
	container, _, _ := strings.Cut(name, "|")
	return slices.Contains(lacking, name) || slices.Contains(lacking, container)
}
