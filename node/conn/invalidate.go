package conn

import (
	"strings"

	"github.com/flotilla-kv/flotilla/fsm"
	"github.com/flotilla-kv/flotilla/fsm/resp"
	"github.com/flotilla-kv/flotilla/fsm/spec"
)

const (
	// invalidationChannel is where a RESP2 subscriber seems to get redirected invalidations from.
	invalidationChannel = "__redis__:invalidate"
	// maxDeferredBytes is how much may wait to be redirected before the null invalidation replaces
	// it. Each invalidation and each of its keys counts deferredOverhead too.
	maxDeferredBytes = 4 << 20
	deferredOverhead = 32
)

// runTracked is run, for a connection that may be tracking. Keys are tracked before they are read,
// and pushes are held until the reply is out, so a change is either read or invalidated afterwards.
func (c *Conn) runTracked(command *spec.Command, args [][]byte) error {
	t := c.tracking
	if t == nil {
		return c.run(command, args)
	}
	var overtaken [][]byte
	if c.transaction == nil {
		if c.track(command, args, c.caching) && command.MayBlock(args) { // Pushes flow while it waits.
			overtaken = fsm.CloneArgs(command.AppendKeys(nil, args))
		}
	} else if command.Name == "exec" {
		caching := c.caching
		for _, cmd := range c.transaction.cmds {
			caching = caching || (isCaching(cmd.Spec) && t.checkCaching(cmd.Args[2]) == nil)
			c.track(cmd.Spec, cmd.Args, caching)
		}
	}
	err := c.run(command, args)
	if overtaken != nil {
		c.server.hub.Recheck(t.cache, overtaken)
	}
	c.caching = c.caching && (c.transaction != nil || strings.HasPrefix(command.Name, "client|"))
	return err
}

func isCaching(command *spec.Command) bool { return command.Name == "client|caching" }

// track tracks the keys of a read, or those that a script declares, if the mode calls for it.
func (c *Conn) track(command *spec.Command, args [][]byte, caching bool) (tracked bool) {
	t, reads := c.tracking, command.Has(spec.ReadOnly) || command.Categories&spec.CatScripting != 0
	if !reads || !t.tracksReads(caching) {
		return false
	}
	var room [4][]byte
	keys := command.AppendKeys(room[:0], args)
	if len(keys) > 0 {
		c.server.hub.Track(t.cache, keys)
	}
	return len(keys) > 0
}

// tracksReads reports whether the mode calls for that. The receiver may be nil.
func (t *tracking) tracksReads(caching bool) bool {
	return t != nil && !t.broadcast && (!t.optIn || caching) && (!t.optOut || !caching)
}

// invalidateUndeclared follows the reply of a script. It is too late to track the keys that it
// did not declare, as they may have changed already.
func (c *Conn) invalidateUndeclared(u *fsm.Undeclared) {
	switch {
	case u == nil || c.tracking == nil:
	case u.TooMany:
		c.Invalidate(nil)
	default:
		c.server.hub.Recheck(c.tracking.cache, u.Keys)
	}
}

// deferred holds invalidations for a redirect, which wait for their own connection's replies.
type deferred struct {
	list  [][]string
	bytes int
}

func (d *deferred) add(keys []string) {
	d.list, d.bytes = append(d.list, keys), d.bytes+deferredOverhead
	for _, key := range keys {
		d.bytes += len(key) + deferredOverhead
	}
	if d.bytes > maxDeferredBytes {
		*d = deferred{list: [][]string{nil}}
	}
}

func (d *deferred) take() (list [][]string) {
	list, *d = d.list, deferred{}
	return list
}

// Invalidate implements hub.Invalidator.
func (c *Conn) Invalidate(keys []string) {
	c.mu.Lock()
	t := c.tracking // Nil while it is starting, when the client has cached nothing.
	redirected := t != nil && t.redirect != nil
	if !redirected {
		c.pushInvalidation(keys, false)
	} else {
		t.deferred.add(keys)
	}
	c.mu.Unlock()
	if redirected {
		c.forwardInvalidations()
	}
}

// forwardInvalidations passes those that wait to the connection that they are redirected to,
// unless this one has replies to send first.
func (c *Conn) forwardInvalidations() {
	c.mu.Lock()
	t := c.tracking
	if c.held || len(t.deferred.list) == 0 {
		c.mu.Unlock()
		return
	}
	target, deferred := t.redirect, t.deferred.take()
	c.mu.Unlock()

	target.mu.Lock()
	for _, keys := range deferred {
		target.pushInvalidation(keys, true)
	}
	broken := target.pushEnded || target.killed.Load()
	target.mu.Unlock()

	if broken {
		c.updatePushes(func() {
			if t.broken = true; c.pushed.Proto == resp.RESP3 && c.mayPush() {
				c.pushed.Push(2)
				c.pushed.BulkString("tracking-redir-broken")
				c.pushed.Int64(target.id)
			}
		})
	}
}

// pushInvalidation sends one, if the protocol has a way to. The caller holds c.mu.
func (c *Conn) pushInvalidation(keys []string, redirected bool) {
	switch out := &c.pushed; {
	case out.Proto == resp.RESP3 && c.mayPush():
		out.Push(2)
		out.BulkString("invalidate")
	case redirected && c.subscribed.Load() && c.mayPush():
		out.Push(3)
		out.BulkString("message")
		out.BulkString(invalidationChannel)
	default:
		return
	}
	if keys == nil {
		c.pushed.Null()
	} else {
		c.pushed.Array(len(keys))
	}
	for _, key := range keys {
		c.pushed.BulkString(key)
	}
	c.ringPushes()
}
