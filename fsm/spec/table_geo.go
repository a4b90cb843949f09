package spec

var geoFamily = family{group: "geo", category: CatGeo, scope: ScopeSlot, commands: []*Command{
	{Name: "geoadd", Arity: -5, Flags: Write | DenyOOM, Keys: updatesKey,
		Syntax: "key [NX|XX] [CH] longitude latitude member [longitude latitude member ...]"},
	{Name: "geodist", Arity: -4, Flags: ReadOnly, Keys: readsKey, Syntax: "key member1 member2 [M|KM|FT|MI]"},
	{Name: "geohash", Arity: -2, Flags: ReadOnly, Keys: readsKey, Syntax: "key [member [member ...]]"},
	{Name: "geopos", Arity: -2, Flags: ReadOnly, Keys: readsKey, Syntax: "key [member [member ...]]"},
	{Name: "georadius", Arity: -6, Flags: Write | DenyOOM, Keys: geoRadiusKeys(6),
		Syntax: "key longitude latitude radius <M|KM|FT|MI> [WITHCOORD] [WITHDIST] [WITHHASH] [COUNT count [ANY]] [ASC|DESC] [STORE key|STOREDIST key]"},
	{Name: "georadius_ro", Arity: -6, Flags: ReadOnly, Keys: readsKey,
		Syntax: "key longitude latitude radius <M|KM|FT|MI> [WITHCOORD] [WITHDIST] [WITHHASH] [COUNT count [ANY]] [ASC|DESC]"},
	{Name: "georadiusbymember", Arity: -5, Flags: Write | DenyOOM, Keys: geoRadiusKeys(5),
		Syntax: "key member radius <M|KM|FT|MI> [WITHCOORD] [WITHDIST] [WITHHASH] [COUNT count [ANY]] [ASC|DESC] [STORE key|STOREDIST key]"},
	{Name: "georadiusbymember_ro", Arity: -5, Flags: ReadOnly, Keys: readsKey,
		Syntax: "key member radius <M|KM|FT|MI> [WITHCOORD] [WITHDIST] [WITHHASH] [COUNT count [ANY]] [ASC|DESC]"},
	{Name: "geosearch", Arity: -7, Flags: ReadOnly, Keys: readsKey,
		Syntax: "key <FROMMEMBER member|FROMLONLAT longitude latitude> <BYRADIUS radius <M|KM|FT|MI>|BYBOX width height <M|KM|FT|MI>> [ASC|DESC] [COUNT count [ANY]] [WITHCOORD] [WITHDIST] [WITHHASH]"},
	{Name: "geosearchstore", Arity: -8, Flags: Write | DenyOOM, Keys: keys(key(1, OW|Update), key(2, RO|Access)),
		Syntax: "destination source <FROMMEMBER member|FROMLONLAT longitude latitude> <BYRADIUS radius <M|KM|FT|MI>|BYBOX width height <M|KM|FT|MI>> [ASC|DESC] [COUNT count [ANY]] [STOREDIST]"},
}}
