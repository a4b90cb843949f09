package commands

import (
	"math"
	"slices"
	"time"

	"github.com/flotilla-kv/flotilla/fsm/resp"
	"github.com/flotilla-kv/flotilla/fsm/value"
)

func init() { register(map[string]Handler{"xread": metered(xread), "xreadgroup": metered(xreadgroup)}) }

// A streamRead is a command line of XREAD or XREADGROUP.
type streamRead struct {
	grouped         bool
	group, consumer []byte
	noAck           bool
	count           int64 // No limit unless above zero.
	block           bool
	timeout         time.Duration
	keys, ids       [][]byte
}

// A streamSource is one of the streams that a command reads.
type streamSource struct {
	stream *value.Stream  // Nil if the key is absent. Not to be changed.
	after  value.StreamID // For a group, MaxStreamID stands for ">".
}

func (r *streamRead) parse(c *Ctx, args [][]byte) (err error) {
	hasGroup := false
	for r.keys == nil && err == nil {
		switch {
		case len(args) > 1 && is(args[0], "block"):
			r.timeout, err = parseStreamTimeout(c, args[1])
			r.block, args = true, args[2:]
		case len(args) > 1 && is(args[0], "count"):
			r.count, err = parseInt(args[1])
			args = args[2:]
		case len(args) > 1 && is(args[0], "streams"):
			err = r.parseStreams(args[1:])
		case len(args) > 2 && is(args[0], "group"):
			r.group, r.consumer, hasGroup, args = args[1], args[2], true, args[3:]
			err = r.requireGrouped("GROUP")
		case len(args) > 0 && is(args[0], "noack"):
			r.noAck, args = true, args[1:]
			err = r.requireGrouped("NOACK")
		default:
			err = errSyntax
		}
	}
	if err == nil && r.grouped && !hasGroup {
		return resp.Error("ERR Missing GROUP option for XREADGROUP")
	}
	return err
}

func (r *streamRead) requireGrouped(option string) error {
	if r.grouped {
		return nil
	}
	return resp.Error("ERR The " + option + " option is only supported by XREADGROUP. You called XREAD instead.")
}

func (r *streamRead) parseStreams(args [][]byte) error {
	switch {
	case len(args)%2 == 0:
		r.keys, r.ids = args[:len(args)/2], args[len(args)/2:]
		return nil
	case r.grouped:
		return resp.Error("ERR Unbalanced 'xreadgroup' list of streams: for each stream key an ID or '>' must be specified.")
	}
	return resp.Error("ERR Unbalanced 'xread' list of streams: for each stream key an ID or '$' must be specified.")
}

func parseStreamTimeout(c *Ctx, arg []byte) (time.Duration, error) {
	ms, err := parseStreamInt(arg, "ERR timeout is not an integer or out of range")
	switch {
	case ms < 0:
		err = resp.Error("ERR timeout is negative")
	case ms > math.MaxInt64/2 && ms > math.MaxInt64-c.Keys.Now(): // Spares the usual read the clock.
		err = resp.Error("ERR timeout is out of range")
	}
	return millis(ms), err
}

// resolve parses a command line, and appends a source for each of its keys.
// A stream that is named again is charged for, as it could be returned again.
func (r *streamRead) resolve(c *Ctx, args [][]byte, sources []streamSource) ([]streamSource, error) {
	if err := r.parse(c, args[1:]); err != nil {
		return nil, err
	}
	if err := c.Charge(len(r.keys), len(r.group)+len(r.consumer)); err != nil { // Looked up in every stream.
		return nil, err
	}
	named := map[string]bool{}
	for i, key := range r.keys {
		s, err := read[*value.Stream](c, key)
		if err != nil {
			return nil, err
		}
		source := streamSource{stream: s}
		switch {
		case !r.grouped:
			source.after, err = parseXreadID(s, r.ids[i])
		case s == nil || s.Group(r.group) == nil:
			err = errNoGroupOrKey(key, r.group, " in XREADGROUP with GROUP option")
		default:
			source.after, err = parseXreadgroupID(r.ids[i])
		}
		if err == nil && s != nil && len(r.keys) > 1 {
			if named[string(key)] {
				err = c.Charge(s.Size(), elementSteps) // An element may take as little as a byte.
			}
			named[string(key)] = true
		}
		if err != nil {
			return nil, err
		}
		sources = append(sources, source)
	}
	for i, source := range sources[len(sources)-len(r.keys):] {
		if source.stream == nil {
			c.Keys.Missed(r.keys[i]) // Redis looks each key up a second time, to serve it.
		}
	}
	return sources, nil
}

func parseXreadID(s *value.Stream, arg []byte) (after value.StreamID, err error) {
	switch string(arg) {
	case "$":
		if s != nil {
			after = s.LastID
		}
	case "+":
		if s != nil && s.Len() > 0 {
			after, _ = s.Last().ID.Prev()
		}
	case ">":
		err = resp.Error("ERR The > ID can be specified only when calling XREADGROUP using the GROUP <group> <consumer> option.")
	default:
		return parseStreamID(arg)
	}
	return after, err
}

