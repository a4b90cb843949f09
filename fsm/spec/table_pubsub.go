package spec

var pubSubFamily = family{group: "pubsub", scope: ScopeConn, commands: []*Command{
	{Name: "psubscribe", Arity: -2, Flags: PubSub | NoScript | Loading | Stale, Syntax: "pattern [pattern ...]"},
	{Name: "publish", Arity: 3, Flags: PubSub | Loading | Stale | Fast, Syntax: "channel message"},
	{Name: "pubsub", Arity: -2,
		Subcommands: []*Command{
			{Name: "channels", Arity: -2, Flags: PubSub | Loading | Stale, Syntax: "[pattern]"},
			{Name: "numpat", Arity: 2, Flags: PubSub | Loading | Stale},
			{Name: "numsub", Arity: -2, Flags: PubSub | Loading | Stale, Syntax: "[channel [channel ...]]"},
			{Name: "shardchannels", Arity: -2, Flags: PubSub | Loading | Stale, Syntax: "[pattern]"},
			{Name: "shardnumsub", Arity: -2, Flags: PubSub | Loading | Stale,
				Syntax: "[shardchannel [shardchannel ...]]"},
			help(ScopeConn, 0),
		}},
	{Name: "punsubscribe", Arity: -1, Flags: PubSub | NoScript | Loading | Stale,
		Syntax: "[pattern [pattern ...]]"},
	{Name: "spublish", Arity: 3, Flags: PubSub | Loading | Stale | Fast, Keys: keys(key(1, NotKey)),
		Syntax: "shardchannel message"},
	{Name: "ssubscribe", Arity: -2, Flags: PubSub | NoScript | Loading | Stale, Keys: keys(keyRange(1, -1, 1, NotKey)),
		Syntax: "shardchannel [shardchannel ...]"},
	{Name: "subscribe", Arity: -2, Flags: PubSub | NoScript | Loading | Stale, Syntax: "channel [channel ...]"},
	{Name: "sunsubscribe", Arity: -1, Flags: PubSub | NoScript | Loading | Stale, Keys: keys(keyRange(1, -1, 1, NotKey)),
		Syntax: "[shardchannel [shardchannel ...]]"},
	{Name: "unsubscribe", Arity: -1, Flags: PubSub | NoScript | Loading | Stale,
		Syntax: "[channel [channel ...]]"},
}}
