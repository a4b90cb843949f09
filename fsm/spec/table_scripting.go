package spec

const (
	scriptFlags = NoScript | Stale | SkipMonitor | NoMandatoryKeys
	scriptArgs  = " numkeys [key [key ...]] [arg [arg ...]]"
)

// Nobody can tell what a script does to its keys, so these say the most that it may.
var (
	scriptKeys         = keys(counted(2, RW|Access|Update))
	readOnlyScriptKeys = keys(counted(2, RO|Access))
)

// RunsScript reports whether c is EVAL, EVALSHA, FCALL or one of their read-only forms.
func (c *Command) RunsScript() bool { return c.Has(NoMandatoryKeys) }

var scriptingFamily = family{group: "scripting", category: CatScripting, scope: ScopeSlot, commands: []*Command{
	{Name: "eval", Arity: -3, Flags: scriptFlags, Keys: scriptKeys,
		Summary: "Runs a Lua script.", Syntax: "script" + scriptArgs},
	{Name: "eval_ro", Arity: -3, Flags: ReadOnly | scriptFlags, Keys: readOnlyScriptKeys,
		Summary: "Runs a Lua script that may only read.", Syntax: "script" + scriptArgs},
	{Name: "evalsha", Arity: -3, Flags: scriptFlags, Keys: scriptKeys,
		Summary: "Runs the script with a SHA-1.", Syntax: "sha1" + scriptArgs},
	{Name: "evalsha_ro", Arity: -3, Flags: ReadOnly | scriptFlags, Keys: readOnlyScriptKeys,
		Summary: "Runs the script with a SHA-1, which may only read.", Syntax: "sha1" + scriptArgs},
	{Name: "fcall", Arity: -3, Flags: scriptFlags, Keys: scriptKeys,
		Summary: "Runs a function of a library.", Syntax: "function" + scriptArgs},
	{Name: "fcall_ro", Arity: -3, Flags: ReadOnly | scriptFlags, Keys: readOnlyScriptKeys,
		Summary: "Runs a function that has the flag no-writes.", Syntax: "function" + scriptArgs},
	{Name: "function", Arity: -2, Scope: ScopeNode,
		Summary: "Manages the cluster's libraries of functions.", Subcommands: []*Command{
			{Name: "delete", Arity: 3, Flags: Write | NoScript, Tips: tips(toAllShards, mergeAllOK),
				Summary: "Removes a library.", Syntax: "library-name"},
			{Name: "dump", Arity: 2, Flags: NoScript, Summary: "Packs all libraries into a payload for RESTORE."},
			{Name: "flush", Arity: -2, Flags: Write | NoScript, Tips: tips(toAllShards, mergeAllOK),
				Summary: "Removes every library.", Syntax: "[ASYNC|SYNC]"},
			{Name: "kill", Arity: 2, Flags: NoScript | AllowBusy, Tips: tips(toAllShards, mergeOneOK),
				Summary: "Answers NOTBUSY: a function ends when its budget does."},
			{Name: "list", Arity: -2, Flags: NoScript, Tips: tips(orderVaries),
				Summary: "Describes the libraries.", Syntax: "[LIBRARYNAME library-name-pattern] [WITHCODE]"},
			{Name: "load", Arity: -3, Flags: Write | DenyOOM | NoScript, Tips: tips(toAllShards, mergeAllOK),
				Summary: "Adds a library, on every node.", Syntax: "[REPLACE] function-code"},
			{Name: "restore", Arity: -3, Flags: Write | DenyOOM | NoScript, Tips: tips(toAllShards, mergeAllOK),
				Summary: "Adds the libraries of a payload from DUMP.", Syntax: "serialized-value [FLUSH|APPEND|REPLACE]"},
			{Name: "stats", Arity: 2, Flags: NoScript | AllowBusy, Tips: tips(outputVaries, toAllShards, mergeSpecial),
				Summary: "Counts the libraries and their functions."},
			help(ScopeNode, 0),
		}},
	{Name: "script", Arity: -2, Scope: ScopeNode,
		Summary: "Manages the cluster's scripts.", Subcommands: []*Command{
			{Name: "debug", Arity: 3, Flags: NoScript, Summary: "Accepts only NO: there is no debugger.", Syntax: "<YES|SYNC|NO>"},
			{Name: "exists", Arity: -3, Flags: NoScript, Tips: tips(toAllShards, mergeAnd),
				Summary: "Tells which scripts are known.", Syntax: "sha1 [sha1 ...]"},
			{Name: "flush", Arity: -2, Flags: NoScript, Tips: tips(toAllNodes, mergeAllOK),
				Summary: "Forgets every script.", Syntax: "[ASYNC|SYNC]"},
			{Name: "kill", Arity: 2, Flags: NoScript | AllowBusy, Tips: tips(toAllShards, mergeOneOK),
				Summary: "Answers NOTBUSY: a script ends when its budget does."},
			{Name: "load", Arity: 3, Flags: NoScript | Stale, Tips: tips(toAllNodes, mergeAllOK),
				Summary: "Stores a script for EVALSHA, on every node.", Syntax: "script"},
			help(ScopeNode, 0),
		}},
}}
