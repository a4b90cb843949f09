package spec

var hyperLogLogFamily = family{group: "hyperloglog", category: CatHyperLogLog, scope: ScopeSlot, commands: []*Command{
	{Name: "pfadd", Arity: -2, Flags: Write | DenyOOM | Fast, Keys: addsToKey,
		Syntax: "key [element [element ...]]"},
	{Name: "pfcount", Arity: -2, Flags: ReadOnly, Keys: keys(keyRange(1, -1, 1, RW|Access)),
		Syntax: "key [key ...]"},
	{Name: "pfmerge", Arity: -2, Flags: Write | DenyOOM, Keys: keys(key(1, RW|Access|Insert), keyRange(2, -1, 1, RO|Access)),
		Syntax: "destkey [sourcekey [sourcekey ...]]"},
}}
