package settings

import (
	_ "embed"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

//go:embed directives.txt
var directivesText string

// directives are the names that Redis 6 to 8 reads in a redis.conf, in order.
var directives = strings.Fields(directivesText)

// modulePrefixes begin the directives of the modules that come with Redis 8.
var modulePrefixes = []string{"bf-", "cf-", "search-", "ts-"}

// guards are the directives that guard access or set up replication, with the values that ask for
// nothing. A node that started without following one would be more open, or emptier, than its
// operator believes. A row in the table takes the place of an entry here.
var guards = map[string][]string{
	"aclfile":              {""},
	"rename-command":       nil,
	"enable-debug-command": {"yes"},
	"unixsocket":           {""},
	"replicaof":            {"no one"},
	"slaveof":              {"no one"},
	"masterauth":           {""},
	"masteruser":           {""},
	"sentinel":             nil,
}

// KnownToRedis reports whether Redis has a directive with a name, which is in lower case.
func KnownToRedis(name string) bool {
	return slices.Contains(directives, name) ||
		slices.ContainsFunc(modulePrefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}

// mustBeFollowed reports whether a node may not pass over a directive with that value.
func mustBeFollowed(name, text string) bool {
	harmless, guarding := guards[name]
	return (guarding || strings.HasPrefix(name, "tls-")) && !slices.Contains(harmless, strings.ToLower(text))
}

// nearestName returns the setting or directive that takes the fewest edits to reach from a typo.
func nearestName(typo string) string {
	var names []string
	for _, s := range table {
		names = append(names, s.Names()...)
	}
	return slices.MinFunc(append(names, directives...), func(a, b string) int {
		return levenshtein.ComputeDistance(typo, a) - levenshtein.ComputeDistance(typo, b)
	})
}
