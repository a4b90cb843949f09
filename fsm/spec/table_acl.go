package spec

const aclFlags = NoScript | Loading | Stale

var aclFamily = family{group: "server", scope: ScopeNode, commands: []*Command{
	{Name: "acl", Arity: -2, Summary: "Manages users and what they may do.", Subcommands: []*Command{
		{Name: "setuser", Arity: -3, Flags: Admin | aclFlags, Tips: tips(toAllNodes, mergeAllOK),
			Summary: "Makes or changes a user, on every node.", Syntax: "username [rule [rule ...]]"},
		{Name: "deluser", Arity: -3, Flags: Admin | aclFlags, Tips: tips(toAllNodes, mergeAllOK),
			Summary: "Deletes users, and closes their connections.", Syntax: "username [username ...]"},
		{Name: "getuser", Arity: 3, Flags: Admin | aclFlags, Summary: "Describes a user.", Syntax: "username"},
		{Name: "list", Arity: 2, Flags: Admin | aclFlags, Summary: "Gives the rules of every user."},
		{Name: "users", Arity: 2, Flags: Admin | aclFlags, Summary: "Names the users."},
		{Name: "whoami", Arity: 2, Scope: ScopeConn, Flags: aclFlags, Summary: "Names this connection's user."},
		{Name: "cat", Arity: -2, Flags: aclFlags, Summary: "Names the categories, or the commands of one.", Syntax: "[category]"},
		{Name: "genpass", Arity: -2, Flags: aclFlags, Summary: "Makes a random password.", Syntax: "[bits]"},
		{Name: "dryrun", Arity: -4, Flags: Admin | aclFlags,
			Summary: "Tells whether a user may run a command.", Syntax: "username command [arg [arg ...]]"},
		{Name: "log", Arity: -2, Flags: Admin | aclFlags, Summary: "Lists what this node has denied lately.", Syntax: "[count|RESET]"},
		{Name: "save", Arity: 2, Flags: Admin | aclFlags, Tips: tips(toAllNodes, mergeAllOK),
			Summary: "Refused: the cluster stores each change of a user as it is made."},
		{Name: "load", Arity: 2, Flags: Admin | aclFlags, Summary: "Refused: the cluster stores its users itself."},
		help(ScopeNode, 0),
	}},
}}
