package commands

import (
	"github.com/flotilla-kv/flotilla/fsm/resp"
	"github.com/flotilla-kv/flotilla/fsm/value"
)

func init() {
	register(map[string]Handler{
		"hexpire":      fieldExpirySet("hexpire", expiryInSeconds),
		"hpexpire":     fieldExpirySet("hpexpire", expiryInMillis),
		"hexpireat":    fieldExpirySet("hexpireat", expiryAtSeconds),
		"hpexpireat":   fieldExpirySet("hpexpireat", expiryAtMillis),
		"httl":         fieldExpiryGet(expiryInSeconds),
		"hpttl":        fieldExpiryGet(expiryInMillis),
		"hexpiretime":  fieldExpiryGet(expiryAtSeconds),
		"hpexpiretime": fieldExpiryGet(expiryAtMillis),
		"hpersist":     hpersist,
	})
}

// What the commands of field expiry say about each field.
const (
	fieldAbsent     = -2
	fieldPersistent = -1
	fieldSkipped    = 0
	fieldUpdated    = 1
	fieldDeleted    = 2
)

// parseFieldNames reads "FIELDS numfields field...", which is at least two arguments.
func parseFieldNames(args [][]byte, badCount resp.Error) ([][]byte, error) {
	if !is(args[0], "fields") {
		return nil, resp.Error("ERR Mandatory argument FIELDS is missing or not at the right position")
	}
	n, err := parseAtLeast(args[1], 1, badCount)
	if err == nil && n != len(args[2:]) {
		err = resp.Error("ERR The `numfields` parameter must match the number of arguments")
	}
	return args[2:], err
}

// A fieldExpiry is what HEXPIRE and its kin ask for.
type fieldExpiry struct {
	deadline int64
	when     expiryConditions
	names    [][]byte
}

// parseFieldExpiry reads the arguments after the key.
func parseFieldExpiry(c *Ctx, command string, form expiryForm, args [][]byte) (e fieldExpiry, err error) {
	if n, ok := resp.ParseInt(args[0]); ok && n < 0 {
		return e, resp.Error("ERR invalid expire time, must be >= 0")
	}
	if e.deadline, err = form.parse(c, args[0], command); err != nil {
		return e, err
	}
	if e.deadline > value.MaxFieldDeadline {
		return e, errExpireTime(command)
	}
	rest := args[1:]
	// FIELDS is by far the most common word here, and it is no condition.
	if !is(rest[0], "fields") {
		if when, err := parseExpiryConditions(rest[:1]); err == nil {
			e.when, rest = when, rest[1:]
		}
	}
	e.names, err = parseFieldNames(rest, "ERR Parameter `numFields` should be greater than 0")
	return e, err
}

func fieldExpirySet(command string, form expiryForm) Handler {
	return func(c *Ctx, args [][]byte) error {
		key := args[1]
		hash, err := edit[*value.Hash](c, key)
		if err != nil {
			return err
		}
		e, err := parseFieldExpiry(c, command, form, args[2:])
		if err != nil {
			return err
		}
		if hash != nil && hash.Compact() { // Each field is searched for, and moved to its place in order.
			if err := c.Charge(len(e.names), 2*elementSteps*hash.Len()); err != nil {
				return err
			}
		}
		converted := hash != nil && hash.AllowDeadlines()
		updated, deleted := false, false
		c.Out.Array(len(e.names))
		for _, name := range e.names {
			outcome := e.applyTo(hash, name, c.Keys.Now())
			updated, deleted = updated || outcome == fieldUpdated, deleted || outcome == fieldDeleted
			c.Out.Int(outcome)
		}
		switch {
		case deleted:
			c.Keys.Changed(key, "hdel")
		case updated:
			c.Keys.Changed(key, "hexpire")
		case converted:
			c.Keys.Changed(key, noEvent)
		}
		return nil
	}
}

func (e *fieldExpiry) applyTo(hash *value.Hash, name []byte, now int64) (outcome int) {
	switch field, found := hash.Get(name); {
	case !found:
		return fieldAbsent
	case !e.when.allow(field.Deadline, e.deadline):
		return fieldSkipped
	case e.deadline <= now:
		hash.Delete(name)
		return fieldDeleted
	default:
		hash.SetDeadline(name, e.deadline)
		return fieldUpdated
	}
}

// replyPerDeadline answers "FIELDS numfields field..." with a number for each field, which
// answer gives if the field has a deadline.
func replyPerDeadline(c *Ctx, hash *value.Hash, args [][]byte, answer func(name []byte, deadline int64) int64) error {
	names, err := parseFieldNames(args, "ERR Number of fields must be a positive integer")
	if err != nil {
		return err
	}
	c.Out.Array(len(names))
	for _, name := range names {
		switch field, found := hash.Get(name); {
		case !found:
			c.Out.Int(fieldAbsent)
		case field.Deadline == 0:
			c.Out.Int(fieldPersistent)
		default:
			c.Out.Int64(answer(name, field.Deadline))
		}
	}
	return nil
}

func fieldExpiryGet(form expiryForm) Handler {
	return func(c *Ctx, args [][]byte) error {
		hash, err := read[*value.Hash](c, args[1])
		if err != nil {
			return err
		}
		return replyPerDeadline(c, hash, args[2:], func(_ []byte, deadline int64) int64 {
			// In its last millisecond Redis still has a compact hash's field, but says here that it has not.
			if hash.Compact() && c.Keys.Reached(deadline) {
				return fieldAbsent
			}
			// Unlike a key's, a field's seconds are rounded up.
			return form.express(c, deadline, form.unitMs-1)
		})
	}
}

func hpersist(c *Ctx, args [][]byte) error {
	hash, err := edit[*value.Hash](c, args[1])
	if err != nil {
		return err
	}
	changed := false
	err = replyPerDeadline(c, hash, args[2:], func(name []byte, _ int64) int64 {
		hash.SetDeadline(name, 0)
		changed = true
		return fieldUpdated
	})
	if changed {
		c.Keys.Changed(args[1], "hpersist")
	}
	return err
}
