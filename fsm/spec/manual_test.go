package spec

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/flotilla-kv/flotilla/test/manual"
)

func reference() string {
	groups := map[string][]*Command{}
	for _, c := range All() {
		if (c.Subcommands == nil || c.Accepts(1)) && c.word != "help" {
			groups[c.Group] = append(groups[c.Group], c)
		}
	}
	var links []string
	var tables strings.Builder
	for _, group := range slices.Sorted(maps.Keys(groups)) {
		links = append(links, fmt.Sprintf("[%s](#%[1]s)", group))
		fmt.Fprintf(&tables, "\n## %s\n\n| Command | Does | ACL categories |\n|---|---|---|\n", group)
		slices.SortFunc(groups[group], func(a, b *Command) int { return cmp.Compare(a.Title(), b.Title()) })
		for _, c := range groups[group] {
			usage := strings.ReplaceAll(strings.TrimSpace(c.Title()+" "+c.Syntax), "|", `\|`)
			fmt.Fprintf(&tables, "| `%s` | %s | %s |\n", usage, c.Summary, strings.Join(c.Categories.Names(), " "))
		}
	}
	return "\n" + strings.Join(links, ", ") + "\n" + tables.String()
}

func TestManualIsUpToDate(t *testing.T) {
	manual.RequireCurrent(t, "../../docs/commands.md", "fsm/spec", reference())
}
