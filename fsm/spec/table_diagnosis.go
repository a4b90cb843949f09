package spec

const adminFlags = Admin | NoScript | Loading | Stale

var latencyTips = tips(outputVaries, toAllNodes, mergeSpecial)

var diagnosisFamily = family{group: "server", scope: ScopeNode, commands: []*Command{
	{Name: "latency", Arity: -2, Summary: "Reports what has been slow on this node.", Subcommands: []*Command{
		{Name: "doctor", Arity: 2, Flags: adminFlags, Tips: latencyTips, Summary: "Sums up the spikes, with advice."},
		{Name: "graph", Arity: 3, Flags: adminFlags, Tips: latencyTips, Summary: "Draws an event's spikes.", Syntax: "event"},
		{Name: "histogram", Arity: -2, Flags: adminFlags, Tips: latencyTips,
			Summary: "Counts the calls of commands by how long they took.", Syntax: "[command [command ...]]"},
		{Name: "history", Arity: 3, Flags: adminFlags, Tips: latencyTips, Summary: "Lists an event's spikes.", Syntax: "event"},
		{Name: "latest", Arity: 2, Flags: adminFlags, Tips: latencyTips, Summary: "Gives each event's last spike, and its worst."},
		{Name: "reset", Arity: -2, Flags: adminFlags, Tips: tips(toAllNodes, mergeSum),
			Summary: "Forgets the spikes of some events, or of all.", Syntax: "[event [event ...]]"},
		help(ScopeNode, 0),
	}},
	{Name: "lolwut", Arity: -1, Flags: ReadOnly | Fast, Summary: "Draws the flotilla.", Syntax: "[VERSION version]"},
	{Name: "monitor", Arity: 1, Scope: ScopeConn, Flags: adminFlags, Summary: "Shows the commands that this node receives."},
	{Name: "slowlog", Arity: -2, Summary: "Reads this node's log of slow commands.", Subcommands: []*Command{
		{Name: "get", Arity: -2, Flags: Admin | Loading | Stale, Tips: tips(toAllNodes, outputVaries),
			Summary: "Lists the newest entries: ten unless told, and all for -1.", Syntax: "[count]"},
		{Name: "len", Arity: 2, Flags: Admin | Loading | Stale, Tips: tips(toAllNodes, mergeSum, outputVaries), Summary: "Counts the entries."},
		{Name: "reset", Arity: 2, Flags: Admin | Loading | Stale, Tips: tips(toAllNodes, mergeAllOK), Summary: "Empties the log."},
		help(ScopeNode, 0),
	}},
}}
