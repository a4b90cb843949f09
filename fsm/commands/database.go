package commands

import (
	"bytes"

	"github.com/flotilla-kv/flotilla/fsm/keyspace"
	"github.com/flotilla-kv/flotilla/fsm/resp"
	"github.com/flotilla-kv/flotilla/slots"
)

// These commands cover one shard's part of a database. The router joins the parts.
func init() {
	register(map[string]Handler{
		"dbsize":                  databaseSize,
		"flushdb":                 databaseFlush,
		"flushall":                databaseFlushAll,
		"swapdb":                  databaseSwap,
		"randomkey":               databaseRandomKey,
		"keys":                    databaseKeys,
		"scan":                    databaseScan,
		"cluster|countkeysinslot": databaseCountKeysInSlot,
		"cluster|getkeysinslot":   databaseGetKeysInSlot,
	})
}

// databaseKeySteps is the price of visiting a key.
const databaseKeySteps = 8

// databaseChargeWalk pays for passing over every slot, and visiting up to count keys.
func databaseChargeWalk(c *Ctx, count int) error {
	return c.Charge(slots.Count+min(count, c.Keys.Len())*databaseKeySteps, 1)
}

func databaseSize(c *Ctx, _ [][]byte) error {
	c.Out.Int(c.Keys.Len())
	return nil
}

func databaseFlush(c *Ctx, args [][]byte) error {
	return databaseFlushRange(c, args[1:], c.Keys.DB, c.Keys.DB)
}

func databaseFlushAll(c *Ctx, args [][]byte) error {
	return databaseFlushRange(c, args[1:], 0, keyspace.Databases-1)
}

// databaseFlushRange treats SYNC and ASYNC alike: the keys go at once, and their memory later.
func databaseFlushRange(c *Ctx, options [][]byte, first, last uint8) error {
	if len(options) > 1 || (len(options) == 1 && !is(options[0], "sync") && !is(options[0], "async")) {
		return errSyntax
	}
	// The next write has to lay out a database's slots again.
	if err := databaseChargeWalk(c, 0); err != nil {
		return err
	}
	current := c.Keys.DB
	for c.Keys.DB = first; c.Keys.DB <= last; c.Keys.DB++ {
		c.Keys.Flush()
	}
	c.Keys.DB = current
	c.Out.OK()
	return nil
}

func databaseSwap(c *Ctx, args [][]byte) error {
	if !c.AnySlot {
		return resp.Error("ERR SWAPDB is not allowed in cluster mode")
	}
	var numbers [2]int64
	for i, which := range []string{"first", "second"} {
		var ok bool
		if numbers[i], ok = resp.ParseInt(args[1+i]); !ok || numbers[i] != int64(int32(numbers[i])) {
			return resp.Error("ERR invalid " + which + " DB index")
		}
	}
	if min(numbers[0], numbers[1]) < 0 || max(numbers[0], numbers[1]) >= keyspace.Databases {
		return resp.Error("ERR DB index is out of range")
	}
	c.Keys.Swap(uint8(numbers[0]), uint8(numbers[1]))
	c.Out.OK()
	return nil
}

func databaseRandomKey(c *Ctx, _ [][]byte) error {
	if err := databaseChargeWalk(c, 1); err != nil {
		return err
	}
	if key, found := c.Keys.RandomKey(c.Rand()); found {
		c.spend(len(key), databaseKeySteps) // It was hashed, to see if it has expired.
		c.Out.Bulk(key)
	} else {
		c.Out.Null()
	}
	return nil
}

func databaseKeys(c *Ctx, args [][]byte) error {
	if err := databaseChargeWalk(c, c.Keys.Len()); err != nil {
		return err
	}
	m := matcher{c: c, pattern: args[1]}
	if string(args[1]) == "*" {
		m.pattern = nil
	}
	mark, written := c.Out.Mark(), 0
	c.Keys.Each(func(key []byte, _ *keyspace.Item) {
		if m.matches(key) {
			c.Out.Bulk(key)
			written++
		}
	})
	c.Out.Insert(mark, (*resp.Writer).Array, written)
	return m.err
}

// databaseScan stops where the shard's run of slots does, so that the cursor it returns
// leads the router to the shard that owns the next slot.
func databaseScan(c *Ctx, args [][]byte) error {
	n, err := ParseCursor(args[1])
	if err != nil {
		return err
	}
	options, err := parseScanOptions("scan", args[2:])
	if err != nil {
		return err
	}
	if err := databaseChargeWalk(c, options.count); err != nil {
		return err
	}
	cursor, m := keyspace.Cursor(n), matcher{c: c, pattern: options.pattern}
	replyScan(c, func() (written int, next uint64) {
		slot, inRange := cursor.Slot()
		if !inRange {
			return 0, 0
		}
		cursor = c.Keys.Scan(cursor, c.Owned.EndOfRun(slot), options.count, func(key []byte, it *keyspace.Item) {
			if (options.typeName == nil || bytes.EqualFold(options.typeName, []byte(it.Type().String()))) && m.matches(key) {
				c.Out.Bulk(key)
				written++
			}
		})
		return written, uint64(cursor)
	})
	return m.err
}

func databaseCountKeysInSlot(c *Ctx, args [][]byte) error {
	slot, err := parseInt(args[2])
	if err != nil {
		return err
	}
	if slot < 0 || slot >= slots.Count {
		return resp.Error("ERR Invalid slot")
	}
	c.Out.Int(c.Keys.SlotLen(uint16(slot)))
	return nil
}

func databaseGetKeysInSlot(c *Ctx, args [][]byte) error {
	n, err := parseInt(args[2])
	if err != nil {
		return err
	}
	count, err := parseInt(args[3])
	if err != nil {
		return err
	}
	if n < 0 || n >= slots.Count || count < 0 {
		return resp.Error("ERR Invalid slot or number of keys")
	}
	slot, limit := uint16(n), int(count)
	mark, written := c.Out.Mark(), 0
	// Expired keys use up a step's count, so filling the reply may take several steps.
	for cursor := keyspace.CursorAt(slot); written < limit && cursor != keyspace.CursorAt(slot+1); {
		if err := c.Charge(min(limit-written, c.Keys.SlotLen(slot)), databaseKeySteps); err != nil {
			return err
		}
		cursor = c.Keys.Scan(cursor, slot, limit-written, func(key []byte, _ *keyspace.Item) {
			if written < limit {
				c.Out.Bulk(key)
				written++
			}
		})
	}
	c.Out.Insert(mark, (*resp.Writer).Array, written)
	return nil
}
