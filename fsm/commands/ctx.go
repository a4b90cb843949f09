// Package commands holds the handler of every data command, in a file for each type.
//
// A handler checks all its arguments and the types of its keys first, and only then changes
// anything: an error means that nothing changed. It writes exactly one reply to c.Out, or
// returns an error, which replaces whatever it wrote. It copies any argument that it keeps.
// Followers run handlers with a writer that drops everything, so no handler reads c.Out.
package commands

import (
	"errors"
	"math/rand/v2"
	"time"

	"github.com/flotilla-kv/flotilla/fsm/keyspace"
	"github.com/flotilla-kv/flotilla/fsm/resp"
	"github.com/flotilla-kv/flotilla/fsm/spec"
	"github.com/flotilla-kv/flotilla/fsm/value"
	"github.com/flotilla-kv/flotilla/slots"
)

// A Handler runs one command. Its arity has been checked, and args[0] is its name.
type Handler func(c *Ctx, args [][]byte) error

var handlers = make([]Handler, len(spec.All()))

// register gives commands of the table their handlers. Each file calls it once.
func register(family map[string]Handler) {
	for name, handler := range family {
		command := spec.Named(name)
		if command == nil || handlers[command.ID] != nil {
			panic("commands: " + name + " is not in the table, or has two handlers")
		}
		handlers[command.ID] = handler
	}
}

// A Shortcut answers a write that would change nothing, and reports whether it has. It only
// reads, so such a write can be served as a read is, without the log.
type Shortcut func(c *Ctx, args [][]byte) bool

var shortcuts = make([]Shortcut, len(spec.All()))

// ShortcutOf returns the shortcut of a write that often changes nothing, or nil.
func ShortcutOf(command *spec.Command) Shortcut { return shortcuts[command.ID] }

// Of returns a command's handler, or nil if it does not run on a shard.
func Of(command *spec.Command) Handler { return handlers[command.ID] }

// ErrBlocked is what a handler returns when its command has to wait. See Ctx.Block.
var ErrBlocked = errors.New("blocked")

// A Wait describes what a blocked command is waiting for.
type Wait struct {
	Keys     [][]byte
	Type     value.Type    // The command is tried again when one of Keys changes and has this type.
	OnDelete bool          // It is also tried again when one of them no longer has.
	Timeout  time.Duration // Zero for none. When it passes, the reply is a null array.
	Args     [][]byte      // The command to try again.
}

// WakesFor reports whether the command is worth trying now that one of its keys holds t.
func (w *Wait) WakesFor(t value.Type) bool { return t == w.Type || w.OnDelete }

// A Message is something that a request published.
type Message struct {
	Channel, Payload []byte
	Sharded          bool
	Place            int // Among the entry's events. See keyspace.Tx.Events.
}

// A Ctx is all that a handler can reach.
type Ctx struct {
	Keys   keyspace.Tx
	Out    *resp.Writer
	Config *value.Config
	Owned  *slots.Set // The slots of this shard.

	// AnySlot lets a command reach keys outside its request's slot.
	AnySlot bool

	// CanBlock is false inside a transaction, where a blocking command answers at once.
	CanBlock bool
	// Budget is what the request has left of MaxSteps.
	Budget int
	// Wait is set when a handler returns ErrBlocked.
	Wait Wait
	// Messages lists what was published, in order.
	Messages []Message

	source rand.PCG
	rng    *rand.Rand
	digits [20]byte // Room to print an integer without allocating.
}

// Seed gives the next command random numbers of its own.
func (c *Ctx) Seed(seed uint64) { c.source.Seed(seed, seed*0x9e3779b97f4a7c15) }

// Rand returns numbers that are the same on every replica.
func (c *Ctx) Rand() *rand.Rand {
	if c.rng == nil {
		c.rng = rand.New(&c.source)
	}
	return c.rng
}

// Block makes the command wait. The handler must have changed nothing that it would mind
// doing again, must have checked CanBlock, and returns the result.
func (c *Ctx) Block(wait Wait) error {
	c.Wait = wait
	return ErrBlocked
}

// blockOr is Block, but where that is not allowed it lets giveUp write the reply.
func (c *Ctx) blockOr(wait Wait, giveUp func(*resp.Writer)) error {
	if c.CanBlock {
		return c.Block(wait)
	}
	giveUp(c.Out)
	return nil
}
