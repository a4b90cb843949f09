package spec

var bloomFamily = family{group: "bf", category: CatBloom, scope: ScopeSlot, commands: []*Command{
	{Name: "bf.add", Arity: 3, Flags: Write | DenyOOM, Keys: addsToKey,
		Summary: "Adds an item to a Bloom filter.", Syntax: "key item"},
	{Name: "bf.card", Arity: 2, Flags: ReadOnly | Fast, Keys: inspectsKey,
		Summary: "Counts the items added to a Bloom filter.", Syntax: "key"},
	{Name: "bf.exists", Arity: 3, Flags: ReadOnly | Fast, Keys: readsKey,
		Summary: "Tells whether a Bloom filter may hold an item.", Syntax: "key item"},
	{Name: "bf.info", Arity: -2, Flags: ReadOnly | Fast, Keys: inspectsKey,
		Summary: "Describes a Bloom filter.", Syntax: "key [CAPACITY|SIZE|FILTERS|ITEMS|EXPANSION]"},
	{Name: "bf.insert", Arity: -4, Flags: Write | DenyOOM, Keys: addsToKey,
		Summary: "Adds items to a Bloom filter, with settings for a new one.",
		Syntax:  "key [CAPACITY capacity] [ERROR error-rate] [EXPANSION expansion] [NOCREATE] [NONSCALING] ITEMS item [item ...]"},
	{Name: "bf.madd", Arity: -3, Flags: Write | DenyOOM, Keys: addsToKey,
		Summary: "Adds several items to a Bloom filter.", Syntax: "key item [item ...]"},
	{Name: "bf.mexists", Arity: -3, Flags: ReadOnly | Fast, Keys: readsKey,
		Summary: "Tells for each item whether a Bloom filter may hold it.", Syntax: "key item [item ...]"},
	{Name: "bf.reserve", Arity: -4, Flags: Write | DenyOOM, Keys: addsToKey,
		Summary: "Makes an empty Bloom filter.", Syntax: "key error-rate capacity [EXPANSION expansion] [NONSCALING]"},
}}
