package commands

import (
	"github.com/flotilla-kv/flotilla/fsm/resp"
	"github.com/flotilla-kv/flotilla/fsm/value"
)

func init() {
	register(map[string]Handler{
		"zpopmin":  func(c *Ctx, args [][]byte) error { return zpop(c, args, false) },
		"zpopmax":  func(c *Ctx, args [][]byte) error { return zpop(c, args, true) },
		"bzpopmin": func(c *Ctx, args [][]byte) error { return bzpop(c, args, false) },
		"bzpopmax": func(c *Ctx, args [][]byte) error { return bzpop(c, args, true) },
		"zmpop":    zmpop,
		"bzmpop":   bzmpop,
	})
}

// A zsetPop takes entries from one end of a sorted set.
type zsetPop struct {
	key     []byte
	z       *value.ZSet // Nil if there is nothing to take.
	count   int
	highest bool
}

// planZSetPop finds the first of keys that exists, to take up to count entries from.
func planZSetPop(c *Ctx, keys [][]byte, count int, highest bool) (zsetPop, error) {
	key, z, err := editFirst[*value.ZSet](c, keys)
	if z == nil {
		return zsetPop{}, err
	}
	return zsetPop{key, z, min(count, z.Len()), highest}, nil
}

// run removes the entries and writes each member and score, after header unless it is nil.
func (p *zsetPop) run(c *Ctx, header func(*resp.Writer)) {
	if p.count == 0 {
		return
	}
	start, event := 0, "zpopmin"
	if p.highest {
		start, event = p.z.Len()-p.count, "zpopmax"
	}
	for e := range p.z.Range(start, start+p.count, p.highest) {
		if header != nil {
			header(c.Out)
		}
		c.Out.Bulk(e.Member)
		c.Out.Double(e.Score)
	}
	p.z.RemoveRange(start, start+p.count)
	c.Keys.Changed(p.key, event)
}

func zpop(c *Ctx, args [][]byte, highest bool) (err error) {
	count, counted := 1, len(args) == 3
	if len(args) > 3 {
		return errSyntax
	}
	if counted {
		if count, err = parseAtLeast(args[2], 0, errNotPositive); err != nil {
			return err
		}
	}
	pop, err := planZSetPop(c, args[1:2], count, highest)
	if counted {
		c.Out.Pairs(pop.count)
		pop.run(c, (*resp.Writer).Pair)
	} else {
		c.Out.Array(2 * pop.count)
		pop.run(c, nil)
	}
	return err
}

func bzpop(c *Ctx, args [][]byte, highest bool) error {
	keys := args[1 : len(args)-1]
	timeout, err := parseTimeout(args[len(args)-1])
	if err != nil {
		return err
	}
	pop, err := planZSetPop(c, keys, 1, highest)
	switch {
	case err != nil:
		return err
	case pop.z == nil:
		return c.blockOr(Wait{Keys: keys, Type: value.TypeZSet, Timeout: timeout, Args: args}, (*resp.Writer).NullArray)
	}
	c.Out.Array(3)
	c.Out.Bulk(pop.key)
	pop.run(c, nil)
	return nil
}

var zsetEnds = [2]string{"min", "max"}

func zmpop(c *Ctx, args [][]byte) error {
	keys, highest, count, err := parseMultiPop(args[1:], zsetEnds)
	if err != nil {
		return err
	}
	pop, err := planZSetPop(c, keys, count, highest)
	if pop.z == nil {
		c.Out.NullArray()
	} else {
		pop.runWithKey(c)
	}
	return err
}

func bzmpop(c *Ctx, args [][]byte) error {
	keys, highest, count, err := parseMultiPop(args[2:], zsetEnds)
	if err != nil {
		return err
	}
	timeout, err := parseTimeout(args[1])
	if err != nil {
		return err
	}
	pop, err := planZSetPop(c, keys, count, highest)
	switch {
	case err != nil:
		return err
	case pop.z == nil:
		return c.blockOr(Wait{Keys: keys, Type: value.TypeZSet, Timeout: timeout, Args: args}, (*resp.Writer).NullArray)
	}
	pop.runWithKey(c)
	return nil
}

// runWithKey is run with the reply of ZMPOP.
func (p *zsetPop) runWithKey(c *Ctx) {
	c.Out.Array(2)
	c.Out.Bulk(p.key)
	c.Out.Array(p.count)
	p.run(c, func(w *resp.Writer) { w.Array(2) })
}
