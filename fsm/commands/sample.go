package commands

import (
	"iter"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/flotilla-kv/flotilla/fsm/resp"
)

const (
	// sampleSteps is the cost of one random pick, which allows 8 million in a request.
	sampleSteps = 128
	// listSteps is the cost of passing over one element of a collection.
	listSteps = 8
)

// A population is a collection, not empty, to draw random elements from. The elements that
// it gives must stay valid for as long as the collection does not change.
type population[E any] struct {
	size    int
	compact bool // Whether random takes linear time, so that one pass beats several picks.
	all     iter.Seq[E]
	random  func(*rand.Rand) E
	name    func(E) []byte // What tells elements apart.
}

// sample draws count distinct elements or, if count is negative, -count with repeats. It
// calls begin with their number and then visit with each, unless the budget refuses.
// A sample of everything, and a distinct one of a compact collection, keeps its order.
func (p population[E]) sample(c *Ctx, count int64, begin func(n int), visit func(E)) error {
	n, steps := min(int(count), p.size), listSteps
	if count < 0 {
		n, steps = int(-count), sampleSteps
	}
	if err := c.Charge(n, steps); err != nil {
		return err
	}
	begin(n)
	switch {
	case n == 0:
	case count < 0 || n == 1:
		p.withRepeats(c.Rand(), n, visit)
	case p.compact || n > p.size/8:
		p.inOnePass(c.Rand(), n, visit)
	default:
		p.byRejection(c.Rand(), n, visit)
	}
	return nil
}

func (p population[E]) withRepeats(rng *rand.Rand, n int, visit func(E)) {
	random := p.random
	if p.compact && n > 2 {
		elements := slices.AppendSeq(make([]E, 0, p.size), p.all)
		random = func(rng *rand.Rand) E { return elements[rng.IntN(len(elements))] }
	}
	for range n {
		visit(random(rng))
	}
}

// inOnePass is selection sampling: Knuth's Algorithm S.
func (p population[E]) inOnePass(rng *rand.Rand, n int, visit func(E)) {
	left := p.size
	for element := range p.all {
		if n == left || rng.IntN(left) < n {
			visit(element)
			if n--; n == 0 {
				return
			}
		}
		left--
	}
}

// byRejection is for a small share of the population, where few picks are repeats.
func (p population[E]) byRejection(rng *rand.Rand, n int, visit func(E)) {
	seen := make(map[string]bool, n)
	for len(seen) < n {
		if element := p.random(rng); !seen[string(p.name(element))] {
			seen[string(p.name(element))] = true
			visit(element)
		}
	}
}

// parsePairSample reads "count [option]" for HRANDFIELD and ZRANDMEMBER, where the option,
// such as "withvalues", asks for pairs.
func parsePairSample(args [][]byte, option string) (count int64, pairs bool, err error) {
	count, err = parseSampleCount(args[0])
	switch pairs = len(args) > 1; {
	case err != nil:
	case len(args) > 2 || pairs && !is(args[1], option):
		err = errSyntax
	case pairs && max(count, -count) > math.MaxInt64/2:
		err = resp.Error("ERR value is out of range")
	}
	return count, pairs, err
}
