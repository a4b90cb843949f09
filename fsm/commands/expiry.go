package commands

import (
	"math"

	"github.com/flotilla-kv/flotilla/fsm/resp"
)

func init() {
	register(map[string]Handler{
		"expire":      expirySet("expire", expiryInSeconds),
		"pexpire":     expirySet("pexpire", expiryInMillis),
		"expireat":    expirySet("expireat", expiryAtSeconds),
		"pexpireat":   expirySet("pexpireat", expiryAtMillis),
		"ttl":         expiryGet(expiryInSeconds),
		"pttl":        expiryGet(expiryInMillis),
		"expiretime":  expiryGet(expiryAtSeconds),
		"pexpiretime": expiryGet(expiryAtMillis),
		"persist":     expiryPersist,
	})
}

// An expiryForm is one of the four ways to write a deadline.
type expiryForm struct {
	unitMs   int64
	relative bool
}

var (
	expiryInSeconds = expiryForm{unitMs: 1000, relative: true}
	expiryInMillis  = expiryForm{unitMs: 1, relative: true}
	expiryAtSeconds = expiryForm{unitMs: 1000}
	expiryAtMillis  = expiryForm{unitMs: 1}
)

// origin returns the Unix time in milliseconds that the form counts from.
func (f expiryForm) origin(c *Ctx) int64 {
	if f.relative {
		return c.Keys.Now()
	}
	return 0
}

// express returns a deadline that has not passed in the form's unit, adding roundUpMs first.
func (f expiryForm) express(c *Ctx, deadline, roundUpMs int64) int64 {
	// Unsigned, as rounding the latest deadline up passes the largest int64.
	from := func(origin int64) int64 { return int64(uint64(deadline-origin+roundUpMs) / uint64(f.unitMs)) }
	if f.relative {
		return c.Keys.Gauge(from)
	}
	return from(0)
}

// parse reads a deadline, which may be in the past, and returns it in Unix milliseconds.
func (f expiryForm) parse(c *Ctx, arg []byte, command string) (int64, error) {
	return f.parseFrom(c, arg, math.MinInt64/f.unitMs, command)
}

// parsePositive is parse for a command that refuses zero and negative numbers.
func (f expiryForm) parsePositive(c *Ctx, arg []byte, command string) (int64, error) {
	return f.parseFrom(c, arg, 1, command)
}

func (f expiryForm) parseFrom(c *Ctx, arg []byte, least int64, command string) (int64, error) {
	n, err := parseInt(arg)
	if err != nil {
		return 0, err
	}
	origin := f.origin(c)
	if n < least || n > (math.MaxInt64-origin)/f.unitMs {
		return 0, errExpireTime(command)
	}
	return origin + n*f.unitMs, nil
}

func errExpireTime(command string) error {
	return resp.Error("ERR invalid expire time in '" + command + "' command")
}

// expiryConditions are the options of EXPIRE and its kin.
type expiryConditions struct{ nx, xx, gt, lt bool }

func parseExpiryConditions(args [][]byte) (when expiryConditions, err error) {
	for _, arg := range args {
		switch {
		case is(arg, "nx"):
			when.nx = true
		case is(arg, "xx"):
			when.xx = true
		case is(arg, "gt"):
			when.gt = true
		case is(arg, "lt"):
			when.lt = true
		default:
			return when, resp.Error("ERR Unsupported option " + string(arg))
		}
	}
	switch {
	case when.nx && (when.xx || when.gt || when.lt):
		err = resp.Error("ERR NX and XX, GT or LT options at the same time are not compatible")
	case when.gt && when.lt:
		err = resp.Error("ERR GT and LT options at the same time are not compatible")
	}
	return when, err
}

// allow reports whether a deadline may replace old, which is zero for none.
func (when expiryConditions) allow(old, deadline int64) bool {
	switch {
	case old == 0:
		return !when.xx && !when.gt
	case when.gt:
		return deadline > old
	case when.lt:
		return deadline < old
	}
	return !when.nx
}

func expirySet(command string, form expiryForm) Handler {
	return func(c *Ctx, args [][]byte) error {
		when, err := parseExpiryConditions(args[3:])
		if err != nil {
			return err
		}
		deadline, err := form.parse(c, args[2], command)
		if err != nil {
			return err
		}
		it, found := c.Keys.Get(args[1])
		allowed := found && when.allow(it.ExpireAt, deadline)
		if allowed {
			expireKeyAt(c, args[1], deadline)
		}
		c.Out.Flag(allowed)
		return nil
	}
}

// expireKeyAt gives a key that exists a deadline, or deletes it if that is not in the future.
func expireKeyAt(c *Ctx, key []byte, deadline int64) {
	if deadline <= c.Keys.Now() {
		c.Keys.Delete(key, "del")
		return
	}
	it, _ := c.Keys.Edit(key)
	it.ExpireAt = deadline
	c.Keys.Put(key, it, "expire")
}

// persistKey takes away a key's deadline, and reports whether it had one.
func persistKey(c *Ctx, key []byte) bool {
	it, _ := c.Keys.Edit(key)
	if it.ExpireAt == 0 {
		return false
	}
	it.ExpireAt = 0
	c.Keys.Put(key, it, "persist")
	return true
}

func expiryPersist(c *Ctx, args [][]byte) error {
	c.Out.Flag(persistKey(c, args[1]))
	return nil
}

func expiryGet(form expiryForm) Handler {
	return func(c *Ctx, args [][]byte) error {
		switch it, found := c.Keys.Read(args[1]); {
		case !found:
			c.Out.Int(-2)
		case it.ExpireAt == 0:
			c.Out.Int(-1)
		default:
			c.Out.Int64(form.express(c, it.ExpireAt, form.unitMs/2))
		}
		return nil
	}
}
