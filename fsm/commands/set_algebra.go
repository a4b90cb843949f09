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
		"sdiff":       metered(replyCombined(setDifference)),
		"sdiffstore":  metered(storeCombined(setDifference, "sdiffstore")),
		"sinter":      metered(sinter),
		"sintercard":  metered(sintercard),
		"sinterstore": metered(storeCombined(setIntersection, "sinterstore")),
		"sunion":      metered(replyCombined(setUnion)),
		"sunionstore": metered(storeCombined(setUnion, "sunionstore")),
	})
}

// A setOperation makes a new set out of others, of which the absent ones are nil.
type setOperation func(c *Ctx, sets []*value.Set) (*value.Set, error)

func (operation setOperation) on(c *Ctx, keys [][]byte) (*value.Set, error) {
	sets, err := readEach(c, keys, read[*value.Set])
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
		replySet(c, result)
		return nil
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

// setProbeSteps is the price of adding each member of a set to another, or of looking for it there.
func setProbeSteps(set *value.Set) int { return set.Len()*probeSteps + set.Size() }

func setUnion(c *Ctx, sets []*value.Set) (*value.Set, error) {
	union := value.NewSet()
	for _, set := range distinctSets(sets) {
		c.spend(1, setProbeSteps(set))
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
	// Looking for every member in many sets can be far more work than all of them hold.
	const freePasses = 4
	excess := (len(others) - freePasses) * setProbeSteps(first)
	for _, other := range others {
		excess -= freePasses * setProbeSteps(other)
	}
	if err := c.Charge(max(excess, 0), 1); err != nil {
		return nil, err
	}
	c.spend(1+len(others), setProbeSteps(first))
	difference := value.NewSet()
	for member := range first.All() {
		if !slices.ContainsFunc(others, func(other *value.Set) bool { return other.Has(member) }) {
			difference.Add(member, c.Config)
		}
	}
	return difference, nil
}

func setWithout(c *Ctx, first *value.Set, others []*value.Set) (*value.Set, error) {

	rest, err := setUnion(c, []*value.Set{first})
	if err != nil {
		return nil, err
	}
	for _, other := range others {
		c.spend(1, setProbeSteps(other))
		for member := range other.All() {
			rest.Remove(member)
		}
	}
	return rest, nil
}

// intersectSets visits up to limit members that all the sets have, in the order of the
// smallest, and returns their number.
func intersectSets(c *Ctx, sets []*value.Set, limit int, visit func(member []byte)) (found int) {
	if slices.Contains(sets, nil) {
		return 0
	}
	sets = distinctSets(sets)
	slices.SortStableFunc(sets, func(a, b *value.Set) int { return cmp.Compare(a.Len(), b.Len()) })
	for member := range sets[0].All() {
		probes := 1
		for probes < len(sets) && sets[probes].Has(member) {
			probes++
		}
		c.spend(probes, probeSteps+len(member))
		if probes == len(sets) {
			visit(member)
			if found++; found == limit {
				break
			}
		}
	}
	return found
}

func setIntersection(c *Ctx, sets []*value.Set) (*value.Set, error) {
	var members [][]byte
	intersectSets(c, sets, math.MaxInt, func(member []byte) { members = append(members, member) })
	return value.SetOf(members, c.Config), nil
}

func sinter(c *Ctx, args [][]byte) error {
	sets, err := readEach(c, args[1:], read[*value.Set])
	if err != nil {
		return err
	}
	mark := c.Out.Mark()
	c.Out.Insert(mark, (*resp.Writer).Set, intersectSets(c, sets, math.MaxInt, c.Out.Bulk))
	return nil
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
	sets, err := readEach(c, args[2:2+n], read[*value.Set])
	if err != nil {
		return err
	}
	c.Out.Int(intersectSets(c, sets, cmp.Or(limit, math.MaxInt), func([]byte) {}))
	return nil
}
