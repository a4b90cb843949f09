package conn

import (
	"math"

	"github.com/flotilla-kv/flotilla/fsm/resp"
	"github.com/flotilla-kv/flotilla/fsm/spec"
)

func init() {
	register(map[string]handler{
		"client|reply":    {run: (*Conn).clientReply},
		"client|no-evict": {run: func(c *Conn, args [][]byte) error { return c.setSwitch(&c.noEvict, args[2]) }},
		"client|no-touch": {run: func(c *Conn, args [][]byte) error { return c.setSwitch(&c.noTouch, args[2]) }},
	})
}

// switches are what a client has turned on or off for its connection.
type switches struct {
	noEvict   bool
	noTouch   bool // Its reads do not count as uses of their keys.
	noReplies bool
	skipReply bool // For the next command only.
}

func (c *Conn) setSwitch(field *bool, arg []byte) error {
	if !spec.Is(arg, "on") && !spec.Is(arg, "off") {
		return resp.ErrSyntax
	}
	*field = spec.Is(arg, "on")
	c.out.OK()
	return nil
}

func (c *Conn) clientReply(args [][]byte) error {
	switch {
	case c.transaction != nil: // EXEC's reply would lack elements.
		return resp.Error("ERR CLIENT REPLY is not allowed in a transaction")
	case spec.Is(args[2], "on"):
		c.noReplies = false
		c.mute(false)
		c.out.OK()
	case spec.Is(args[2], "off"):
		c.noReplies = true
	case spec.Is(args[2], "skip"):
		c.skipReply = !c.noReplies
	default:
		return resp.ErrSyntax
	}
	return nil
}

// muteAsAsked applies CLIENT REPLY to the next command, which may be nil. What confirms a
// subscription is a push, and is always sent.
func (c *Conn) muteAsAsked(command *spec.Command) {
	confirms := command != nil && command.Has(spec.PubSub) && handlers[command.ID].whileSubscribed
	c.mute((c.noReplies || c.skipReply) && (!confirms || c.transaction != nil))
	c.skipReply = false
}

// mute says whether what is written from now on is thrown away.
func (c *Conn) mute(on bool) {
	if on == c.muted {
		return
	}
	if c.muted = on; on {
		c.out.Limit(0)
	} else {
		c.out.Limit(math.MaxInt)
	}
}
