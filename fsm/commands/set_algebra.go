package commands

import (
	"cmp"
	"math"
	"slices"

	"github.com/flotilla-kv/flotilla/fsm/resp"
	"github.com/flotilla-kv/flotilla/fsm/value"
)

func init() {
	register(map[string]Handler{
		"sdiff":       replyCombined(setDifference),
		"sdiffstore":  storeCombined(setDifference, "sdiffstore"),
		"sinter":      sinter,
		"sintercard":  sintercard,
		"sinterstore": storeCombined(setIntersection, "sinterstore"),
		"sunion":      replyCombined(setUnion),
		"sunionstore": storeCombined(setUnion, "sunionstore"),
	})
}

// setProbeSteps is the cost of adding one member or looking for it: 33 million in a request.
const setProbeSteps = 32

// A setOperation makes a new set out of others, of which the absent ones are nil.
type setOperation func(c *Ctx, sets []*value.Set) (*value.Set, error)

func (operation setOperation) on(c *Ctx, keys [][]byte) (*value.Set, error) {
	sets, err := readSets(c, keys)
	if err != nil {
		return nil, err
	}
	return operation(c, sets)
}

func replyCombined(operation setOperation) Handler {
	return func(c *Ctx, args [][]byte) error {
		result, err := operation.on(c, args[1:])
		if err != nil {
			return err
		}
		return replySet(c, result)
	}
}

func storeCombined(operation setOperation, event string) Handler {
	return func(c *Ctx, args [][]byte) error {
		result, err := operation.on(c, args[2:])
		if err != nil {
			return err
		}
		c.Out.Int(result.Len())
		storeResult(c, args[1], result, event)
		return nil
	}
}

func readSets(c *Ctx, keys [][]byte) (sets []*value.Set, err error) {
	sets = make([]*value.Set, len(keys))
	for i, key := range keys {
		if sets[i], err = read[*value.Set](c, key); err != nil {
			return nil, err
		}
	}
	return sets, nil
}

// distinctSets returns the sets that exist, each once, so that naming one again costs nothing.
func distinctSets(sets []*value.Set) []*value.Set {
	seen := map[*value.Set]bool{nil: true}
	return slices.DeleteFunc(slices.Clone(sets), func(set *value.Set) bool {
		repeat := seen[set]
		seen[set] = true
		return repeat
	})
}

func totalMembers(sets []*value.Set) (total int) {
	for _, set := range sets {
		total += set.Len()
	}
	return total
}

func setUnion(c *Ctx, sets []*value.Set) (*value.Set, error) {
	sets = distinctSets(sets)
	if err := c.Charge(totalMembers(sets), setProbeSteps); err != nil {
		return nil, err
	}
	union := value.NewSet()
	for _, set := range sets {
		for member := range set.All() {
			union.Add(member, c.Config)
		}
	}
	return union, nil
}

// setDifference either filters the first set, or copies it and removes the others from the
// copy. The two leave different encodings and orders, so it chooses as Redis does.
func setDifference(c *Ctx, sets []*value.Set) (*value.Set, error) {
	first, others := sets[0], distinctSets(sets[1:])
	if first == nil || slices.Contains(others, first) {
		return value.NewSet(), nil
	}
	sets = slices.DeleteFunc(sets, func(set *value.Set) bool { return set == nil })
	if first.Len()*len(sets)/2 > totalMembers(sets) {
		return setWithout(c, first, others)
	}
	if err := c.Charge(first.Len()*max(len(others), 1), setProbeSteps); err != nil {
		return nil, err
	}
	difference := value.NewSet()
	for member := range first.All() {
		if !slices.ContainsFunc(others, func(other *value.Set) bool { return other.Has(member) }) {
			difference.Add(member, c.Config)
		}
	}
	return difference, nil
}

func setWithout(c *Ctx, first *value.Set, others []*value.Set) (*value.Set, error) {
	if err := c.Charge(totalMembers(others), setProbeSteps); err != nil {
		return nil, err
	}
	rest, err := setUnion(c, []*value.Set{first})
	if err != nil {
		return nil, err
	}
	for _, other := range others {
		for member := range other.All() {
			rest.Remove(member)
		}
	}
	return rest, nil
}

// intersectSets visits up to limit members that all the sets have, in the order of the
// smallest, and returns their number.
func intersectSets(c *Ctx, sets []*value.Set, limit int, visit func(member []byte)) (found int, err error) {
	if slices.Contains(sets, nil) {
		return 0, nil
	}
	sets = distinctSets(sets)
	slices.SortStableFunc(sets, func(a, b *value.Set) int { return cmp.Compare(a.Len(), b.Len()) })
	for member := range sets[0].All() {
		probes := 1
		for probes < len(sets) && sets[probes].Has(member) {
			probes++
		}
		if err := c.Charge(probes, setProbeSteps); err != nil {
			return 0, err
		}
		if probes == len(sets) {
			visit(member)
			if found++; found == limit {
				break
			}
		}
	}
	return found, nil
}

func setIntersection(c *Ctx, sets []*value.Set) (*value.Set, error) {
	var members [][]byte
	_, err := intersectSets(c, sets, math.MaxInt, func(member []byte) { members = append(members, member) })
	if err != nil {
		return nil, err
	}
	return value.SetOf(members, c.Config), nil
}

func sinter(c *Ctx, args [][]byte) error {
	sets, err := readSets(c, args[1:])
	if err != nil {
		return err
	}
	mark := c.Out.Mark()
	found, err := intersectSets(c, sets, math.MaxInt, c.Out.Bulk)
	c.Out.Insert(mark, (*resp.Writer).Set, found)
	return err
}

func sintercard(c *Ctx, args [][]byte) error {
	n, err := parseAtLeast(args[1], 1, "ERR numkeys should be greater than 0")
	if err != nil {
		return err
	}
	if n > len(args)-2 {
		return resp.Error("ERR Number of keys can't be greater than number of args")
	}
	limit := 0
	for options := args[2+n:]; len(options) > 0; options = options[2:] {
		if len(options) < 2 || !is(options[0], "limit") {
			return errSyntax
		}
		if limit, err = parseAtLeast(options[1], 0, "ERR LIMIT can't be negative"); err != nil {
			return err
		}
	}
	sets, err := readSets(c, args[2:2+n])
	if err != nil {
		return err
	}
	found, err := intersectSets(c, sets, cmp.Or(limit, math.MaxInt), func([]byte) {})
	c.Out.Int(found)
	return err
}
