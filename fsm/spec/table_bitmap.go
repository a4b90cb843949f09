package spec

var bitmapFamily = family{group: "bitmap", category: CatBitmap, scope: ScopeSlot, commands: []*Command{
	{Name: "bitcount", Arity: -2, Flags: ReadOnly, Keys: readsKey, Syntax: "key [start end [BYTE|BIT]]"},
	{Name: "bitfield", Arity: -2, Flags: Write | DenyOOM, Keys: bitfieldKey,
		Syntax: "key [GET encoding offset|[OVERFLOW <WRAP|SAT|FAIL>] <SET encoding offset value|INCRBY encoding offset increment> [GET encoding offset|[OVERFLOW <WRAP|SAT|FAIL>] <SET encoding offset value|INCRBY encoding offset increment> ...]]"},
	{Name: "bitfield_ro", Arity: -2, Flags: ReadOnly | Fast, Keys: readsKey,
		Syntax: "key [GET encoding offset [GET encoding offset ...]]"},
	{Name: "bitop", Arity: -4, Flags: Write | DenyOOM, Keys: keys(key(2, OW|Update), keyRange(3, -1, 1, RO|Access)),
		Syntax: "<AND|OR|XOR|NOT> destkey key [key ...]"},
	{Name: "bitpos", Arity: -3, Flags: ReadOnly, Keys: readsKey, Syntax: "key bit [start [end [BYTE|BIT]]]"},
	{Name: "getbit", Arity: 3, Flags: ReadOnly | Fast, Keys: readsKey, Syntax: "key offset"},
	{Name: "setbit", Arity: 4, Flags: Write | DenyOOM, Keys: editsKey, Syntax: "key offset value"},
}}
