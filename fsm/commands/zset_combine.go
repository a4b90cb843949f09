package commands

import (
	"bytes"
	"cmp"
	"iter"
	"math"
	"slices"

	"github.com/flotilla-kv/flotilla/fsm/resp"
	"github.com/flotilla-kv/flotilla/fsm/value"
)

func init() {
	register(map[string]Handler{
		"zunion":      metered(zcombination{op: zunion, output: zoutputList}.run),
		"zunionstore": metered(zcombination{op: zunion, output: zoutputStore}.run),
		"zinter":      metered(zcombination{op: zinter, output: zoutputList}.run),
		"zinterstore": metered(zcombination{op: zinter, output: zoutputStore}.run),
		"zintercard":  metered(zcombination{op: zinter, output: zoutputCard}.run),
		"zdiff":       metered(zcombination{op: zdiff, output: zoutputList}.run),
		"zdiffstore":  metered(zcombination{op: zdiff, output: zoutputStore}.run),
	})
}

// The two halves of a command's name.
const (
	zunion, zinter, zdiff                  = "zunion", "zinter", "zdiff"
	zoutputList, zoutputStore, zoutputCard = "", "store", "card"
)

// A zsource is one input of a combination: a sorted set, a set, whose scores are 1, or neither.
type zsource struct {
	object value.Value // Nil for an absent key.
	length int
	weight float64
}

func readZSource(c *Ctx, key []byte) (zsource, error) {
	switch it, found := c.Keys.Read(key); object := it.Object.(type) {
	case *value.ZSet:
		return zsource{object, object.Len(), 1}, nil
	case *value.Set:
		return zsource{object, object.Len(), 1}, nil
	default:
		if found {
			return zsource{}, errWrongType
		}
		return zsource{}, nil
	}
}

// steps is the price of finding or adding each of the members.
func (s *zsource) steps() int {
	if s.object == nil {
		return 0
	}
	return s.length*probeSteps + s.object.Size()
}

// each yields the entries, with their weight applied.
func (s *zsource) each(yield func(value.ZEntry) bool) {
	switch object := s.object.(type) {
	case *value.ZSet:
		for e := range object.All() {
			if e.Score = zeroIfNaN(float64(e.Score * s.weight)); !yield(e) {
				return
			}
		}
	case *value.Set:
		for member := range object.All() {
			if !yield(value.ZEntry{Member: member, Score: s.weight}) {
				return
			}
		}
	}
}

// score returns a member's weighted score. That is NaN for infinity times zero.
func (s *zsource) score(member []byte) (float64, bool) {
	switch object := s.object.(type) {
	case *value.ZSet:
		score, found := object.Score(member)
		return float64(score * s.weight), found // The conversion forbids a fused multiply-add.
	case *value.Set:
		return s.weight, object.Has(member)
	}
	return 0, false
}

func zeroIfNaN(f float64) float64 {
	if math.IsNaN(f) {
		return 0
	}
	return f
}

// A zaggregate folds one more score into a member's total.
type zaggregate func(total, score float64) float64

func zsum(total, score float64) float64 { return zeroIfNaN(total + score) }

// Unlike the built-in min and max, these pass over NaN and do not tell -0 from 0.

func zmin(total, score float64) float64 {
	if score < total {
		return score
	}
	return total
}

func zmax(total, score float64) float64 { return -zmin(-total, -score) }

var zaggregates = map[string]zaggregate{"sum": zsum, "min": zmin, "max": zmax}

// A zcombination is a union, intersection or difference.
type zcombination struct {
	op, output string

	sources    []zsource
	aggregate  zaggregate
	withScores bool
	limit      int // For ZINTERCARD. Zero for none.
}

func (z zcombination) run(c *Ctx, args [][]byte) error {
	rest := args[1:]
	if z.output == zoutputStore {
		rest = args[2:]
	}
	if err := z.parse(c, rest); err != nil {
		return err
	}
	if z.op != zdiff {
		// Besides making an intersection quick, this is the order in which Redis rounds its sums.
		slices.SortStableFunc(z.sources, func(a, b zsource) int { return cmp.Compare(a.length, b.length) })
	}
	if err := z.pay(c); err != nil {
		return err
	}
	if z.output == zoutputCard {
		c.Out.Int(z.count())
		return nil
	}
	entries := z.entries()
	c.spend(len(entries), orderSteps)
	slices.SortFunc(entries, value.ZEntry.Compare)
	if z.output == zoutputStore {
		storeZEntries(c, args[1], entries, z.op+z.output)
		return nil
	}
	beginZEntries(c, len(entries), z.withScores)
	for _, e := range entries {
		replyZEntry(c, e, z.withScores)
	}
	return nil
}

