package spec

var hyperLogLogFamily = family{group: "hyperloglog", category: CatHyperLogLog, scope: ScopeSlot, commands: []*Command{
	{Name: "pfadd", Arity: -2, Flags: Write | DenyOOM | Fast, Keys: addsToKey,
		Summary: "Records elements in a HyperLogLog.", Syntax: "key [element [element ...]]"},
	{Name: "pfcount", Arity: -2, Flags: ReadOnly, Keys: keys(keyRange(1, -1, 1, RW|Access)),
		Summary: "Estimates how many distinct elements were recorded.", Syntax: "key [key ...]"},
	{Name: "pfmerge", Arity: -2, Flags: Write | DenyOOM, Keys: keys(key(1, RW|Access|Insert), keyRange(2, -1, 1, RO|Access)),
		Summary: "Saves the union of HyperLogLogs.", Syntax: "destkey [sourcekey [sourcekey ...]]"},
}}
