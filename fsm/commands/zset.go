package commands

import (
	"math"
	"math/rand/v2"
	"strconv"

	"github.com/flotilla-kv/flotilla/fsm/resp"
	"github.com/flotilla-kv/flotilla/fsm/value"
)

func init() {
	register(map[string]Handler{
		"zadd":        func(c *Ctx, args [][]byte) error { return zadd(c, args, zaddOptions{}) },
		"zincrby":     func(c *Ctx, args [][]byte) error { return zadd(c, args, zaddOptions{incr: true}) },
		"zrem":        zrem,
		"zcard":       zcard,
		"zscore":      zscore,
		"zmscore":     zmscore,
		"zrank":       func(c *Ctx, args [][]byte) error { return zrank(c, args, false) },
		"zrevrank":    func(c *Ctx, args [][]byte) error { return zrank(c, args, true) },
		"zrandmember": metered(zrandmember),
		"zscan":       metered(zscan),
	})
}

// emptyZSet stands for an absent key. Nothing ever writes to it.
var emptyZSet value.ZSet

// readZSet returns key's sorted set, which is empty if the key is absent.
func readZSet(c *Ctx, key []byte) (*value.ZSet, error) {
	z, err := read[*value.ZSet](c, key)
	if z == nil {
		z = &emptyZSet
	}
	return z, err
}

func newZSet() *value.ZSet { return &value.ZSet{} }

// beginZEntries starts a list of n entries, each to be written by replyZEntry.
func beginZEntries(c *Ctx, n int, withScores bool) {
	if withScores {
		c.Out.Pairs(n)
	} else {
		c.Out.Array(n)
	}
}

func replyZEntry(c *Ctx, e value.ZEntry, withScore bool) {
	if !withScore {
		c.Out.Bulk(e.Member)
		return
	}
	c.Out.Pair()
	c.Out.Bulk(e.Member)
	c.Out.Double(e.Score)
}

type zaddOptions struct{ nx, xx, gt, lt, ch, incr bool }

// parse reads the options at the start of args, and returns the rest.
func (o *zaddOptions) parse(args [][]byte) [][]byte {
	for ; len(args) > 0; args = args[1:] {
		switch arg := args[0]; {
		case is(arg, "nx"):
			o.nx = true
		case is(arg, "xx"):
			o.xx = true
		case is(arg, "gt"):
			o.gt = true
		case is(arg, "lt"):
			o.lt = true
		case is(arg, "ch"):
			o.ch = true
		case is(arg, "incr"):
			o.incr = true
		default:
			return args
		}
	}
	return nil
}

func zadd(c *Ctx, args [][]byte, o zaddOptions) error {
	pairs := o.parse(args[2:])
	switch {
	case len(pairs) == 0 || len(pairs)%2 != 0:
		return errSyntax
	case o.nx && o.xx:
		return resp.Error("ERR XX and NX options at the same time are not compatible")
	case o.nx && (o.gt || o.lt) || o.gt && o.lt:
		return resp.Error("ERR GT, LT, and/or NX options at the same time are not compatible")
	case o.incr && len(pairs) > 2:
		return resp.Error("ERR INCR option supports a single increment-element pair")
	}
	entries := make([]value.ZEntry, 0, 4)
	for ; len(pairs) > 0; pairs = pairs[2:] {
		score, err := parseFloat(pairs[0])
		if err != nil {
			return err
		}
		entries = append(entries, value.ZEntry{Member: pairs[1], Score: score})
	}
	return zaddEntries(c, args[1], entries, o)
}

// zaddEntries is ZADD once its arguments are read. With incr there is just one entry.
func zaddEntries(c *Ctx, key []byte, entries []value.ZEntry, o zaddOptions) error {
	z, err := editOrCreate(c, key, newZSet)
	if err != nil {
		return err
	}
	if existed := !z.Empty(); z.Expect(len(entries), c.Config) && existed {
		c.Keys.Changed(key, noEvent)
	}
	var added, moved int
	var score float64
	var allowed bool
	for _, e := range entries {
		old, found := z.Score(e.Member)
		if score = e.Score; o.incr && found && !o.nx {
			if score += old; math.IsNaN(score) {
				return resp.Error("ERR resulting score is not a number (NaN)")
			}
		}
		switch allowed = o.allows(found, old, score); {
		case allowed && !found:
			z.Add(e, c.Config)
			added++
		case allowed && score != old:
			z.Move(value.ZEntry{Member: e.Member, Score: old}, score)
			moved++
		}
	}
	if added+moved > 0 {
		c.Keys.Changed(key, o.event())
	}
	switch {
	case o.incr:
		replyScore(c, score, allowed)
	case o.ch:
		c.Out.Int(added + moved)
	default:
		c.Out.Int(added)
	}
	return nil
}

