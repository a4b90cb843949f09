package spec

var transactionFamily = family{group: "transactions", category: CatTransaction, scope: ScopeConn, commands: []*Command{
	{Name: "discard", Arity: 1, Flags: NoScript | Loading | Stale | Fast | AllowBusy,
		Summary: "Abandons the queued commands."},
	{Name: "exec", Arity: 1, Flags: NoScript | Loading | Stale | SkipSlowlog,
		Summary: "Runs the queued commands as one atomic step."},
	{Name: "multi", Arity: 1, Flags: NoScript | Loading | Stale | Fast | AllowBusy,
		Summary: "Begins to queue commands for EXEC."},
	{Name: "unwatch", Arity: 1, Flags: NoScript | Loading | Stale | Fast | AllowBusy,
		Summary: "Stops watching all keys."},
	{Name: "watch", Arity: -2, Flags: NoScript | Loading | Stale | Fast | AllowBusy, Keys: keys(keyRange(1, -1, 1, RO)),
		Summary: "Makes the next EXEC fail if any of the keys changes.", Syntax: "key [key ...]"},
}}
