package commands

import (
	"slices"

	"github.com/flotilla-kv/flotilla/fsm/resp"
	"github.com/flotilla-kv/flotilla/fsm/value"
)

func init() {
	register(map[string]Handler{
		"zrange":           metered(zrange{}.list),
		"zrevrange":        metered(zrange{kind: zrangeByRank, reverse: true}.list),
		"zrangebyscore":    metered(zrange{kind: zrangeByScore}.list),
		"zrevrangebyscore": metered(zrange{kind: zrangeByScore, reverse: true}.list),
		"zrangebylex":      metered(zrange{kind: zrangeByLex}.list),
		"zrevrangebylex":   metered(zrange{kind: zrangeByLex, reverse: true}.list),
		"zrangestore":      metered(zrangestore),
		"zcount":           zrangeCounter(zrangeByScore),
		"zlexcount":        zrangeCounter(zrangeByLex),
		"zremrangebyrank":  zrangeRemover(zrangeByRank, "zremrangebyrank"),
		"zremrangebyscore": zrangeRemover(zrangeByScore, "zremrangebyscore"),
		"zremrangebylex":   zrangeRemover(zrangeByLex, "zremrangebylex"),
	})
}

// parse reads two bounds and the options after them. If the range has no kind yet, the options
// choose that and its direction.
func (r *zrange) parse(args [][]byte, store bool) (withScores bool, err error) {
	open := r.kind == 0
	r.limit = -1
	for options := args[2:]; len(options) > 0; options = options[1:] {
		switch option := options[0]; {
		case is(option, "withscores") && !store:
			withScores = true
		case is(option, "limit") && len(options) > 2:
			offset, offsetOK := resp.ParseInt(options[1])
			limit, limitOK := resp.ParseInt(options[2])
			if !offsetOK || !limitOK {
				return false, errNotInteger
			}
			r.offset, r.limit, options = int(offset), int(limit), options[2:]
		case is(option, "rev") && open && !r.reverse:
			r.reverse = true
		case is(option, "byscore") && r.kind == 0:
			r.kind = zrangeByScore
		case is(option, "bylex") && r.kind == 0:
			r.kind = zrangeByLex
		default:
			return false, errSyntax
		}
	}
	if r.kind == 0 {
		r.kind = zrangeByRank
	}
	switch {
	case r.kind == zrangeByRank && r.limit != -1:
		return false, errSyntax + ", LIMIT is only supported in combination with either BYSCORE or BYLEX"
	case r.kind == zrangeByLex && withScores:
		return false, errSyntax + ", WITHSCORES not supported in combination with BYLEX"
	case r.kind != zrangeByRank && r.reverse:
		return withScores, r.parseBounds(args[1], args[0])
	}
	return withScores, r.parseBounds(args[0], args[1])
}

func (r zrange) list(c *Ctx, args [][]byte) error {
	withScores, err := r.parse(args[2:], false)
	if err != nil {
		return err
	}
	z, err := readZSet(c, args[1])
	start, end := r.ranks(z)
	c.spend(end-start, elementSteps)
	beginZEntries(c, end-start, withScores)
	for e := range z.Range(start, end, r.reverse) {
		replyZEntry(c, e, withScores)
	}
	return err
}

func zrangestore(c *Ctx, args [][]byte) error {
	var r zrange
	if _, err := r.parse(args[3:], true); err != nil {
		return err
	}
	source, err := readZSet(c, args[2])
	if err != nil {
		return err
	}
	start, end := r.ranks(source)
	entries := slices.AppendSeq(make([]value.ZEntry, 0, end-start), source.Range(start, end, false))
	storeZEntries(c, args[1], entries, "zrangestore")
	return nil
}

// storeZEntries makes key hold entries, which are in order, and replies with their number.
func storeZEntries(c *Ctx, key []byte, entries []value.ZEntry, event string) {
	z := value.NewZSet(entries, c.Config)
	c.spend(1, z.Len()*orderSteps+z.Size())
	storeResult(c, key, z, event)
	c.Out.Int(len(entries))
}

func zrangeCounter(kind zrangeKind) Handler {
	return func(c *Ctx, args [][]byte) error {
		r := zrange{kind: kind, limit: -1}
		if err := r.parseBounds(args[2], args[3]); err != nil {
			return err
		}
		z, err := readZSet(c, args[1])
		start, end := r.ranks(z)
		c.Out.Int(end - start)
		return err
	}
}

func zrangeRemover(kind zrangeKind, event string) Handler {
	return func(c *Ctx, args [][]byte) error {
		r := zrange{kind: kind, limit: -1}
		if err := r.parseBounds(args[2], args[3]); err != nil {
			return err
		}
		z, err := edit[*value.ZSet](c, args[1])
		var start, end int
		if z != nil {
			start, end = r.ranks(z)
		}
		if start < end {
			z.RemoveRange(start, end)
			c.Keys.Changed(args[1], event)
		}
		c.Out.Int(end - start)
		return err
	}
}
