package commands

import (
	"iter"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/flotilla-kv/flotilla/fsm/resp"
)

// sampleSteps is the price of one random pick, which allows 8 million in a request.
const sampleSteps = 128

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
	n := min(int(count), p.size)
	if count < 0 {
		n = int(-count)
		if err := c.Charge(n, sampleSteps); err != nil {
			return err
		}
	}
	begin(n)
	switch {
	case n == 0:
	case count < 0 || n == 1:
		p.withRepeats(c, n, visit)
	case p.compact || n > p.size/8:
		p.inOnePass(c, n, visit)
	default:
		p.byRejection(c, n, visit)
	}
	return nil
}

func (p population[E]) withRepeats(c *Ctx, n int, visit func(E)) {
	rng, random := c.Rand(), p.random
	if p.compact && n > 2 {
		c.spend(p.size, printSteps)
		elements := slices.AppendSeq(make([]E, 0, p.size), p.all)
		random = func(rng *rand.Rand) E { return elements[rng.IntN(len(elements))] }
	}
	for range n {
		visit(random(rng))
	}
}

// inOnePass is selection sampling: Knuth's Algorithm S.
func (p population[E]) inOnePass(c *Ctx, n int, visit func(E)) {
	c.spend(p.size, 2*elementSteps)
	rng, left := c.Rand(), p.size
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
func (p population[E]) byRejection(c *Ctx, n int, visit func(E)) {
	seen := make(map[string]bool, n)
	for len(seen) < n {
		element := p.random(c.Rand())
		name := p.name(element)
		c.spend(1, 2*probeSteps+len(name))
		if !seen[string(name)] {
			seen[string(name)] = true
			visit(element)
		}
	}
}

// parsePairSample reads "count [option]" for HRANDFIELD and ZRANDMEMBER, where the option,
// such as "withvalues", asks for pairs.
func parsePairSample(args [][]byte, option string) (count int64, pairs bool, err error) {
	count, err = parseNegatable(args[0])
	switch pairs = len(args) > 1; {
	case err != nil:
	case len(args) > 2 || pairs && !is(args[1], option):
		err = errSyntax
	case pairs && max(count, -count) > math.MaxInt64/2:
		err = resp.Error("ERR value is out of range")
	}
	return count, pairs, err
}
