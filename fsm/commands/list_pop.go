package commands

import (
	"github.com/flotilla-kv/flotilla/fsm/resp"
	"github.com/flotilla-kv/flotilla/fsm/value"
)

func init() {
	register(map[string]Handler{
		"lpop":       listPop(value.Head),
		"rpop":       listPop(value.Tail),
		"blpop":      listBlockingPop(value.Head),
		"brpop":      listBlockingPop(value.Tail),
		"lmpop":      lmpop,
		"blmpop":     blmpop,
		"lmove":      metered(lmove),
		"blmove":     metered(blmove),
		"rpoplpush":  metered(rpoplpush),
		"brpoplpush": metered(brpoplpush),
	})
}

func listPopEvent(end value.End) string {
	if end == value.Head {
		return "lpop"
	}
	return "rpop"
}

// popFromList removes count elements from an end of key's list, and writes each.
func popFromList(c *Ctx, key []byte, list *value.List, end value.End, count int) {
	replyListElements(c, list.Cursor(end, 0), count)
	list.Drop(end, count)
	list.Shrink(c.Config)
	c.Keys.Changed(key, listPopEvent(end))
}

// popArrayFromList is popFromList for a count that may be too large, and writes an array.
func popArrayFromList(c *Ctx, key []byte, list *value.List, end value.End, count int) {
	count = min(count, list.Len())
	c.Out.Array(count)
	if count > 0 {
		popFromList(c, key, list, end, count)
	}
}

func listPop(end value.End) Handler {
	return func(c *Ctx, args [][]byte) (err error) {
		if len(args) > 3 {
			return errArity(listPopEvent(end))
		}
		count, hasCount := 1, len(args) == 3
		if hasCount {
			if count, err = parseAtLeast(args[2], 0, errNotPositive); err != nil {
				return err
			}
		}
		list, err := edit[*value.List](c, args[1])
		switch {
		case list == nil && hasCount:
			c.Out.NullArray()
		case list == nil:
			c.Out.Null()
		case hasCount:
			popArrayFromList(c, args[1], list, end, count)
		default:
			popFromList(c, args[1], list, end, 1)
		}
		return err
	}
}

func listBlockingPop(end value.End) Handler {
	return func(c *Ctx, args [][]byte) error {
		keys := args[1 : len(args)-1]
		timeout, err := parseTimeout(args[len(args)-1])
		if err != nil {
			return err
		}
		key, list, err := editFirst[*value.List](c, keys)
		if err != nil {
			return err
		}
		if list == nil {
			return c.blockOr(Wait{Keys: keys, Type: value.TypeList, Timeout: timeout, Args: args}, (*resp.Writer).NullArray)
		}
		c.Out.Array(2)
		c.Out.Bulk(key)
		popFromList(c, key, list, end, 1)
		return nil
	}
}

// A listMultiPop is what LMPOP and BLMPOP ask for.
type listMultiPop struct {
	keys  [][]byte
	end   value.End
	count int
}

func parseListMultiPop(args [][]byte) (listMultiPop, error) {
	keys, right, count, err := parseMultiPop(args, [2]string{"left", "right"})
	if right {
		return listMultiPop{keys, value.Tail, count}, err
	}
	return listMultiPop{keys, value.Head, count}, err
}

// try pops and replies, unless none of the keys exists.
func (p listMultiPop) try(c *Ctx) (done bool, err error) {
	key, list, err := editFirst[*value.List](c, p.keys)
	if list == nil {
		return false, err
	}
	c.Out.Array(2)
	c.Out.Bulk(key)
	popArrayFromList(c, key, list, p.end, p.count)
	return true, nil
}

func lmpop(c *Ctx, args [][]byte) error {
	pop, err := parseListMultiPop(args[1:])
	if err != nil {
		return err
	}
	done, err := pop.try(c)
	if !done {
		c.Out.NullArray()
	}
	return err
}

func blmpop(c *Ctx, args [][]byte) error {
	pop, err := parseListMultiPop(args[2:])
	if err != nil {
		return err
	}
	timeout, err := parseTimeout(args[1])
	if err != nil {
		return err
	}
	if done, err := pop.try(c); done || err != nil {
		return err
	}
	return c.blockOr(Wait{Keys: pop.keys, Type: value.TypeList, Timeout: timeout, Args: args}, (*resp.Writer).NullArray)
}

// A listMove is the ends between which LMOVE and its kin move an element. Each of those
// commands begins with its source and destination, and ends with its timeout if it has one.
type listMove struct{ from, to value.End }

func parseListMove(args [][]byte) (m listMove, err error) {
	if m.from, err = parseListEnd(args[3], "left", "right"); err == nil {
		m.to, err = parseListEnd(args[4], "left", "right")
	}
	return m, err
}

// try moves an element and replies with it, unless the source is absent.
func (m listMove) try(c *Ctx, sourceKey, destinationKey []byte) (done bool, err error) {
	source, err := edit[*value.List](c, sourceKey)
	if source == nil {
		return false, err
	}
	destination, err := editOrCreate(c, destinationKey, newList)
	if err != nil {
		return false, err
	}
	var buffer [256]byte
	cursor := source.Cursor(m.from, 0)
	elem := append(buffer[:0], cursor.Next()...)
	c.spend(len(elem), 2)
	source.Drop(m.from, 1)
	destination.Expect(1, len(elem), c.Config)
	destination.Push(m.to, elem, c.Config)
	source.Shrink(c.Config)
	c.Keys.Changed(destinationKey, listPushEvent(m.to))
	c.Keys.Changed(sourceKey, listPopEvent(m.from))
	c.Out.Bulk(elem)
	return true, nil
}

func (m listMove) now(c *Ctx, args [][]byte) error {
	done, err := m.try(c, args[1], args[2])
	if !done {
		c.Out.Null()
	}
	return err
}

func (m listMove) orWait(c *Ctx, args [][]byte) error {
	timeout, err := parseTimeout(args[len(args)-1])
	if err != nil {
		return err
	}
	if done, err := m.try(c, args[1], args[2]); done || err != nil {
		return err
	}
	return c.blockOr(Wait{Keys: args[1:2], Type: value.TypeList, Timeout: timeout, Args: args}, (*resp.Writer).Null)
}

func lmove(c *Ctx, args [][]byte) error {
	move, err := parseListMove(args)
	if err != nil {
		return err
	}
	return move.now(c, args)
}

func blmove(c *Ctx, args [][]byte) error {
	move, err := parseListMove(args)
	if err != nil {
		return err
	}
	return move.orWait(c, args)
}

func rpoplpush(c *Ctx, args [][]byte) error {
	return listMove{value.Tail, value.Head}.now(c, args)
}

func brpoplpush(c *Ctx, args [][]byte) error {
	return listMove{value.Tail, value.Head}.orWait(c, args)
}
