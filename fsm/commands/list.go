package commands

import (
	"math"

	"github.com/flotilla-kv/flotilla/fsm/resp"
	"github.com/flotilla-kv/flotilla/fsm/value"
)

func init() {
	register(map[string]Handler{
		"lpush":   listPush(value.Head, true),
		"rpush":   listPush(value.Tail, true),
		"lpushx":  listPush(value.Head, false),
		"rpushx":  listPush(value.Tail, false),
		"llen":    llen,
		"lindex":  lindex,
		"lrange":  metered(lrange),
		"lpos":    metered(lpos),
		"lset":    lset,
		"linsert": metered(linsert),
		"lrem":    metered(lrem),
		"ltrim":   ltrim,
	})
}

func newList() *value.List { return &value.List{} }

func listPushEvent(end value.End) string {
	if end == value.Head {
		return "lpush"
	}
	return "rpush"
}

// listPush returns the handler that pushes at an end, and makes the list first if create is set.
func listPush(end value.End, create bool) Handler {
	return func(c *Ctx, args [][]byte) error {
		key, elems := args[1], args[2:]
		list, err := edit[*value.List](c, key)
		switch {
		case err != nil:
			return err
		case list == nil && !create:
			c.Out.Int(0)
			return nil
		case list == nil:
			list = newList()
			c.Keys.Create(key, list)
		}
		size := 0
		for _, elem := range elems {
			size += len(elem)
		}
		list.Expect(len(elems), size, c.Config)
		for _, elem := range elems {
			list.Push(end, elem, c.Config)
		}
		c.Keys.Changed(key, listPushEvent(end))
		c.Out.Int(list.Len())
		return nil
	}
}

func llen(c *Ctx, args [][]byte) error {
	list, err := read[*value.List](c, args[1])
	if list == nil {
		c.Out.Int(0)
		return err
	}
	c.Out.Int(list.Len())
	return nil
}

// parseListIndex reads a position, where -1 is the last, and reports whether list has it.
func parseListIndex(list *value.List, arg []byte) (index int, exists bool, err error) {
	n, err := parseInt(arg)
	if index = int(n); index < 0 {
		index += list.Len()
	}
	return index, err == nil && 0 <= index && index < list.Len(), err
}

func lindex(c *Ctx, args [][]byte) error {
	list, err := read[*value.List](c, args[1])
	if list == nil {
		c.Out.Null()
		return err
	}
	index, exists, err := parseListIndex(list, args[2])
	if !exists {
		c.Out.Null()
		return err
	}
	cursor := list.Cursor(value.Head, index)
	c.Out.Bulk(cursor.Next())
	return nil
}

// openListRange reads "key start stop", opens the list, and returns the part of it that is meant.
func openListRange(c *Ctx, args [][]byte, open func(*Ctx, []byte) (*value.List, error)) (list *value.List, first, count int, err error) {
	start, startOK := resp.ParseInt(args[2])
	stop, stopOK := resp.ParseInt(args[3])
	if !startOK || !stopOK {
		return nil, 0, 0, errNotInteger
	}
	if list, err = open(c, args[1]); list == nil {
		return nil, 0, 0, err
	}
	first, count = resolveRanks(int(start), int(stop), list.Len())
	return list, first, count, nil
}

func lrange(c *Ctx, args [][]byte) error {
	list, first, count, err := openListRange(c, args, read[*value.List])
	c.spend(count, elementSteps)
	c.Out.Array(count)
	if count > 0 {
		replyListElements(c, list.Cursor(value.Head, first), count)
	}
	return err
}

func replyListElements(c *Ctx, cursor value.ListCursor, count int) {
	for ; count > 0 && !c.Out.Dropped(); count-- {
		c.Out.Bulk(cursor.Next())
	}
}

func ltrim(c *Ctx, args [][]byte) error {
	list, first, count, err := openListRange(c, args, edit[*value.List])
	if list != nil {
		list.Drop(value.Head, first)
		list.Drop(value.Tail, list.Len()-count)
		list.Shrink(c.Config)
		c.Keys.Changed(args[1], "ltrim")
	}
	c.Out.OK()
	return err
}

func lset(c *Ctx, args [][]byte) error {
	list, err := edit[*value.List](c, args[1])
	if err != nil {
		return err
	}
	if list == nil {
		return errNoSuchKey
	}
	index, exists, err := parseListIndex(list, args[2])
	if err != nil {
		return err
	}
	if !exists {
		return resp.Error("ERR index out of range")
	}
	list.Expect(1, len(args[3]), c.Config)
	list.Set(index, args[3], c.Config)
	list.Shrink(c.Config)
	c.Keys.Changed(args[1], "lset")
	c.Out.OK()
	return nil
}

