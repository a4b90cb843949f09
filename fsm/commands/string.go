package commands

import (
	"bytes"
	"math"
	"strconv"

	"github.com/flotilla-kv/flotilla/fsm/keyspace"
	"github.com/flotilla-kv/flotilla/fsm/resp"
	"github.com/flotilla-kv/flotilla/fsm/value"
)

func init() {
	register(map[string]Handler{
		"get":         stringGet,
		"mget":        stringMGet,
		"getdel":      stringGetDel,
		"strlen":      stringStrlen,
		"getrange":    stringGetRange,
		"substr":      stringGetRange,
		"append":      stringAppend,
		"setrange":    stringSetRange,
		"incr":        func(c *Ctx, args [][]byte) error { return stringAdd(c, args[1], 1) },
		"decr":        func(c *Ctx, args [][]byte) error { return stringAdd(c, args[1], -1) },
		"incrby":      stringIncrBy,
		"decrby":      stringDecrBy,
		"incrbyfloat": stringIncrByFloat,
	})
}

const errStringTooLong resp.Error = "ERR string exceeds maximum allowed size (proto-max-bulk-len)"

// stringLen returns the length of a string item, which is zero for an absent key.
func stringLen(it *keyspace.Item) int {
	if s, ok := it.Object.(*value.String); ok {
		return s.Len()
	}
	return len(it.Packed)
}

// stringEquals reports whether a string item holds exactly b.
func stringEquals(it *keyspace.Item, b []byte) bool {
	return stringLen(it) == len(b) && bytes.Equal(bytesOf(*it), b)
}

// stringReplyRange writes the bytes of a string item from start up to end.
func stringReplyRange(c *Ctx, it *keyspace.Item, start, end int) {
	if s, ok := it.Object.(*value.String); ok {
		c.Out.BulkFrom(end-start, func(dst []byte) { s.ReadAt(dst, start) })
	} else {
		c.Out.Bulk(it.Packed[start:end])
	}
}

// stringReply writes a string item, or null if it was not found.
func stringReply(c *Ctx, it *keyspace.Item, found bool) {
	if found {
		stringReplyRange(c, it, 0, stringLen(it))
	} else {
		c.Out.Null()
	}
}

func stringGet(c *Ctx, args [][]byte) error {
	it, found, err := readString(c, args[1])
	stringReply(c, &it, found)
	return err
}

func stringMGet(c *Ctx, args [][]byte) error {
	c.Out.Array(len(args) - 1)
	for _, key := range args[1:] {
		it, found := c.Keys.Read(key)
		stringReply(c, &it, found && it.Type() == value.TypeString)
	}
	return nil
}

func stringGetDel(c *Ctx, args [][]byte) error {
	it, found, err := readString(c, args[1])
	stringReply(c, &it, found)
	if found {
		c.Keys.Delete(args[1], "del")
	}
	return err
}

func stringStrlen(c *Ctx, args [][]byte) error {
	it, _, err := readString(c, args[1])
	c.Out.Int(stringLen(&it))
	return err
}

func stringGetRange(c *Ctx, args [][]byte) error {
	first, err := parseInt(args[2])
	if err != nil {
		return err
	}
	last, err := parseInt(args[3])
	if err != nil {
		return err
	}
	it, _, err := readString(c, args[1])
	if err != nil {
		return err
	}
	start, count := resolveOffsets(first, last, stringLen(&it))
	if last < first && first < 0 { // Reversed, even if both lie before the string.
		count = 0
	}
	stringReplyRange(c, &it, start, start+count)
	return nil
}

func stringAppend(c *Ctx, args [][]byte) error {
	key, tail := args[1], args[2]
	it, found, err := peekString(c, key)
	if err != nil {
		return err
	}
	if found {
		return stringWriteAt(c, key, &it, tail, stringLen(&it), "append")
	}
	c.Keys.Put(key, keyspace.StringItem(tail, 0), "append")
	c.Out.Int(len(tail))
	return nil
}

func stringSetRange(c *Ctx, args [][]byte) error {
	key, patch := args[1], args[3]
	offset, err := parseInt(args[2])
	if err != nil {
		return err
	}
	if offset < 0 {
		return resp.Error("ERR offset is out of range")
	}
	it, _, err := peekString(c, key)
	if err != nil {
		return err
	}
	if len(patch) == 0 {
		c.Out.Int(stringLen(&it))
		return nil
	}
	if padding := int(offset) - stringLen(&it); padding > 0 && offset < value.MaxStringBytes {
		if err := c.Charge(padding, 1); err != nil {
			return err
		}
	}
	return stringWriteAt(c, key, &it, patch, int(offset), "setrange")
}

// stringWriteAt changes part of a string, and replies with its new length.
func stringWriteAt(c *Ctx, key []byte, it *keyspace.Item, b []byte, offset int, event string) error {
	if offset > value.MaxStringBytes-len(b) {
		return errStringTooLong
	}
	changeString(c, key, it, func(s *value.String) (string, bool) {
		s.WriteAt(b, offset)
		c.Out.Int(s.Len())
		return event, true
	})
	return nil
}

func stringIncrBy(c *Ctx, args [][]byte) error {
	increment, err := parseInt(args[2])
	if err != nil {
		return err
	}
	return stringAdd(c, args[1], increment)
}

func stringDecrBy(c *Ctx, args [][]byte) error {
	decrement, err := parseInt(args[2])
	if err != nil {
		return err
	}
	if decrement == math.MinInt64 {
		return resp.Error("ERR decrement would overflow")
	}
	return stringAdd(c, args[1], -decrement)
}

// stringNumber returns the text of the number that a string item should hold. An absent key
// holds zero, and a string too long to be any number is not copied.
func stringNumber(it *keyspace.Item, found bool) []byte {
	switch {
	case !found:
		return []byte("0")
	case stringLen(it) > maxLongDoubleBytes:
		return nil
	}
	return bytesOf(*it)
}

func stringAdd(c *Ctx, key []byte, increment int64) error {
	it, found, err := peekString(c, key)
	if err != nil {
		return err
	}
	n, err := parseInt(stringNumber(&it, found))
	if err != nil {
		return err
	}
	if n, err = addInts(n, increment); err != nil {
		return err
	}
	c.Keys.Put(key, keyspace.Item{Packed: strconv.AppendInt(c.digits[:0], n, 10), ExpireAt: it.ExpireAt}, "incrby")
	c.Out.Int64(n)
	return nil
}

func stringIncrByFloat(c *Ctx, args [][]byte) error {
	it, found, err := peekString(c, args[1])
	if err != nil {
		return err
	}
	old, err := readLongDouble(c, stringNumber(&it, found), errNotFloat)
	if err != nil {
		return err
	}
	increment, err := readLongDouble(c, args[2], errNotFloat)
	if err != nil {
		return err
	}
	sum, err := addLongDoubles(old, increment)
	if err != nil {
		return err
	}
	it = keyspace.StringItem(sum, it.ExpireAt)
	it.Textual = it.Object == nil
	c.Keys.Put(args[1], it, "incrbyfloat")
	c.Out.Bulk(sum)
	return nil
}
