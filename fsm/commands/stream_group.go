package commands

import (
	"github.com/flotilla-kv/flotilla/fsm/resp"
	"github.com/flotilla-kv/flotilla/fsm/spec"
	"github.com/flotilla-kv/flotilla/fsm/value"
)

func init() {
	register(map[string]Handler{
		"xgroup|create":         xgroupCreate,
		"xgroup|createconsumer": xgroupCreateConsumer,
		"xgroup|delconsumer":    xgroupDelConsumer,
		"xgroup|destroy":        xgroupDestroy,
		"xgroup|setid":          xgroupSetID,
	})
}

const errXgroupNoKey resp.Error = "ERR The XGROUP subcommand requires the key to exist. " +
	"Note that for CREATE you may want to use the MKSTREAM option to create an empty stream automatically."

// parseXgroupOptions reads what follows the ID in XGROUP CREATE, if creating, or XGROUP SETID.
func parseXgroupOptions(args [][]byte, creating bool) (entriesRead int64, makeStream bool, err error) {
	entriesRead = value.UnknownEntriesRead
	for rest := args[5:]; len(rest) > 0 && err == nil; {
		switch {
		case creating && is(rest[0], "mkstream"):
			makeStream, rest = true, rest[1:]
		case len(rest) > 1 && is(rest[0], "entriesread"):
			entriesRead, err = parseStreamCount(rest[1], value.UnknownEntriesRead, "ERR value for ENTRIESREAD must be positive or -1")
			rest = rest[2:]
		default:
			err = spec.SubcommandError(args)
		}
	}
	return entriesRead, makeStream, err
}

// editXgroup returns the group that a subcommand of XGROUP names.
func editXgroup(c *Ctx, args [][]byte) (value.GroupEditor, error) {
	s, err := edit[*value.Stream](c, args[2])
	switch {
	case err != nil:
		return value.GroupEditor{}, err
	case s == nil:
		return value.GroupEditor{}, errXgroupNoKey
	}
	g := s.Group(args[3])
	if g == nil {
		return value.GroupEditor{}, errNoGroup(args[2], args[3])
	}
	return s.EditGroup(g), nil
}

func xgroupCreate(c *Ctx, args [][]byte) error {
	const maxArgs = 8
	key, name := args[2], args[3]
	entriesRead, makeStream, err := parseXgroupOptions(args, true)
	if err != nil {
		return err
	}
	s, err := edit[*value.Stream](c, key)
	var id value.StreamID
	switch {
	case err != nil:
	case s == nil && !makeStream:
		err = errXgroupNoKey
	case len(args) > maxArgs:
		err = spec.SubcommandError(args)
	case !is(args[4], "$"):
		id, err = parseStreamID(args[4])
	case s != nil:
		id = s.LastID
	}
	switch {
	case err != nil:
		return err
	case s == nil:
		s = &value.Stream{}
		c.Keys.Create(key, s)
		c.Keys.Changed(key, "xgroup-create")
	case s.Group(name) != nil:
		return resp.Error("BUSYGROUP Consumer Group name already exists")
	default:
		c.Keys.Amended(key, "xgroup-create")
	}
	s.AddGroup(name, id, entriesRead)
	c.Out.OK()
	return nil
}

func xgroupSetID(c *Ctx, args [][]byte) error {
	const maxArgs = 7
	entriesRead, _, err := parseXgroupOptions(args, false)
	if err != nil {
		return err
	}
	g, err := editXgroup(c, args)
	if err != nil {
		return err
	}
	if len(args) > maxArgs {
		return spec.SubcommandError(args)
	}
	id := g.Stream.LastID
	if !is(args[4], "$") {
		if id, err = parseStreamBound(args[4], 0); err != nil {
			return err
		}
	}
	g.LastID, g.EntriesRead = id, entriesRead
	c.Keys.Amended(args[2], "xgroup-setid")
	c.Out.OK()
	return nil
}

func xgroupDestroy(c *Ctx, args [][]byte) error {
	s, err := edit[*value.Stream](c, args[2])
	if err != nil {
		return err
	}
	if s == nil {
		return errXgroupNoKey
	}
	found := s.DeleteGroup(args[3])
	if found {
		c.Keys.Changed(args[2], "xgroup-destroy") // The group's waiters must wake, to get their error.
	}
	c.Out.Flag(found)
	return nil
}

func xgroupCreateConsumer(c *Ctx, args [][]byte) error {
	g, err := editXgroup(c, args)
	if err != nil {
		return err
	}
	if err := checkConsumerName(args[4]); err != nil {
		return err
	}
	absent := g.Consumer(args[4]) == nil
	if absent {
		visitStreamConsumer(c, args[2], g, args[4])
	}
	c.Out.Flag(absent)
	return nil
}

func xgroupDelConsumer(c *Ctx, args [][]byte) error {
	g, err := editXgroup(c, args)
	if err != nil {
		return err
	}
	consumer := g.Consumer(args[4])
	if consumer == nil {
		c.Out.Int(0)
		return nil
	}
	c.Out.Int(consumer.PendingCount())
	g.DeleteConsumer(consumer)
	c.Keys.Amended(args[2], "xgroup-delconsumer")
	return nil
}

// visitStreamConsumer returns a consumer that may be changed, making it if need be. It notes
// that the consumer was seen, and that key was amended.
func visitStreamConsumer(c *Ctx, key []byte, g value.GroupEditor, name []byte) *value.StreamConsumer {
	consumer := g.Consumer(name)
	if consumer == nil {
		c.Keys.Amended(key, "xgroup-createconsumer")
		return g.AddConsumer(name, c.Keys.Now())
	}
	consumer = g.EditConsumer(consumer)
	consumer.SeenAt = c.Keys.Now()
	c.Keys.Amended(key, noEvent)
	return consumer
}
