package commands

import (
	"math"

	"github.com/flotilla-kv/flotilla/fsm/spec"
	"github.com/flotilla-kv/flotilla/fsm/value"
)

func init() {
	register(map[string]Handler{
		"xinfo|consumers": metered(xinfo(xinfoConsumers)),
		"xinfo|groups":    metered(xinfo(xinfoGroups)),
		"xinfo|stream":    metered(xinfo(xinfoStream)),
	})
}

// xinfo makes the handler of a subcommand, whose stream must exist.
func xinfo(describe func(c *Ctx, s *value.Stream, args [][]byte) error) Handler {
	return func(c *Ctx, args [][]byte) error {
		s, err := read[*value.Stream](c, args[2])
		if err != nil {
			return err
		}
		if s == nil {
			return errNoSuchKey
		}
		return describe(c, s, args)
	}
}

func xinfoName(c *Ctx, name string) {
	c.spend(1, probeSteps) // For all that is told of this group or consumer.
	c.Out.BulkString("name")
	c.Out.BulkString(name)
}

func xinfoInt[N int | int64](c *Ctx, label string, n N) {
	c.Out.BulkString(label)
	c.Out.Int64(int64(n))
}

func xinfoIntIfKnown(c *Ctx, label string, n int64, known bool) {
	if known {
		xinfoInt(c, label, n)
	} else {
		c.Out.BulkString(label)
		c.Out.Null()
	}
}

func xinfoID(c *Ctx, label string, id value.StreamID) {
	c.Out.BulkString(label)
	replyStreamID(c, id)
}

func xinfoConsumers(c *Ctx, s *value.Stream, args [][]byte) error {
	g := s.Group(args[3])
	if g == nil {
		return errNoGroup(args[2], args[3])
	}
	c.Out.Array(g.ConsumerCount())
	for name, consumer := range g.Consumers() {
		inactive := int64(value.NeverActive)
		if consumer.ActiveAt != value.NeverActive {
			inactive = c.Keys.Now() - consumer.ActiveAt
		}
		c.Out.Map(4)
		xinfoName(c, name)
		xinfoInt(c, "pending", consumer.PendingCount())
		xinfoInt(c, "idle", c.Keys.Now()-consumer.SeenAt)
		xinfoInt(c, "inactive", inactive)
	}
	return nil
}

func xinfoGroups(c *Ctx, s *value.Stream, _ [][]byte) error {
	c.Out.Array(s.GroupCount())
	for name, g := range s.Groups() {
		c.Out.Map(6)
		xinfoName(c, name)
		xinfoInt(c, "consumers", g.ConsumerCount())
		xinfoInt(c, "pending", g.PendingCount())
		xinfoProgress(c, s, g)
	}
	return nil
}

// xinfoProgress writes the three fields that say how far a group has read.
func xinfoProgress(c *Ctx, s *value.Stream, g *value.StreamGroup) {
	xinfoID(c, "last-delivered-id", g.LastID)
	xinfoIntIfKnown(c, "entries-read", g.EntriesRead, g.EntriesRead != value.UnknownEntriesRead)
	lag, known := s.Lag(g)
	xinfoIntIfKnown(c, "lag", lag, known)
}

// xinfoCounters writes the seven fields that both forms of XINFO STREAM start with.
func xinfoCounters(c *Ctx, s *value.Stream) {
	xinfoInt(c, "length", s.Len())
	// There is no radix tree, and the shape of the index differs between replicas.
	xinfoInt(c, "radix-tree-keys", s.Nodes())
	xinfoInt(c, "radix-tree-nodes", s.Nodes())
	xinfoID(c, "last-generated-id", s.LastID)
	xinfoID(c, "max-deleted-entry-id", s.MaxDeletedID)
	xinfoInt(c, "entries-added", s.EntriesAdded)
	xinfoID(c, "recorded-first-entry-id", s.First().ID)
}

func xinfoStream(c *Ctx, s *value.Stream, args [][]byte) error {
	const defaultCount = 10
	switch options := args[3:]; {
	case len(options) == 0:
		c.Out.Map(10)
		xinfoCounters(c, s)
		xinfoInt(c, "groups", s.GroupCount())
		c.Out.BulkString("first-entry")
		replyStreamEntry(c, s.First())
		c.Out.BulkString("last-entry")
		replyStreamEntry(c, s.Last())
	case len(options) == 1 && is(options[0], "full"):
		xinfoFull(c, s, defaultCount)
	case len(options) == 3 && is(options[0], "full") && is(options[1], "count"):
		count, err := parseInt(options[2])
		switch {
		case err != nil:
			return err
		case count < 0:
			count = defaultCount
		case count == 0:
			count = math.MaxInt64
		}
		xinfoFull(c, s, int(count))
	default:
		return spec.SubcommandError(args)
	}
	return nil
}

// xinfoFull describes everything, but lists only the first count of entries and pending entries.
func xinfoFull(c *Ctx, s *value.Stream, count int) {
	c.Out.Map(9)
	xinfoCounters(c, s)
	c.Out.BulkString("entries")
	replyStreamRange(c, s, value.StreamID{}, value.MaxStreamID, int64(count), false)
	c.Out.BulkString("groups")
	c.Out.Array(s.GroupCount())
	for name, g := range s.Groups() {
		c.Out.Map(7)
		xinfoName(c, name)
		xinfoProgress(c, s, g)
		xinfoPending(c, g, nil, g.PendingCount(), count)
		c.Out.BulkString("consumers")
		c.Out.Array(g.ConsumerCount())
		for name, consumer := range g.Consumers() {
			c.Out.Map(5)
			xinfoName(c, name)
			xinfoInt(c, "seen-time", consumer.SeenAt)
			xinfoInt(c, "active-time", consumer.ActiveAt)
			xinfoPending(c, g, consumer, consumer.PendingCount(), count)
		}
	}
}

// xinfoPending writes the two fields on the pending entries of a consumer, or if that is nil, of the group.
func xinfoPending(c *Ctx, g *value.StreamGroup, consumer *value.StreamConsumer, total, count int) {
	count = min(count, total)
	xinfoInt(c, "pel-count", total)
	c.Out.BulkString("pending")
	c.Out.Array(count)
	for id, delivery := range g.Pending(consumer, value.StreamID{}) {
		c.spend(1, probeSteps)
		if consumer == nil {
			c.Out.Array(4)
			replyStreamID(c, id)
			c.Out.BulkString(delivery.Consumer)
		} else {
			c.Out.Array(3)
			replyStreamID(c, id)
		}
		c.Out.Int64(delivery.At)
		c.Out.Int64(delivery.Count)
		if count--; count == 0 {
			break
		}
	}
}
