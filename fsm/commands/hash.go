package commands

import (
	"strconv"

	"github.com/flotilla-kv/flotilla/fsm/resp"
	"github.com/flotilla-kv/flotilla/fsm/value"
)

func init() {
	register(map[string]Handler{
		"hdel":         hdel,
		"hexists":      hexists,
		"hget":         hget,
		"hgetall":      metered(listFields((*resp.Writer).Map, writeField)),
		"hincrby":      hincrby,
		"hincrbyfloat": hincrbyfloat,
		"hkeys":        metered(listFields((*resp.Writer).Array, func(out *resp.Writer, f value.Field) { out.Bulk(f.Name) })),
		"hlen":         hlen,
		"hmget":        hmget,
		"hmset":        hmset,
		"hrandfield":   metered(hrandfield),
		"hscan":        metered(hscan),
		"hset":         hset,
		"hsetnx":       hsetnx,
		"hstrlen":      hstrlen,
		"hvals":        metered(listFields((*resp.Writer).Array, func(out *resp.Writer, f value.Field) { out.Bulk(f.Value) })),
	})
}

func hset(c *Ctx, args [][]byte) error {
	added, err := putFields(c, "hset", args[1], args[2:])
	c.Out.Int(added)
	return err
}

func hmset(c *Ctx, args [][]byte) error {
	_, err := putFields(c, "hmset", args[1], args[2:])
	c.Out.OK()
	return err
}

// putFields writes pairs of name and value, which lose any deadline.
func putFields(c *Ctx, command string, key []byte, pairs [][]byte) (added int, err error) {
	if len(pairs)%2 != 0 {
		return 0, errArity(command)
	}
	hash, err := editOrCreate(c, key, value.NewHash)
	if err != nil {
		return 0, err
	}
	hash.Reserve(len(pairs)/2, c.Config)
	for ; len(pairs) > 0; pairs = pairs[2:] {
		if hash.Put(value.Field{Name: pairs[0], Value: pairs[1]}, c.Config) {
			added++
		}
	}
	c.Keys.Changed(key, "hset")
	return added, nil
}

func hsetnx(c *Ctx, args [][]byte) error {
	hash, err := peek[*value.Hash](c, args[1])
	_, found := hash.Get(args[2])
	if err == nil && !found {
		_, err = putFields(c, "hsetnx", args[1], args[2:])
	}
	c.Out.Flag(!found)
	return err
}

func hdel(c *Ctx, args [][]byte) error { return removeEach(c, args, (*value.Hash).Delete, "hdel") }

func hincrby(c *Ctx, args [][]byte) error {
	increment, err := parseInt(args[3])
	if err != nil {
		return err
	}
	hash, field, err := editNumberField(c, args[1], args[2])
	if err != nil {
		return err
	}
	n, ok := resp.ParseInt(field.Value)
	if !ok {
		return resp.Error("ERR hash value is not an integer")
	}
	if n, err = addInts(n, increment); err != nil {
		return err
	}
	var digits [20]byte
	hash.Put(value.Field{Name: args[2], Value: strconv.AppendInt(digits[:0], n, 10), Deadline: field.Deadline}, c.Config)
	c.Keys.Changed(args[1], "hincrby")
	c.Out.Int64(n)
	return nil
}

func hincrbyfloat(c *Ctx, args [][]byte) error {
	increment, err := readLongDouble(c, args[3], errNotFloat)
	if err != nil {
		return err
	}
	if increment.IsInf() {
		return resp.Error("ERR value is NaN or Infinity")
	}
	hash, field, err := editNumberField(c, args[1], args[2])
	if err != nil {
		return err
	}
	n, err := readLongDouble(c, field.Value, "ERR hash value is not a float")
	if err != nil {
		return err
	}
	sum, err := addLongDoubles(n, increment)
	if err != nil {
		return err
	}
	hash.Put(value.Field{Name: args[2], Value: sum, Deadline: field.Deadline}, c.Config)
	c.Keys.Changed(args[1], "hincrbyfloat")
	c.Out.Bulk(sum)
	return nil
}

