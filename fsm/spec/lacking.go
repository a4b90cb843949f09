package spec

import (
	"slices"
	"strings"
)

// lacking is what Redis 7.4 has and we do not. A container stands for all its subcommands.
var lacking = strings.Fields(`
	bgrewriteaof bgsave client|no-evict client|no-touch client|pause
	client|reply client|unpause cluster|bumpepoch
	cluster|flushslots cluster|saveconfig cluster|set-config-epoch config|resetstat
	debug failover lastsave
	latency lolwut memory|doctor memory|malloc-stats memory|purge memory|stats migrate module monitor
	object|freq object|idletime pfdebug pfselftest psync replconf restore-asking save
	shutdown slowlog sync
`)

// Lacks reports whether a name in lower case is that of a command which only Redis has.
func Lacks(name string) bool {
	container, _, _ := strings.Cut(name, "|")
	return slices.Contains(lacking, name) || slices.Contains(lacking, container)
}