// spendOnListSearch pays for comparing elem with so many elements.
func spendOnListSearch(c *Ctx, elem []byte, compared int) {
	const bytesPerStep = 8
	c.spend(compared, elementSteps+len(elem)/bytesPerStep)
}

func linsert(c *Ctx, args [][]byte) error {
	key, pivot, elem := args[1], args[3], args[4]
	side, err := parseListEnd(args[2], "before", "after")
	if err != nil {
		return err
	}
	list, err := edit[*value.List](c, key)
	if list == nil {
		c.Out.Int(0)
		return err
	}
	for index := range list.Positions(pivot, value.Head, list.Len()) {
		spendOnListSearch(c, pivot, index+1)
		list.Expect(1, len(elem), c.Config)
		list.Insert(index, side, elem, c.Config)
		c.Keys.Changed(key, "linsert")
		c.Out.Int(list.Len())
		return nil
	}
	spendOnListSearch(c, pivot, list.Len())
	c.Out.Int(-1)
	return nil
}

// parseListEnd reads one of two words, which stand for the head and the tail.
func parseListEnd(arg []byte, head, tail string) (value.End, error) {
	switch {
	case is(arg, head):
		return value.Head, nil
	case is(arg, tail):
		return value.Tail, nil
	}
	return value.Head, errSyntax
}

// parseListDistance reads a number that counts from the tail if it is negative.
func parseListDistance(arg []byte) (value.End, int, error) {
	n, err := parseNegatable(arg)
	if n < 0 {
		return value.Tail, int(-n), err
	}
	return value.Head, int(n), err
}

// zeroIsAll returns a limit for which zero means none.
func zeroIsAll(limit int) int {
	if limit == 0 {
		return math.MaxInt
	}
	return limit
}

func lrem(c *Ctx, args [][]byte) error {
	from, limit, err := parseListDistance(args[2])
	if err != nil {
		return err
	}
	list, err := edit[*value.List](c, args[1])
	if list == nil {
		c.Out.Int(0)
		return err
	}
	removed, compared := list.Remove(args[3], from, zeroIsAll(limit))
	spendOnListSearch(c, args[3], compared)
	if removed > 0 {
		list.Shrink(c.Config)
		c.Keys.Changed(args[1], "lrem")
	}
	c.Out.Int(removed)
	return nil
}

type lposOptions struct {
	from     value.End
	rank     int
	count    int
	hasCount bool
	maxLen   int
}

const errLposRank resp.Error = "ERR RANK can't be zero: use 1 to start from the first match, " +
	"2 from the second ... or use negative to start from the end of the list"

func parseLposOptions(args [][]byte) (o lposOptions, err error) {
	o = lposOptions{rank: 1, count: 1}
	for ; len(args) > 0 && err == nil; args = args[2:] {
		switch {
		case len(args) < 2:
			return o, errSyntax
		case is(args[0], "rank"):
			if o.from, o.rank, err = parseListDistance(args[1]); err == nil && o.rank == 0 {
				err = errLposRank
			}
		case is(args[0], "count"):
			o.hasCount = true
			o.count, err = parseAtLeast(args[1], 0, "ERR COUNT can't be negative")
		case is(args[0], "maxlen"):
			o.maxLen, err = parseAtLeast(args[1], 0, "ERR MAXLEN can't be negative")
		default:
			err = errSyntax
		}
	}
	return o, err
}

func lpos(c *Ctx, args [][]byte) error {
	o, err := parseLposOptions(args[3:])
	if err != nil {
		return err
	}
	list, err := read[*value.List](c, args[1])
	if err != nil {
		return err
	}
	mark, found := c.Out.Mark(), 0
	if list != nil {
		compared := min(list.Len(), zeroIsAll(o.maxLen))
		for index := range list.Positions(args[2], o.from, compared) {
			if o.rank--; o.rank > 0 {
				continue
			}
			c.Out.Int(index)
			if found++; found == o.count {
				compared = list.Distance(o.from, index) + 1
				break
			}
		}
		spendOnListSearch(c, args[2], compared)
	}
	if o.hasCount {
		c.Out.Insert(mark, (*resp.Writer).Array, found)
	} else if found == 0 {
		c.Out.Null()
	}
	return nil
}