// editNumberField returns a field that is to be added to. An absent one holds zero.
func editNumberField(c *Ctx, key, name []byte) (*value.Hash, value.Field, error) {
	hash, err := editOrCreate(c, key, value.NewHash)
	field, found := hash.Get(name)
	if !found {
		field.Value = []byte("0")
	}
	return hash, field, err
}

func readField(c *Ctx, key, name []byte) (field value.Field, found bool, err error) {
	hash, err := read[*value.Hash](c, key)
	field, found = hash.Get(name)
	return field, found, err
}

func hget(c *Ctx, args [][]byte) error {
	hash, err := read[*value.Hash](c, args[1])
	replyFieldValue(c, hash, args[2])
	return err
}

func hmget(c *Ctx, args [][]byte) error {
	hash, err := read[*value.Hash](c, args[1])
	if err != nil {
		return err
	}
	c.Out.Array(len(args[2:]))
	for _, name := range args[2:] {
		replyFieldValue(c, hash, name)
	}
	return nil
}

func replyFieldValue(c *Ctx, hash *value.Hash, name []byte) {
	if field, found := hash.Get(name); found {
		c.Out.Bulk(field.Value)
	} else {
		c.Out.Null()
	}
}

func hexists(c *Ctx, args [][]byte) error {
	_, found, err := readField(c, args[1], args[2])
	c.Out.Flag(found)
	return err
}

func hstrlen(c *Ctx, args [][]byte) error {
	field, _, err := readField(c, args[1], args[2])
	c.Out.Int(len(field.Value))
	return err
}

func hlen(c *Ctx, args [][]byte) error {
	hash, err := read[*value.Hash](c, args[1])
	c.Out.Int(hash.Len())
	return err
}

// listFields makes the handler of a command that shows something of every field.
func listFields(header func(*resp.Writer, int), write func(*resp.Writer, value.Field)) Handler {
	return func(c *Ctx, args [][]byte) error {
		hash, err := read[*value.Hash](c, args[1])
		if err != nil {
			return err
		}
		c.spend(hash.Len(), 2*elementSteps)
		header(c.Out, hash.Len())
		for field := range hash.All() {
			write(c.Out, field)
		}
		return nil
	}
}

func writeField(out *resp.Writer, f value.Field) {
	out.Bulk(f.Name)
	out.Bulk(f.Value)
}

func hrandfield(c *Ctx, args [][]byte) error {
	if len(args) > 2 {
		return hrandfieldCount(c, args[1], args[2:])
	}
	hash, err := read[*value.Hash](c, args[1])
	if hash == nil {
		c.Out.Null()
		return err
	}
	c.Out.Bulk(hash.Random(c.Rand()).Name)
	return nil
}

func hrandfieldCount(c *Ctx, key []byte, options [][]byte) error {
	count, withValues, err := parsePairSample(options, "withvalues")
	if err != nil {
		return err
	}
	hash, err := read[*value.Hash](c, key)
	if hash == nil {
		c.Out.Array(0)
		return err
	}
	fields := population[value.Field]{
		size: hash.Len(), compact: hash.Compact(), all: hash.All(), random: hash.Random,
		name: func(f value.Field) []byte { return f.Name },
	}
	if !withValues {
		return fields.sample(c, count, c.Out.Array, func(f value.Field) { c.Out.Bulk(f.Name) })
	}
	return fields.sample(c, count, c.Out.Pairs, func(f value.Field) {
		c.Out.Pair()
		writeField(c.Out, f)
	})
}

func hscan(c *Ctx, args [][]byte) error {
	return scanElements(c, "hscan", args, func(hash *value.Hash, page *scanPage) uint64 {
		return hash.Scan(page.cursor, page.count, func(f value.Field) {
			if !page.matches(f.Name) {
				return
			}
			if page.add(f.Name); !page.noValues {
				page.add(f.Value)
			}
		})
	})
}
