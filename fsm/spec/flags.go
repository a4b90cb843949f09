package spec

// A Flag is a set of Redis's command flags.
type Flag uint32

// The flags, in the order that COMMAND lists them.
const (
	Write Flag = 1 << iota
	ReadOnly
	DenyOOM
	Admin
	PubSub
	NoScript
	Blocking
	Loading
	Stale
	SkipMonitor
	SkipSlowlog
	Fast
	NoAuth
	NoAsyncLoading
	NoMulti
	NoMandatoryKeys
	MovableKeys // The keys' places depend on the arguments. Derived from the key specs.
	AllowBusy
)

// Names returns the flags as COMMAND spells them.
func (f Flag) Names() []string {
	return bitNames(f, "write", "readonly", "denyoom", "admin", "pubsub", "noscript", "blocking",
		"loading", "stale", "skip_monitor", "skip_slowlog", "fast", "no_auth", "no_async_loading",
		"no_multi", "no_mandatory_keys", "movablekeys", "allow_busy")
}

// A Category is a set of ACL categories.
type Category uint32

// The categories, in the order that COMMAND lists them.
const (
	CatKeyspace Category = 1 << iota
	CatRead
	CatWrite
	CatSet
	CatSortedSet
	CatList
	CatHash
	CatString
	CatBitmap
	CatHyperLogLog
	CatGeo
	CatStream
	CatPubSub
	CatAdmin
	CatFast
	CatSlow
	CatBlocking
	CatDangerous
	CatConnection
	CatTransaction
	CatScripting
	CatBloom
)

// Names returns the categories' names, without the "@".
func (c Category) Names() []string {
	return bitNames(c, "keyspace", "read", "write", "set", "sortedset", "list", "hash", "string",
		"bitmap", "hyperloglog", "geo", "stream", "pubsub", "admin", "fast", "slow", "blocking",
		"dangerous", "connection", "transaction", "scripting", "bloom")
}

func impliedCategories(f Flag) Category {
	implied := CatSlow
	if f&Fast != 0 {
		implied = CatFast
	}
	for _, rule := range []struct {
		flag    Flag
		implies Category
	}{
		{Write, CatWrite}, {ReadOnly, CatRead}, {Admin, CatAdmin | CatDangerous},
		{PubSub, CatPubSub}, {Blocking, CatBlocking},
	} {
		if f&rule.flag != 0 {
			implied |= rule.implies
		}
	}
	return implied
}

// A KeyFlag is a set of facts about what a command does to a key.
type KeyFlag uint32

// The key flags, in the order that COMMAND lists them. A key has one of the first four.
const (
	RO            KeyFlag = 1 << iota // The value is only read.
	RW                                // The value is read and changed.
	OW                                // The value is overwritten unread.
	RM                                // The key is removed.
	Access                            // Stored data is returned or copied.
	Update                            // Stored data may be replaced.
	Insert                            // Data is only added.
	Delete                            // Stored data is removed.
	NotKey                            // The argument picks the slot but is no key.
	VariableFlags                     // The true flags depend on the arguments.
)

// Names returns the flags as COMMAND spells them.
func (f KeyFlag) Names() []string {
	return bitNames(f, "RO", "RW", "OW", "RM", "access", "update", "insert", "delete", "not_key", "variable_flags")
}

func bitNames[T ~uint32](bits T, names ...string) []string {
	var set []string
	for i, name := range names {
		if bits&(1<<i) != 0 {
			set = append(set, name)
		}
	}
	return set
}
