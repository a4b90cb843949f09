package spec

var bitmapFamily = family{group: "bitmap", category: CatBitmap, scope: ScopeSlot, commands: []*Command{
	{Name: "bitcount", Arity: -2, Flags: ReadOnly, Keys: readsKey,
		Summary: "Counts the bits that are one.", Syntax: "key [start end [BYTE|BIT]]"},
	{Name: "bitfield", Arity: -2, Flags: Write | DenyOOM, Keys: bitfieldKey,
		Summary: "Reads and changes integers of any width within a string.",
		Syntax:  "key [GET encoding offset|[OVERFLOW <WRAP|SAT|FAIL>] <SET encoding offset value|INCRBY encoding offset increment> [GET encoding offset|[OVERFLOW <WRAP|SAT|FAIL>] <SET encoding offset value|INCRBY encoding offset increment> ...]]"},
	{Name: "bitfield_ro", Arity: -2, Flags: ReadOnly | Fast, Keys: readsKey,
		Summary: "BITFIELD with only GET.", Syntax: "key [GET encoding offset [GET encoding offset ...]]"},
	{Name: "bitop", Arity: -4, Flags: Write | DenyOOM, Keys: keys(key(2, OW|Update), keyRange(3, -1, 1, RO|Access)),
		Summary: "Combines strings bit by bit and saves the result.", Syntax: "<AND|OR|XOR|NOT> destkey key [key ...]"},
	{Name: "bitpos", Arity: -3, Flags: ReadOnly, Keys: readsKey,
		Summary: "Finds the first one or zero bit.", Syntax: "key bit [start [end [BYTE|BIT]]]"},
	{Name: "getbit", Arity: 3, Flags: ReadOnly | Fast, Keys: readsKey,
		Summary: "Reads a bit.", Syntax: "key offset"},
	{Name: "setbit", Arity: 4, Flags: Write | DenyOOM, Keys: editsKey,
		Summary: "Writes a bit.", Syntax: "key offset value"},
}}
