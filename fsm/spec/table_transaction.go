package spec

var transactionFamily = family{group: "transactions", category: CatTransaction, scope: ScopeConn, commands: []*Command{
	{Name: "discard", Arity: 1, Flags: NoScript | Loading | Stale | Fast | AllowBusy},
	{Name: "exec", Arity: 1, Flags: NoScript | Loading | Stale | SkipSlowlog},
	{Name: "multi", Arity: 1, Flags: NoScript | Loading | Stale | Fast | AllowBusy},
	{Name: "unwatch", Arity: 1, Flags: NoScript | Loading | Stale | Fast | AllowBusy},
	{Name: "watch", Arity: -2, Flags: NoScript | Loading | Stale | Fast | AllowBusy, Keys: keys(keyRange(1, -1, 1, RO)),
		Syntax: "key [key ...]"},
}}
