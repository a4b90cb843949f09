package spec

var connectionFamily = family{group: "connection", category: CatConnection, scope: ScopeConn, commands: []*Command{
	{Name: "auth", Arity: -2, Flags: NoScript | Loading | Stale | Fast | NoAuth | AllowBusy,
		Syntax: "[username] password"},
	{Name: "client", Arity: -2,
		Subcommands: []*Command{
			{Name: "id", Arity: 2, Flags: NoScript | Loading | Stale},
			{Name: "info", Arity: 2, Flags: NoScript | Loading | Stale, Tips: tips(outputVaries)},
			{Name: "list", Arity: -2, Flags: Admin | NoScript | Loading | Stale, Tips: tips(outputVaries),
				Syntax: "[TYPE <NORMAL|MASTER|REPLICA|PUBSUB>] [ID client-id [client-id ...]]"},
			{Name: "getname", Arity: 2, Flags: NoScript | Loading | Stale},
			{Name: "setname", Arity: 3, Flags: NoScript | Loading | Stale, Tips: tips(toAllNodes, mergeAllOK),
				Syntax: "connection-name"},
			{Name: "setinfo", Arity: 4, Flags: NoScript | Loading | Stale, Tips: tips(toAllNodes, mergeAllOK),
				Syntax: "<LIB-NAME libname|LIB-VER libver>"},
			{Name: "kill", Arity: -3, Flags: Admin | NoScript | Loading | Stale,
				Syntax: "<ip:port|<[ID client-id]|[TYPE <NORMAL|MASTER|SLAVE|REPLICA|PUBSUB>]|[USER username]|[ADDR ip:port]|[LADDR ip:port]|[SKIPME <YES|NO>]|[MAXAGE maxage]> [<[ID client-id]|[TYPE <NORMAL|MASTER|SLAVE|REPLICA|PUBSUB>]|[USER username]|[ADDR ip:port]|[LADDR ip:port]|[SKIPME <YES|NO>]|[MAXAGE maxage]> ...]>"},
			{Name: "unblock", Arity: -3, Flags: Admin | NoScript | Loading | Stale, Syntax: "client-id [TIMEOUT|ERROR]"},
			help(ScopeConn, 0),
		}},
	{Name: "echo", Arity: 2, Flags: Loading | Stale | Fast, Syntax: "message"},
	{Name: "hello", Arity: -1, Flags: NoScript | Loading | Stale | Fast | NoAuth | AllowBusy,
		Syntax: "[protover [AUTH username password] [SETNAME clientname]]"},
	{Name: "ping", Arity: -1, Flags: Fast, Tips: tips(toAllShards, mergeAllOK), Syntax: "[message]"},
	{Name: "quit", Arity: -1, Flags: NoScript | Loading | Stale | Fast | NoAuth | AllowBusy},
	{Name: "reset", Arity: 1, Flags: NoScript | Loading | Stale | Fast | NoAuth | AllowBusy},
	{Name: "select", Arity: 2, Flags: Loading | Stale | Fast, Syntax: "index"},
}}
