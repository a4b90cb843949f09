package commands

import (
	"bytes"
	"math"

	"github.com/flotilla-kv/flotilla/fsm/keyspace"
	"github.com/flotilla-kv/flotilla/fsm/resp"
	"github.com/flotilla-kv/flotilla/fsm/value"
)

func init() {
	register(map[string]Handler{
		"del":             keyDel,
		"unlink":          keyDel,
		"exists":          keyExists,
		"touch":           keyExists,
		"type":            keyType,
		"rename":          keyRename,
		"renamenx":        keyRenameNX,
		"move":            keyMove,
		"copy":            metered(keyCopy),
		"object|encoding": keyEncoding,
		"object|freq":     keyFrequency,
		"object|idletime": keyIdleTime,
		"object|refcount": keyRefCount,
		"memory|usage":    keyMemoryUsage,
	})
}

const errSameKey resp.Error = "ERR source and destination objects are the same"

func keyDel(c *Ctx, args [][]byte) error {
	deleted := 0
	for _, key := range args[1:] {
		if c.Keys.Delete(key, "del") {
			deleted++
		}
	}
	c.Out.Int(deleted)
	return nil
}

func keyExists(c *Ctx, args [][]byte) error {
	count := 0
	for _, key := range args[1:] {
		if _, found := c.Keys.Read(key); found {
			count++
		}
	}
	c.Out.Int(count)
	return nil
}

func keyType(c *Ctx, args [][]byte) error {
	holds := value.TypeNone
	if it, found := c.Keys.Read(args[1]); found {
		holds = it.Type()
	}
	c.Out.Status(holds.String())
	return nil
}

// keyTransfer gives what from holds, which exists, to a key of a database. Each has its event.
func keyTransfer(c *Ctx, from, to []byte, db uint8, fromEvent, toEvent string) {
	it, _ := c.Keys.Edit(from)
	it.Packed = bytes.Clone(it.Packed)
	inDatabase(c, db, func() { c.Keys.Insert(to, it) })
	c.Keys.Delete(from, fromEvent)
	inDatabase(c, db, func() { c.Keys.Announce(to, toEvent) })
}

// inDatabase lets f reach the keys of another database.
func inDatabase(c *Ctx, db uint8, f func()) {
	db, c.Keys.DB = c.Keys.DB, db
	f()
	c.Keys.DB = db
}

// keyExistsIn reports whether another database has key.
func keyExistsIn(c *Ctx, db uint8, key []byte) (found bool) {
	inDatabase(c, db, func() { _, found = c.Keys.Get(key) })
	return found
}

func keyRename(c *Ctx, args [][]byte) error {
	_, err := keyRenameTo(c, args[1], args[2], true)
	c.Out.OK()
	return err
}

func keyRenameNX(c *Ctx, args [][]byte) error {
	renamed, err := keyRenameTo(c, args[1], args[2], false)
	c.Out.Flag(renamed)
	return err
}

func keyRenameTo(c *Ctx, from, to []byte, replace bool) (renamed bool, err error) {
	if _, found := c.Keys.Get(from); !found {
		return false, errNoSuchKey
	}
	if _, taken := c.Keys.Get(to); bytes.Equal(from, to) || (taken && !replace) {
		return false, nil
	}
	keyTransfer(c, from, to, c.Keys.DB, "rename_from", "rename_to")
	return true, nil
}

// ParseDatabase reads the number of a database.
func ParseDatabase(arg []byte) (uint8, error) {
	switch db, err := parseInt(arg); {
	case err != nil:
		return 0, err
	case db < math.MinInt32 || db > math.MaxInt32:
		return 0, resp.Error("ERR value is out of range, value must between -2147483648 and 2147483647")
	case db < 0 || db >= keyspace.Databases:
		return 0, resp.Error("ERR DB index is out of range")
	default:
		return uint8(db), nil
	}
}

func keyMove(c *Ctx, args [][]byte) error {
	key := args[1]
	db, err := ParseDatabase(args[2])
	if err != nil {
		return err
	}
	if db == c.Keys.DB {
		return errSameKey
	}
	_, found := c.Keys.Get(key)
	movable := found && !keyExistsIn(c, db, key)
	if movable {
		keyTransfer(c, key, key, db, "move_from", "move_to")
	}
	c.Out.Flag(movable)
	return nil
}

func parseCopyOptions(args [][]byte, current uint8) (db uint8, replace bool, err error) {
	for db = current; len(args) > 0 && err == nil; args = args[1:] {
		switch {
		case is(args[0], "replace"):
			replace = true
		case is(args[0], "db") && len(args) > 1:
			args = args[1:]
			db, err = ParseDatabase(args[0])
		default:
			err = errSyntax
		}
	}
	return db, replace, err
}

func keyCopy(c *Ctx, args [][]byte) error {
	from, to := args[1], args[2]
	db, replace, err := parseCopyOptions(args[3:], c.Keys.DB)
	if err != nil {
		return err
	}
	if db == c.Keys.DB && bytes.Equal(from, to) {
		return errSameKey
	}
	it, found := c.Keys.Read(from)
	if !found || (keyExistsIn(c, db, to) && !replace) {
		c.Out.Int(0)
		return nil
	}
	if it.Object != nil {
		c.spend(it.Object.Size(), 1) // The two share their chunks, but not on a replica that restores them.
		it.Object = it.Object.Clone()
	}
	inDatabase(c, db, func() {
		c.Keys.Insert(to, it)
		c.Keys.Announce(to, "copy_to")
	})
	c.Out.Int(1)
	return nil
}

func keyEncoding(c *Ctx, args [][]byte) error {
	if it, found := c.Keys.Get(args[2]); found {
		c.Out.BulkString(it.Encoding())
	} else {
		c.Out.Null()
	}
	return nil
}

// keyRefCount always counts one: no value belongs to two keys, not even a small integer.
func keyRefCount(c *Ctx, args [][]byte) error {
	if _, found := c.Keys.Get(args[2]); found {
		c.Out.Int(1)
	} else {
		c.Out.Null()
	}
	return nil
}

// keyMemoryUsage checks SAMPLES but has no use for it, as every value keeps count of its size.
func keyMemoryUsage(c *Ctx, args [][]byte) error {
	for options := args[3:]; len(options) > 0; options = options[2:] {
		if len(options) < 2 || !is(options[0], "samples") {
			return errSyntax
		}
		if samples, err := parseInt(options[1]); err != nil {
			return err
		} else if samples < 0 {
			return errSyntax
		}
	}
	if it, found := c.Keys.Get(args[2]); found {
		c.Out.Int(it.Size(args[2]))
	} else {
		c.Out.Null()
	}
	return nil
}
