package commands

import (
	"math"

	"github.com/flotilla-kv/flotilla/fsm/resp"
	"github.com/flotilla-kv/flotilla/fsm/spec"
	"github.com/flotilla-kv/flotilla/fsm/value"
)

func init() {
	register(map[string]Handler{
		"xack":       xack,
		"xautoclaim": metered(xautoclaim),
		"xclaim":     xclaim,
		"xpending":   metered(xpending),
	})
}

// findStreamGroup returns the stream and group that args[1] and args[2] name, by read or edit.
func findStreamGroup(c *Ctx, args [][]byte, lookup func(*Ctx, []byte) (*value.Stream, error)) (*value.Stream, *value.StreamGroup, error) {
	s, err := lookup(c, args[1])
	if err != nil {
		return nil, nil, err
	}
	if s != nil {
		if g := s.Group(args[2]); g != nil {
			return s, g, nil
		}
	}
	return nil, nil, errNoGroupOrKey(args[1], args[2], "")
}

func xack(c *Ctx, args [][]byte) error {
	s, err := editAsRead[*value.Stream](c, args[1])
	var g *value.StreamGroup
	if s != nil {
		g = s.Group(args[2])
	}
	if g == nil {
		c.Out.Int(0)
		return err
	}
	acked, err := countStreamIDs(args[3:], s.EditGroup(g).Ack)
	if acked > 0 {
		c.Keys.Amended(args[1], noEvent)
	}
	c.Out.Int(acked)
	return err
}

// An xpendingQuery is the long form of XPENDING.
type xpendingQuery struct {
	minIdle, count int64
	first, last    value.StreamID
	consumer       [][]byte // Its first element, if it has any, is the consumer's name.
}

func parseXpending(args [][]byte) (q xpendingQuery, err error) {
	if len(args) < 3 || len(args) > 6 {
		return q, errSyntax
	}
	if is(args[0], "idle") {
		if q.minIdle, err = parseInt(args[1]); err != nil {
			return q, err
		}
		if args = args[2:]; len(args) < 3 {
			return q, errSyntax
		}
	}
	if q.count, err = parseInt(args[2]); err == nil {
		q.first, q.last, err = parseStreamRange(args[0], args[1])
	}
	q.consumer = args[3:]
	return q, err
}

func xpending(c *Ctx, args [][]byte) (err error) {
	var q xpendingQuery
	if len(args) > 3 {
		if q, err = parseXpending(args[3:]); err != nil {
			return err
		}
	}
	_, g, err := findStreamGroup(c, args, read[*value.Stream])
	switch {
	case err != nil:
	case len(args) > 3:
		mark := c.Out.Mark()
		c.Out.Insert(mark, (*resp.Writer).Array, q.list(c, g))
	default:
		replyPendingSummary(c, g)
	}
	return err
}

// list writes the pending entries that match, and returns how many.
func (q *xpendingQuery) list(c *Ctx, g *value.StreamGroup) (written int) {
	var consumer *value.StreamConsumer
	if len(q.consumer) > 0 {
		if consumer = g.Consumer(q.consumer[0]); consumer == nil {
			return 0
		}
	}
	for id, delivery := range g.Pending(consumer, q.first) {
		if int64(written) >= q.count || q.last.Less(id) {
			break
		}
		c.spend(1, probeSteps)
		if idle := c.Keys.Now() - delivery.At; idle >= q.minIdle {
			c.Out.Array(4)
			replyStreamID(c, id)
			c.Out.BulkString(delivery.Consumer)
			c.Out.Int64(idle)
			c.Out.Int64(delivery.Count)
			written++
		}
	}
	return written
}

func replyPendingSummary(c *Ctx, g *value.StreamGroup) {
	c.Out.Array(4)
	c.Out.Int(g.PendingCount())
	if g.PendingCount() == 0 {
		c.Out.Null()
		c.Out.Null()
		c.Out.NullArray()
		return
	}
	replyStreamID(c, g.NextPending(value.StreamID{}))
	replyStreamID(c, g.LastPending())
	c.spend(g.ConsumerCount(), elementSteps)
	mark, written := c.Out.Mark(), 0
	for name, consumer := range g.Consumers() {
		if consumer.PendingCount() > 0 {
			c.Out.Array(2)
			c.Out.BulkString(name)
			c.Out.BulkInt(int64(consumer.PendingCount()))
			written++
		}
	}
	c.Out.Insert(mark, (*resp.Writer).Array, written)
}

// A streamClaim hands pending entries to a consumer, for XCLAIM and XAUTOCLAIM.
type streamClaim struct {
	group    value.GroupEditor
	consumer *value.StreamConsumer

	minIdle       int64
	deliveredAt   int64
	deliveries    int64 // Negative to count on.
	force, justID bool
	lastID        value.StreamID

	claimed int
}

// begin finds or makes the consumer that args[3] names. Nothing may fail after it.
func (cl *streamClaim) begin(c *Ctx, args [][]byte, g value.GroupEditor) error {
	if err := checkConsumerName(args[3]); err != nil {
		return err
	}
	cl.group, cl.consumer = g, visitStreamConsumer(c, args[1], g, args[3])
	return nil
}

// try claims an entry and writes it, if it has been idle for long enough. It reports whether
// the entry is gone from the stream, in which case it is no longer pending either.
func (cl *streamClaim) try(c *Ctx, id value.StreamID) (gone bool) {
	e, found := cl.group.Stream.Get(id)
	if !found {
		cl.group.Ack(id)
		return true
	}
	delivery, pending := cl.group.Delivery(id)
	switch {
	case !pending && cl.force:
		delivery.Count = 1
	case !pending || c.Keys.Now()-delivery.At < cl.minIdle:
		return false
	}
	if cl.deliveries >= 0 {
		delivery.Count = cl.deliveries
	} else if !cl.justID {
		delivery.Count++
	}
	cl.group.Assign(id, cl.consumer, cl.deliveredAt, delivery.Count)
	cl.consumer.ActiveAt = c.Keys.Now()
	cl.claimed++
	if cl.justID {
		replyStreamID(c, id)
	} else {
		replyStreamEntry(c, e)
	}
	return false
}

