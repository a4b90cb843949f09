package spec

import "github.com/flotilla-kv/flotilla/fsm/resp"

// A KeySpec says where some of a command's keys are, in the terms of COMMAND INFO.
// With neither Index nor Keyword it is what Redis calls unknown.
type KeySpec struct {
	Flags KeyFlag

	// The search begins at Index, or if Keyword is set, after that word at or past Index.
	Index   int
	Keyword string

	// If Counted is set, the search begins at a count, which that many keys follow. Otherwise
	// it begins at a key, and the last key is Last places on, or -Last from the end.
	Counted bool
	Last    int
	Step    int
	Limit   int // If 2, only the first half of the remaining arguments are keys.

	// parse finds keys that follow a keyword. A mere search could take an option's value
	// for the keyword, and so route by other keys than the handler uses.
	parse func(args [][]byte) (span, bool)
	// refine gives the true flags when they depend on the arguments.
	refine func(args [][]byte) KeyFlag
}

// A span is the arguments from first up to, but not including, end.
type span struct{ first, end int }

// key is the one key at index.
func key(index int, flags KeyFlag) KeySpec { return KeySpec{Flags: flags, Index: index, Step: 1} }

// keyRange is every step'th argument from index to last, which counts from the end.
func keyRange(index, last, step int, flags KeyFlag) KeySpec {
	return KeySpec{Flags: flags, Index: index, Last: last, Step: step}
}

// counted is the keys that follow their count, which is at index.
func counted(index int, flags KeyFlag) KeySpec {
	return KeySpec{Flags: flags, Index: index, Counted: true, Step: 1}
}

func keys(specs ...KeySpec) []KeySpec { return specs }

// Most commands have one key, their first argument.
var (
	inspectsKey = keys(key(1, RO))
	readsKey    = keys(key(1, RO|Access))
	updatesKey  = keys(key(1, RW|Update))
	editsKey    = keys(key(1, RW|Access|Update))
	addsToKey   = keys(key(1, RW|Insert))
	trimsKey    = keys(key(1, RW|Delete))
	popsKey     = keys(key(1, RW|Access|Delete))
)

// fixed reports whether the keys' places follow from the number of arguments alone.
func (k *KeySpec) fixed() bool { return k.Index > 0 && k.Keyword == "" && !k.Counted }

// locate finds k's keys, or reports that the arguments are malformed.
func (k *KeySpec) locate(args [][]byte) (span, bool) {
	if k.fixed() && k.Last < 0 && k.Index == len(args) { // Optional keys, such as PFMERGE's sources.
		return span{}, true
	}
	switch {
	case k.parse != nil:
		return k.parse(args)
	case k.Index == 0:
		return span{}, true
	case k.Index >= len(args):
		return span{}, false
	case k.Counted:
		n, ok := resp.ParseInt(args[k.Index])
		first := k.Index + 1
		return span{first, first + int(n)}, ok && n > 0 && n <= int64(len(args)-first)
	case k.Last < 0:
		return span{k.Index, len(args) + k.Last + 1}, true
	}
	end := k.Index + k.Last + 1
	return span{k.Index, end}, end <= len(args)
}

// AppendKeys appends the arguments that decide the slot: keys, and the channels of sharded
// pub/sub. It appends none if the arguments are malformed, which the handler will report.
func (c *Command) AppendKeys(dst, args [][]byte) [][]byte {
	before := len(dst)
	for i := range c.Keys {
		k := &c.Keys[i]
		s, ok := k.locate(args)
		if !ok {
			return dst[:before]
		}
		for at := s.first; at < s.end; at += max(k.Step, 1) {
			dst = append(dst, args[at])
		}
	}
	return dst
}

// A KeyUse is a key and what one command line does to it.
type KeyUse struct {
	Key   []byte
	Flags KeyFlag
}

// KeyUses returns the arguments that AppendKeys finds, each with its flags.
func (c *Command) KeyUses(args [][]byte) []KeyUse {
	var uses []KeyUse
	for _, k := range c.Keys {
		s, ok := k.locate(args)
		if !ok {
			return nil
		}
		if k.refine != nil {
			k.Flags = k.refine(args)
		}
		for at := s.first; at < s.end; at += max(k.Step, 1) {
			uses = append(uses, KeyUse{args[at], k.Flags})
		}
	}
	return uses
}

// KeyRange returns the first key's place, the last one's, and the step, as COMMAND has
// reported them since before key specs. It covers only the keys at fixed places.
func (c *Command) KeyRange() (first, last, step int) {
	for _, k := range c.Keys {
		if !k.fixed() {
			continue
		}
		if first == 0 {
			first, step = k.Index, k.Step
		}
		if last = k.Last; last >= 0 {
			last += k.Index
		}
	}
	return first, last, step
}

// MayBlock reports whether a command line may wait for a key to get data.
func (c *Command) MayBlock(args [][]byte) bool {
	if !c.Has(Blocking) || c.Scope != ScopeSlot {
		return false
	}
	if c.Categories&CatStream != 0 {
		_, block := scanStreamOptions(args)
		return block
	}
	return true
}
