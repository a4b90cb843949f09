// Package spec is the one table of commands: their arity, flags, keys, ACL categories and
// scope. Routing, COMMAND and the command reference all read it. What it says of a command
// that Redis 7.4 has is what Redis 7.4 says.
package spec

import (
	"slices"
	"strings"
)

// A Scope says where a command runs.
type Scope uint8

// The scopes. In the table, a command with none takes that of its container or family.
const (
	ScopeConn  Scope = iota + 1 // On the connection, whose state it needs.
	ScopeNode                   // On the node that received it.
	ScopeShard                  // On whole shards.
	ScopeSlot                   // On the shard that owns the slot of its keys.
)

// A Command describes a command or a subcommand. Nobody may change it.
type Command struct {
	ID          int    // The index in All. It differs between releases, so never store or send it.
	Name        string // In lower case; "object|encoding" for a subcommand.
	Arity       int    // The number of arguments, with the name; -n means at least n.
	Scope       Scope
	Flags       Flag
	Categories  Category // The table lists only those that the family and flags do not imply.
	Keys        []KeySpec
	Tips        []string // Hints for cluster clients.
	Group       string   // The family, as COMMAND DOCS names it.
	Syntax      string   // The arguments that follow the name.
	Summary     string
	Parent      *Command // The container of a subcommand.
	Subcommands []*Command

	word string // The last part of Name.
}

// Has reports whether c has any of the flags in f.
func (c *Command) Has(f Flag) bool { return c.Flags&f != 0 }

// Title returns the name as people write it, such as "OBJECT ENCODING".
func (c *Command) Title() string { return strings.ToUpper(strings.ReplaceAll(c.Name, "|", " ")) }

// Accepts reports whether n arguments, counting the name, satisfy the arity.
func (c *Command) Accepts(n int) bool { return n == c.Arity || (c.Arity < 0 && n >= -c.Arity) }

// HelpLines describes a container's subcommands, other than HELP, for resp.Writer's Help.
func (c *Command) HelpLines() []string {
	var lines []string
	for _, sub := range c.Subcommands {
		if sub.word != "help" {
			lines = append(lines, strings.TrimSpace(strings.ToUpper(sub.word)+" "+sub.Syntax), "    "+sub.Summary)
		}
	}
	return lines
}

// All returns every command and subcommand, indexed by ID. The caller must not change it.
func All() []*Command { return table }

// A family is a group of commands, with what they have in common.
type family struct {
	group    string
	category Category
	scope    Scope
	commands []*Command
}

var table = build(
	stringFamily, genericFamily, hashFamily, listFamily, setFamily, sortedSetFamily,
	streamFamily, bitmapFamily, hyperLogLogFamily, geoFamily, bloomFamily,
	transactionFamily, scriptingFamily, pubSubFamily, connectionFamily, serverFamily, diagnosisFamily, aclFamily, clusterFamily, sentinelFamily,
)

// build numbers the commands and fills in what the table leaves implied.
func build(families ...family) []*Command {
	var all []*Command
	add := func(c *Command, f family, scope Scope) {
		c.ID, c.Group, c.word = len(all), f.group, c.Name
		if c.Scope == 0 {
			c.Scope = scope
		}
		if c.Parent != nil {
			c.Name = c.Parent.Name + "|" + c.word
		}
		if slices.ContainsFunc(c.Keys, func(k KeySpec) bool { return !k.fixed() }) {
			c.Flags |= MovableKeys
		}
		if c.Subcommands == nil {
			c.Categories |= f.category
		}
		if c.Categories |= impliedCategories(c.Flags); c.RunsScript() {
			c.Categories &^= CatRead // Allowing a user to read must not allow scripts.
		} else if c.Has(Admin) {
			c.Categories &^= CatWrite // Nor must allowing one to write allow imports.
		}
		all = append(all, c)
	}
	for _, f := range families {
		for _, c := range f.commands {
			add(c, f, f.scope)
			for _, sub := range c.Subcommands {
				sub.Parent = c
				add(sub, f, c.Scope)
			}
		}
	}
	return all
}

// help describes a container's HELP subcommand.
func help(scope Scope, categories Category) *Command {
	return &Command{Name: "help", Arity: 2, Scope: scope, Flags: Loading | Stale, Categories: categories,
		Summary: "Lists the subcommands."}
}

// Tips tell a cluster client where to send a command and how to merge the replies.
const (
	toAllNodes   = "request_policy:all_nodes"
	toAllShards  = "request_policy:all_shards"
	toKeysShards = "request_policy:multi_shard"
	toSpecial    = "request_policy:special"
	mergeAllOK   = "response_policy:all_succeeded"
	mergeOneOK   = "response_policy:one_succeeded"
	mergeAnd     = "response_policy:agg_logical_and"
	mergeMin     = "response_policy:agg_min"
	mergeSum     = "response_policy:agg_sum"
	mergeSpecial = "response_policy:special"
	outputVaries = "nondeterministic_output"
	orderVaries  = "nondeterministic_output_order"
)

func tips(all ...string) []string { return all }
