package spec

import (
	"cmp"
	"slices"
)

const sentinelGroup = "sentinel"

var sentinelFamily = family{group: sentinelGroup, scope: ScopeNode, commands: []*Command{
	{Name: "sentinel", Arity: -2, Flags: Admin, Summary: "Names the master, on the Sentinel port.", Subcommands: []*Command{
		{Name: "get-master-addr-by-name", Arity: 3, Flags: Admin, Syntax: "master-name",
			Summary: "Gives the host and port of the master."},
		{Name: "masters", Arity: 2, Flags: Admin, Summary: "Describes every master, of which there is one."},
		{Name: "master", Arity: 3, Flags: Admin, Syntax: "master-name", Summary: "Describes the master."},
		{Name: "replicas", Arity: 3, Flags: Admin, Syntax: "master-name", Summary: "Describes the other nodes' standalone ports."},
		{Name: "slaves", Arity: 3, Flags: Admin, Syntax: "master-name", Summary: "An older name for SENTINEL REPLICAS."},
		{Name: "sentinels", Arity: 3, Flags: Admin, Syntax: "master-name", Summary: "Describes the other nodes' Sentinel ports."},
		{Name: "ckquorum", Arity: 3, Flags: Admin, Syntax: "master-name", Summary: "Checks that enough nodes are up to elect a master."},
		{Name: "failover", Arity: 3, Flags: Admin, Syntax: "master-name", Summary: "Makes another node the master."},
		{Name: "myid", Arity: 2, Flags: Admin, Summary: "Reads this node's ID."},
		help(ScopeNode, 0),
	}},
}}

// alsoInSentinel names the commands of other families that the Sentinel port has.
var alsoInSentinel = []string{
	"acl", "auth", "client", "command", "hello", "info", "ping", "psubscribe", "punsubscribe", "quit", "role", "subscribe", "unsubscribe",
}

// Exists reports whether the Sentinel port has the command, or else whether the others do.
func (c *Command) Exists(inSentinel bool) bool {
	if own := c.Group == sentinelGroup; own || !inSentinel {
		return own == inSentinel
	}
	return slices.Contains(alsoInSentinel, cmp.Or(c.Parent, c).Name)
}

// Listed returns the commands that exist on the Sentinel port, or else on the others.
func Listed(inSentinel bool) []*Command {
	return slices.DeleteFunc(slices.Clone(table), func(c *Command) bool { return !c.Exists(inSentinel) })
}