func (o *zaddOptions) allows(found bool, old, score float64) bool {
	if !found {
		return !o.xx
	}
	return !o.nx && (!o.gt || score > old) && (!o.lt || score < old)
}

func (o *zaddOptions) event() string {
	if o.incr {
		return "zincr"
	}
	return "zadd"
}

func replyScore(c *Ctx, score float64, found bool) {
	if found {
		c.Out.Double(score)
	} else {
		c.Out.Null()
	}
}

func zrem(c *Ctx, args [][]byte) error { return removeEach(c, args, (*value.ZSet).Remove, "zrem") }

func zcard(c *Ctx, args [][]byte) error {
	z, err := readZSet(c, args[1])
	c.Out.Int(z.Len())
	return err
}

func zscore(c *Ctx, args [][]byte) error {
	z, err := readZSet(c, args[1])
	score, found := z.Score(args[2])
	replyScore(c, score, found)
	return err
}

func zmscore(c *Ctx, args [][]byte) error {
	return replyPerMember(c, args, func(score float64, found bool) { replyScore(c, score, found) })
}

// replyPerMember answers "command key member...", with what reply makes of each member's score.
func replyPerMember(c *Ctx, args [][]byte, reply func(score float64, found bool)) error {
	z, err := readZSet(c, args[1])
	if err != nil {
		return err
	}
	c.Out.Array(len(args) - 2)
	for _, member := range args[2:] {
		reply(z.Score(member))
	}
	return nil
}

func zrank(c *Ctx, args [][]byte, reverse bool) error {
	withScore := len(args) == 4
	switch {
	case len(args) > 4:
		return errArity(string(args[0]))
	case withScore && !is(args[3], "withscore"):
		return errSyntax
	}
	z, err := readZSet(c, args[1])
	rank, score, found := z.Rank(args[2])
	if reverse {
		rank = z.Len() - 1 - rank
	}
	switch {
	case found && withScore:
		c.Out.Array(2)
		c.Out.Int(rank)
		c.Out.Double(score)
	case found:
		c.Out.Int(rank)
	case withScore:
		c.Out.NullArray()
	default:
		c.Out.Null()
	}
	return err
}

func zrandmember(c *Ctx, args [][]byte) (err error) {
	var count int64
	var withScores bool
	if len(args) > 2 {
		if count, withScores, err = parsePairSample(args[2:], "withscores"); err != nil {
			return err
		}
	}
	z, err := readZSet(c, args[1])
	random := func(rng *rand.Rand) value.ZEntry { return z.At(rng.IntN(z.Len())) }
	switch {
	case len(args) == 2 && z.Empty():
		c.Out.Null()
	case len(args) == 2:
		c.Out.Bulk(random(c.Rand()).Member)
	case z.Empty():
		c.Out.Array(0)
	default:
		members := population[value.ZEntry]{
			size: z.Len(), compact: z.Compact(), random: random,
			all:  z.Range(0, z.Len(), count >= int64(z.Len())), // Redis lists a whole set highest first.
			name: func(e value.ZEntry) []byte { return e.Member },
		}
		return members.sample(c, count,
			func(n int) { beginZEntries(c, n, withScores) },
			func(e value.ZEntry) { replyZEntry(c, e, withScores) })
	}
	return err
}

func zscan(c *Ctx, args [][]byte) error {
	return scanElements(c, "zscan", args, func(z *value.ZSet, page *scanPage) uint64 {
		var scratch [32]byte
		return uint64(z.Scan(uint32(page.cursor), page.count, func(e value.ZEntry) {
			if page.matches(e.Member) {
				page.add(e.Member)
				page.add(appendScannedScore(scratch[:0], e.Score, z.Compact()))
			}
		}))
	})
}

// appendScannedScore prints a score for ZSCAN, where Redis gives those of a large set 17 digits.
func appendScannedScore(dst []byte, score float64, compact bool) []byte {
	if compact || math.IsInf(score, 0) {
		return resp.AppendDouble(dst, score)
	}
	return strconv.AppendFloat(dst, score, 'g', 17, 64)
}