func (cl *streamClaim) parseXclaimOptions(args [][]byte, now int64) (err error) {
	for len(args) > 0 && err == nil {
		taken := 2
		switch valued := len(args) > 1; {
		case is(args[0], "force"):
			cl.force, taken = true, 1
		case is(args[0], "justid"):
			cl.justID, taken = true, 1
		case valued && is(args[0], "idle"):
			var idle int64
			idle, err = parseStreamInt(args[1], "ERR Invalid IDLE option argument for XCLAIM")
			cl.deliveredAt = now - idle
		case valued && is(args[0], "time"):
			cl.deliveredAt, err = parseStreamInt(args[1], "ERR Invalid TIME option argument for XCLAIM")
		case valued && is(args[0], "retrycount"):
			cl.deliveries, err = parseStreamInt(args[1], "ERR Invalid RETRYCOUNT option argument for XCLAIM")
		case valued && is(args[0], "lastid"):
			cl.lastID, err = parseStreamID(args[1])
		default:
			return resp.Error("ERR Unrecognized XCLAIM option " + spec.Quote(args[0], len(args[0])))
		}
		args = args[taken:]
	}
	if cl.deliveredAt < 0 || cl.deliveredAt > now {
		cl.deliveredAt = now
	}
	return err
}

func xclaim(c *Ctx, args [][]byte) error {
	s, g, err := findStreamGroup(c, args, editAsRead[*value.Stream])
	if err != nil {
		return err
	}
	cl := streamClaim{deliveredAt: c.Keys.Now(), deliveries: -1}
	if cl.minIdle, err = parseStreamInt(args[4], "ERR Invalid min-idle-time argument for XCLAIM"); err != nil {
		return err
	}
	ids, _ := parseStreamIDs(nil, args[5:]) // The options start where the IDs end.
	if err := cl.parseXclaimOptions(args[5+len(ids):], c.Keys.Now()); err != nil {
		return err
	}
	for _, id := range ids { // One large entry can be named over and over.
		if e, _ := s.Get(id); !cl.justID && c.Charge(1, e.Size()+2*e.Pairs*elementSteps) != nil {
			return ErrBudget
		}
	}
	if err := cl.begin(c, args, s.EditGroup(g)); err != nil {
		return err
	}
	if cl.group.LastID.Less(cl.lastID) {
		cl.group.LastID = cl.lastID
	}
	mark := c.Out.Mark()
	for _, id := range ids {
		cl.try(c, id)
	}
	c.Out.Insert(mark, (*resp.Writer).Array, cl.claimed)
	return nil
}

func (cl *streamClaim) parseXautoclaim(args [][]byte) (start value.StreamID, count int, err error) {
	const errCount resp.Error = "ERR COUNT must be > 0"
	const defaultCount, maxCount = 100, math.MaxInt64 / 16
	if cl.minIdle, err = parseStreamInt(args[0], "ERR Invalid min-idle-time argument for XAUTOCLAIM"); err == nil {
		start, err = parseStreamStart(args[1])
	}
	count = defaultCount
	for args = args[2:]; len(args) > 0 && err == nil; {
		switch {
		case len(args) > 1 && is(args[0], "count"):
			if count, err = parseAtLeast(args[1], 1, errCount); count > maxCount {
				err = errCount
			}
			args = args[2:]
		case is(args[0], "justid"):
			cl.justID, args = true, args[1:]
		default:
			err = errSyntax
		}
	}
	return start, count, err
}

func xautoclaim(c *Ctx, args [][]byte) error {
	const attemptsPerEntry = 10
	cl := streamClaim{deliveredAt: c.Keys.Now(), deliveries: -1}
	start, count, err := cl.parseXautoclaim(args[4:])
	if err != nil {
		return err
	}
	s, g, err := findStreamGroup(c, args, editAsRead[*value.Stream])
	if err != nil {
		return err
	}
	if err := cl.begin(c, args, s.EditGroup(g)); err != nil {
		return err
	}

	// The reply starts with the ID to go on from, so a first pass finds where this call ends.
	ids, cursor := cl.scan(c, start, count, count*attemptsPerEntry)
	c.Out.Array(3)
	replyStreamID(c, cursor)
	mark, gone := c.Out.Mark(), ids[:0]
	for _, id := range ids {
		if cl.try(c, id) {
			gone = append(gone, id)
		}
	}
	c.Out.Insert(mark, (*resp.Writer).Array, cl.claimed)
	c.Out.Array(len(gone))
	for _, id := range gone {
		replyStreamID(c, id)
	}
	return nil
}

// scan looks at up to attempts pending entries, for count that are idle or gone from the
// stream. It returns those, and the first ID that it did not look at, or zero.
func (cl *streamClaim) scan(c *Ctx, start value.StreamID, count, attempts int) (ids []value.StreamID, cursor value.StreamID) {
	for id, delivery := range cl.group.Pending(nil, start) {
		if len(ids) == count || attempts == 0 {
			return ids, id
		}
		attempts--
		c.spend(1, 2*orderSteps)
		if c.Keys.Now()-delivery.At >= cl.minIdle {
			ids = append(ids, id)
		} else if _, found := cl.group.Stream.Get(id); !found {
			ids = append(ids, id)
		}
	}
	return ids, value.StreamID{}
}