// parse reads "numkeys key... option...", and looks the keys up.
func (z *zcombination) parse(c *Ctx, args [][]byte) error {
	n, err := parseInt(args[0])
	switch {
	case err != nil:
		return err
	case n < 1:
		return resp.Error("ERR at least 1 input key is needed for '" + z.op + z.output + "' command")
	case n >= int64(len(args)):
		return errSyntax
	}
	z.aggregate = zsum
	z.sources, err = readEach(c, args[1:1+n], readZSource)
	for options := args[1+n:]; len(options) > 0 && err == nil; {
		options, err = z.parseOption(options[0], options[1:])
	}
	return err
}

// parseOption reads one option, and returns the arguments that follow its own.
func (z *zcombination) parseOption(name []byte, args [][]byte) (rest [][]byte, err error) {
	switch scored := z.op != zdiff && z.output != zoutputCard; {
	case is(name, "weights") && scored && len(args) >= len(z.sources):
		for i := range z.sources {
			if z.sources[i].weight, err = parseFloat(args[i]); err != nil {
				return nil, resp.Error("ERR weight value is not a float")
			}
		}
		return args[len(z.sources):], nil
	case is(name, "aggregate") && scored && len(args) > 0:
		if z.aggregate = zaggregates[string(bytes.ToLower(args[0]))]; z.aggregate != nil {
			return args[1:], nil
		}
	case is(name, "withscores") && z.output == zoutputList:
		z.withScores = true
		return args, nil
	case is(name, "limit") && z.output == zoutputCard && len(args) > 0:
		z.limit, err = parseAtLeast(args[0], 0, "ERR LIMIT can't be negative")
		return args[1:], err
	}
	return nil, errSyntax
}

// pay refuses keys that are named again if they do not fit the budget. Other work is bounded by
// the keys' own size. An intersection looks in every source for the members of the first.
func (z *zcombination) pay(c *Ctx) error {
	seen, total := map[value.Value]bool{}, 0
	for _, s := range z.sources {
		steps := s.steps()
		if z.op == zinter || z.op == zdiff && !z.pooled(s) {
			steps = z.sources[0].steps()
		}
		if !seen[s.object] {
			seen[s.object], total = true, total+steps
		} else if err := c.Charge(1, steps); err != nil {
			return err
		}
	}
	c.spend(1, total)
	return nil
}

// entries returns the result, in no particular order.
func (z *zcombination) entries() []value.ZEntry {
	switch z.op {
	case zunion:
		return z.union()
	case zinter:
		return slices.Collect(z.intersection())
	}
	return z.difference()
}

func (z *zcombination) union() []value.ZEntry {
	largest := z.sources[len(z.sources)-1].length
	entries, places := make([]value.ZEntry, 0, largest), make(map[string]int, largest)
	for _, s := range z.sources {
		for e := range s.each {
			if i, found := places[string(e.Member)]; found {
				entries[i].Score = z.aggregate(entries[i].Score, e.Score)
			} else {
				places[string(e.Member)], entries = len(entries), append(entries, e)
			}
		}
	}
	return entries
}

func (z *zcombination) intersection() iter.Seq[value.ZEntry] {
	return func(yield func(value.ZEntry) bool) {
	members:
		for e := range z.sources[0].each {
			for _, s := range z.sources[1:] {
				score, found := s.score(e.Member)
				if !found {
					continue members
				}
				e.Score = z.aggregate(e.Score, score)
			}
			if !yield(e) {
				return
			}
		}
	}
}

func (z *zcombination) count() (n int) {
	for range z.intersection() {
		if n++; n == z.limit {
			break
		}
	}
	return n
}

// difference looks each member up in the large sources, and in one pool of the small ones, so
// that no source costs much more than its own size.
func (z *zcombination) difference() (entries []value.ZEntry) {
	var large []zsource
	pool := map[string]bool{}
	for _, s := range z.sources[1:] {
		if !z.pooled(s) {
			large = append(large, s)
			continue
		}
		for e := range s.each {
			pool[string(e.Member)] = true
		}
	}
	for e := range z.sources[0].each {
		has := func(s zsource) bool {
			_, found := s.score(e.Member)
			return found
		}
		if !pool[string(e.Member)] && !slices.ContainsFunc(large, has) {
			entries = append(entries, e)
		}
	}
	return entries
}

// pooled reports whether a source of a difference is much smaller than the first.
func (z *zcombination) pooled(s zsource) bool {
	const smallShare = 4
	return s.steps()*smallShare < z.sources[0].steps()
}