func parseXreadgroupID(arg []byte) (value.StreamID, error) {
	switch id := string(arg); id {
	case ">":
		return value.MaxStreamID, nil
	case "$", "+":
		return value.StreamID{}, resp.Error("ERR The " + id + " ID is meaningless in the context of XREADGROUP: " +
			"you want to read the history of this consumer by specifying a proper ID, or use the > ID to get new messages. " +
			"The " + id + " ID would just return an empty result set.")
	}
	return parseStreamID(arg)
}

// firstStreamIDAfter returns the ID of the first entry after an ID, if there is one.
func firstStreamIDAfter(s *value.Stream, after value.StreamID) (value.StreamID, bool) {
	if s != nil && after.Less(s.LastID) {
		next, _ := after.Next()
		for e := range s.Ascend(next, value.MaxStreamID) {
			return e.ID, true
		}
	}
	return value.StreamID{}, false
}

// endStreamRead completes the reply, begun at mark, of a command that does not wait.
func endStreamRead(c *Ctx, mark, served int) {
	if served == 0 {
		c.Out.NullArray()
	} else {
		c.Out.Insert(mark, (*resp.Writer).Keyed, served)
	}
}

func xread(c *Ctx, args [][]byte) error {
	var r streamRead
	sources, err := r.resolve(c, args, make([]streamSource, 0, 4))
	if err != nil {
		return err
	}
	mark, served := c.Out.Mark(), 0
	for i, source := range sources {
		if first, found := firstStreamIDAfter(source.stream, source.after); found {
			c.Out.KeyedItem()
			c.Out.Bulk(r.keys[i])
			replyStreamRange(c, source.stream, first, value.MaxStreamID, r.count, false)
			served++
		}
	}
	if served == 0 && r.block && c.CanBlock {
		// A retry must go on from what "$" and "+" mean now.
		retry := slices.Clone(args[:len(args)-len(sources)])
		for _, source := range sources {
			retry = append(retry, source.after.Append(nil))
		}
		return c.Block(Wait{Keys: r.keys, Type: value.TypeStream, Timeout: r.timeout, Args: retry})
	}
	endStreamRead(c, mark, served)
	return nil
}

func xreadgroup(c *Ctx, args [][]byte) error {
	r := streamRead{grouped: true}
	sources, err := r.resolve(c, args, make([]streamSource, 0, 4))
	if err != nil {
		return err
	}
	if err := checkConsumerName(r.consumer); err != nil {
		return err
	}
	mark, served := c.Out.Mark(), 0
	for i, source := range sources {
		if r.serveGroup(c, r.keys[i], source.after) {
			served++
		}
		c.Keys.Settle() // Open edits are searched linearly.
	}
	if served == 0 && r.block && c.CanBlock {
		return c.Block(Wait{Keys: r.keys, Type: value.TypeStream, OnDelete: true, Timeout: r.timeout, Args: args})
	}
	endStreamRead(c, mark, served)
	return nil
}

// serveGroup reads one stream that is known to have the group, and reports whether it replied.
func (r *streamRead) serveGroup(c *Ctx, key []byte, after value.StreamID) bool {
	s, _ := edit[*value.Stream](c, key)
	g := s.EditGroup(s.Group(r.group))
	consumer := visitStreamConsumer(c, key, g, r.consumer)
	first, found := firstStreamIDAfter(s, g.LastID)
	history := after != value.MaxStreamID
	if !history && !found {
		return false
	}
	c.Out.KeyedItem()
	c.Out.Bulk(key)
	mark := c.Out.Mark()
	if history {
		c.Out.Insert(mark, (*resp.Writer).Array, r.redeliver(c, g, consumer, after))
	} else {
		c.Out.Insert(mark, (*resp.Writer).Array, r.deliver(c, g, consumer, first))
	}
	return true
}

// deliver writes entries that are new to the group, and returns how many.
func (r *streamRead) deliver(c *Ctx, g value.GroupEditor, consumer *value.StreamConsumer, first value.StreamID) (written int) {
	for e := range g.Stream.Ascend(first, value.MaxStreamID) {
		c.spend(1, orderSteps)
		g.Advance(e.ID)
		if !r.noAck {
			consumer.ActiveAt = c.Keys.Now()
			g.Assign(e.ID, consumer, c.Keys.Now(), 1)
		}
		replyStreamEntry(c, e)
		if written++; int64(written) == r.count {
			break
		}
	}
	return written
}

// redeliver writes the consumer's pending entries after an ID, and returns how many.
func (r *streamRead) redeliver(c *Ctx, g value.GroupEditor, consumer *value.StreamConsumer, after value.StreamID) (written int) {
	for from, more := after.Next(); more; {
		id := consumer.NextPending(from)
		if id.IsZero() {
			break
		}
		c.spend(1, 2*orderSteps)
		if e, found := g.Stream.Get(id); found {
			delivery, _ := g.Delivery(id)
			g.Assign(id, consumer, c.Keys.Now(), delivery.Count+1)
			replyStreamEntry(c, e)
		} else {
			c.Out.Array(2)
			replyStreamID(c, id)
			c.Out.NullArray()
		}
		if written++; int64(written) == r.count {
			break
		}
		from, more = id.Next()
	}
	return written
}
