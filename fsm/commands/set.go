package commands

import (
	"bytes"

	"github.com/flotilla-kv/flotilla/fsm/value"
)

func init() {
	register(map[string]Handler{
		"sadd":        sadd,
		"scard":       scard,
		"sismember":   sismember,
		"smembers":    metered(smembers),
		"smismember":  smismember,
		"smove":       smove,
		"spop":        metered(spop),
		"srandmember": metered(srandmember),
		"srem":        srem,
		"sscan":       metered(sscan),
	})
}

func sadd(c *Ctx, args [][]byte) error {
	key, members := args[1], args[2:]
	set, err := editOrCreate(c, key, value.NewSet)
	if err != nil {
		return err
	}
	wasCompact, added := set.Compact(), 0
	set.Reserve(members, c.Config)
	for _, member := range members {
		if set.Add(member, c.Config) {
			added++
		}
	}
	if added > 0 {
		c.Keys.Changed(key, "sadd")
	} else if set.Compact() != wasCompact {
		c.Keys.Changed(key, noEvent)
	}
	c.Out.Int(added)
	return nil
}

func srem(c *Ctx, args [][]byte) error {
	return removeEach(c, args, (*value.Set).Remove, "srem")
}

func scard(c *Ctx, args [][]byte) error {
	set, err := read[*value.Set](c, args[1])
	c.Out.Int(set.Len())
	return err
}

func sismember(c *Ctx, args [][]byte) error {
	set, err := read[*value.Set](c, args[1])
	c.Out.Flag(set.Has(args[2]))
	return err
}

func smismember(c *Ctx, args [][]byte) error {
	set, err := read[*value.Set](c, args[1])
	if err != nil {
		return err
	}
	c.Out.Array(len(args[2:]))
	for _, member := range args[2:] {
		c.Out.Flag(set.Has(member))
	}
	return nil
}

func smembers(c *Ctx, args [][]byte) error {
	set, err := read[*value.Set](c, args[1])
	if err != nil {
		return err
	}
	replySet(c, set)
	return nil
}

// replySet writes the members of a set, which may be nil.
func replySet(c *Ctx, set *value.Set) {
	c.spend(set.Len(), elementSteps)
	c.Out.Set(set.Len())
	for member := range set.All() {
		c.Out.Bulk(member)
	}
}

func smove(c *Ctx, args [][]byte) error {
	from, to, member := args[1], args[2], args[3]
	source, err := edit[*value.Set](c, from)
	if source == nil {
		c.Out.Int(0)
		return err
	}
	if _, err := peek[*value.Set](c, to); err != nil {
		return err
	}
	if found := source.Has(member); !found || bytes.Equal(from, to) {
		c.Out.Flag(found)
		return nil
	}
	source.Remove(member)
	c.Keys.Changed(from, "srem")
	c.Keys.Settle() // An emptied source is announced as deleted before the target changes.
	target, err := editOrCreate(c, to, value.NewSet)
	if err == nil && target.Add(member, c.Config) {
		c.Keys.Changed(to, "sadd")
	}
	c.Out.Int(1)
	return err
}

func setPopulation(set *value.Set) population[[]byte] {
	return population[[]byte]{
		size: set.Len(), compact: set.Compact(), all: set.All(), random: set.Random,
		name: func(member []byte) []byte { return member },
	}
}

func srandmember(c *Ctx, args [][]byte) (err error) {
	var count int64
	if len(args) > 3 {
		return errSyntax
	}
	counted := len(args) == 3
	if counted {
		if count, err = parseNegatable(args[2]); err != nil {
			return err
		}
	}
	set, err := read[*value.Set](c, args[1])
	switch {
	case set == nil && counted:
		c.Out.Array(0)
	case set == nil:
		c.Out.Null()
	case counted:
		return setPopulation(set).sample(c, count, c.Out.Array, c.Out.Bulk)
	default:
		c.Out.Bulk(set.Random(c.Rand()))
	}
	return err
}

func spop(c *Ctx, args [][]byte) error {
	if len(args) > 3 {
		return errSyntax
	}
	if len(args) == 3 {
		return spopCount(c, args[1], args[2])
	}
	set, err := edit[*value.Set](c, args[1])
	if set == nil {
		c.Out.Null()
		return err
	}
	member := set.Random(c.Rand())
	c.Out.Bulk(member)
	set.Remove(member)
	c.Keys.Changed(args[1], "spop")
	return nil
}

// spopRepackRatio is how many members SPOP must take for each that it leaves before Redis
// builds the set afresh, which may make it compact again.
const spopRepackRatio = 5

func spopCount(c *Ctx, key, countArg []byte) error {
	count, err := parseAtLeast(countArg, 0, errNotPositive)
	if err != nil {
		return err
	}
	set, err := edit[*value.Set](c, key)
	if set == nil || count == 0 {
		c.Out.Set(0)
		return err
	}
	if count >= set.Len() {
		replySet(c, set)
		*set = value.Set{}
	} else if err := popMembers(c, set, count); err != nil {
		return err
	}
	c.Keys.Changed(key, "spop")
	return nil
}

// popMembers removes fewer members than the set has, and replies with them.
func popMembers(c *Ctx, set *value.Set, count int) error {
	popped := make([][]byte, 0, count)
	err := setPopulation(set).sample(c, int64(count), c.Out.Set, func(member []byte) {
		popped = append(popped, bytes.Clone(member))
	})
	if err != nil {
		return err
	}
	for _, member := range popped {
		c.Out.Bulk(member)
		set.Remove(member)
	}
	if !set.Compact() && set.Len()*spopRepackRatio <= count {
		set.Repack(c.Config)
	}
	return nil
}

func sscan(c *Ctx, args [][]byte) error {
	return scanElements(c, "sscan", args, func(set *value.Set, page *scanPage) uint64 {
		return set.Scan(page.cursor, page.count, func(member []byte) {
			if page.matches(member) {
				page.add(member)
			}
		})
	})
}
