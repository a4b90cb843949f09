package spec

import "slices"

// The key specs here depend on a command's options, which they read as its handler does.

// streamKeys is the keys of XREAD and XREADGROUP, whose STREAMS is at or past index.
func streamKeys(index int) []KeySpec {
	return keys(KeySpec{Flags: RO | Access, Index: index, Keyword: "STREAMS", Last: -1, Step: 1, Limit: 2,
		parse: func(args [][]byte) (span, bool) {
			first, _ := scanStreamOptions(args)
			n := len(args) - first
			return span{first, first + n/2}, n > 0 && n%2 == 0
		}})
}

// scanStreamOptions returns the place after STREAMS, or len(args) if the options are
// malformed, and whether BLOCK came before it.
func scanStreamOptions(args [][]byte) (first int, block bool) {
	for i := 1; i < len(args); i++ {
		switch arg := args[i]; {
		case Is(arg, "streams"):
			return i + 1, block
		case Is(arg, "block"):
			block = true
			i++
		case Is(arg, "count"):
			i++
		case Is(arg, "group"):
			i += 2
		case !Is(arg, "noack"):
			return len(args), false
		}
	}
	return len(args), false
}

// The keys that SORT's BY and GET patterns name cannot be known from the arguments.
var (
	sortReadOnlyKeys = keys(key(1, RO|Access), KeySpec{Flags: RO | Access})
	sortKeys         = keys(key(1, RO|Access), KeySpec{Flags: RO | Access}, KeySpec{Flags: OW | Update, parse: sortDestination})
)

// sortDestination finds the key of the last STORE.
func sortDestination(args [][]byte) (span, bool) {
	var found span
	for i := 2; i+1 < len(args); i++ {
		switch arg := args[i]; {
		case Is(arg, "limit"):
			i += 2
		case Is(arg, "by"), Is(arg, "get"):
			i++
		case Is(arg, "store"):
			i++
			found = span{i, i + 1}
		}
	}
	return found, true
}

// geoRadiusKeys is the keys of a GEORADIUS variant whose options begin at index.
// Of all its STORE and STOREDIST options only the last counts.
func geoRadiusKeys(index int) []KeySpec {
	destination := func(keyword string, distances bool) KeySpec {
		parse := func(args [][]byte) (span, bool) {
			var found span
			for i := index; i+1 < len(args); i++ {
				if dist := Is(args[i], "storedist"); dist || Is(args[i], "store") {
					i++
					if found = (span{}); dist == distances {
						found = span{i, i + 1}
					}
				}
			}
			return found, true
		}
		return KeySpec{Flags: OW | Update, Index: index, Keyword: keyword, Step: 1, parse: parse}
	}
	return keys(key(1, RO|Access), destination("STORE", false), destination("STOREDIST", true))
}

// variableKey is a first argument that is used at most as flags say.
func variableKey(flags KeyFlag, refine func(args [][]byte) KeyFlag) []KeySpec {
	k := key(1, flags|VariableFlags)
	k.refine = refine
	return keys(k)
}

var setKey = variableKey(RW|Access|Update, func(args [][]byte) KeyFlag {
	has := func(option string) bool {
		return slices.ContainsFunc(args[min(3, len(args)):], func(arg []byte) bool { return Is(arg, option) })
	}
	switch {
	case has("get"):
		return RW | Access | Update
	case has("ifeq"), has("ifne"):
		return RW | Update
	}
	return OW | Update
})

var delexKey = variableKey(RW|Delete, func(args [][]byte) KeyFlag {
	if len(args) > 2 {
		return RW | Delete
	}
	return RM | Delete
})

var bitfieldKey = variableKey(RW|Access|Update, func(args [][]byte) KeyFlag {
	for i := 2; i < len(args); i++ {
		switch left := len(args) - i - 1; {
		case Is(args[i], "get") && left >= 2:
			i += 2
		case Is(args[i], "overflow") && left >= 1:
			i++
		default:
			return RW | Access | Update
		}
	}
	return RO | Access
})
