package value

import (
	"iter"

	"github.com/tidwall/btree"
)

// What each takes in memory, beside its name.
const (
	streamGroupOverhead    = 256
	streamConsumerOverhead = 160
	streamPendingBytes     = 72
)

const (
	// UnknownEntriesRead is a group's EntriesRead when deletions have made it lose count.
	UnknownEntriesRead = -1
	// NeverActive is the ActiveAt of a consumer that has not been given an entry.
	NeverActive = -1
	// MaxConsumerNameBytes is the length of the longest name that a consumer may be given.
	MaxConsumerNameBytes = 4096
)

// A StreamGroup is a consumer group. It may be changed only through a GroupEditor.
type StreamGroup struct {
	Name        string
	LastID      StreamID // Of the last entry delivered.
	EntriesRead int64    // How many entries were ever added up to LastID.

	pending   idMap[StreamDelivery]
	consumers btree.Map[string, *StreamConsumer]
	bytes     int
	owner     *streamOwner
}

// A StreamConsumer is a member of a group. Times are in Unix milliseconds.
type StreamConsumer struct {
	Name     string
	SeenAt   int64 // When it last asked for entries.
	ActiveAt int64 // When it last got any.

	pending idMap[struct{}]
	owner   *streamOwner
}

// A StreamDelivery describes an entry that is pending: delivered, and not yet acknowledged.
type StreamDelivery struct {
	Consumer string
	At       int64
	Count    int64
}

// Group returns the named group, or nil.
func (s *Stream) Group(name []byte) *StreamGroup {
	g, _ := s.groups.Get(string(name))
	return g
}

// GroupCount returns the number of groups.
func (s *Stream) GroupCount() int { return s.groups.Len() }

// Groups yields the groups in the order of their names.
func (s *Stream) Groups() iter.Seq2[string, *StreamGroup] { return s.groups.Scan }

// AddGroup adds a group, whose name must be new.
func (s *Stream) AddGroup(name []byte, lastID StreamID, entriesRead int64) {
	g := &StreamGroup{Name: string(name), LastID: lastID, EntriesRead: entriesRead, owner: s.owner}
	s.groups.Set(g.Name, g)
	GroupEditor{g, s}.grow(streamGroupOverhead + len(name))
}

// DeleteGroup removes a group, and reports whether it existed.
func (s *Stream) DeleteGroup(name []byte) bool {
	g, found := s.groups.Delete(string(name))
	if found {
		s.bytes -= g.bytes
	}
	return found
}

// Lag returns how many entries have yet to be delivered to g, if counters alone can tell.
func (s *Stream) Lag(g *StreamGroup) (lag int64, known bool) {
	first := s.First().ID
	switch {
	case s.EntriesAdded == 0 || s.length == 0:
		return 0, true
	case g.LastID.Less(first) && s.MaxDeletedID.Less(first):
		return int64(s.length), true
	case s.keepsCount(g, first):
		return s.EntriesAdded - g.EntriesRead, true
	}
	read := s.addedUpTo(g.LastID, first)
	return s.EntriesAdded - read, read != UnknownEntriesRead
}

// EstimateEntriesRead returns the EntriesRead of a group at id, if counters alone can tell.
func (s *Stream) EstimateEntriesRead(id StreamID) int64 {
	switch {
	case s.EntriesAdded == 0:
		return 0
	case s.length > 0:
		return s.addedUpTo(id, s.First().ID)
	case s.LastID.Less(id):
		return UnknownEntriesRead
	}
	return s.EntriesAdded
}

// keepsCount reports whether g knows its EntriesRead, and no entry ahead of it has been removed.
func (s *Stream) keepsCount(g *StreamGroup, first StreamID) bool {
	return g.EntriesRead != UnknownEntriesRead && !g.LastID.Less(first) &&
		(s.MaxDeletedID.IsZero() || s.MaxDeletedID.Less(g.LastID))
}

// addedUpTo returns how many entries were ever added up to id, or UnknownEntriesRead.
// The stream must have entries, of which first is the first.
func (s *Stream) addedUpTo(id, first StreamID) int64 {
	switch gapless := s.MaxDeletedID.Less(first); {
	case !id.IsZero() && id.Less(s.MaxDeletedID):
		return UnknownEntriesRead
	case id == s.LastID:
		return s.EntriesAdded
	case gapless && id.Less(first):
		return s.EntriesAdded - int64(s.length)
	case gapless && id == first:
		return s.EntriesAdded - int64(s.length) + 1
	}
	return UnknownEntriesRead
}

// Consumer returns the named consumer, or nil.
func (g *StreamGroup) Consumer(name []byte) *StreamConsumer {
	c, _ := g.consumers.Get(string(name))
	return c
}

// ConsumerCount returns the number of consumers.
func (g *StreamGroup) ConsumerCount() int { return g.consumers.Len() }

// Consumers yields the consumers in the order of their names.
func (g *StreamGroup) Consumers() iter.Seq2[string, *StreamConsumer] { return g.consumers.Scan }

// PendingCount returns the number of pending entries.
func (g *StreamGroup) PendingCount() int { return g.pending.count }

// Delivery returns the delivery of an entry, if that is pending.
func (g *StreamGroup) Delivery(id StreamID) (StreamDelivery, bool) { return g.pending.get(id) }

// NextPending returns the first pending ID that is not below from, or zero.
func (g *StreamGroup) NextPending(from StreamID) StreamID {
	item, _ := g.pending.ceiling(from)
	return item.id
}

// LastPending returns the highest pending ID, or zero.
func (g *StreamGroup) LastPending() StreamID {
	item, _ := g.pending.floor(MaxStreamID)
	return item.id
}

// Pending yields the pending entries from an ID on: those of c, or all if c is nil.
// The group must not change meanwhile.
func (g *StreamGroup) Pending(c *StreamConsumer, from StreamID) iter.Seq2[StreamID, StreamDelivery] {
	if c == nil {
		return g.pending.from(from)
	}
	return func(yield func(StreamID, StreamDelivery) bool) {
		for id := range c.pending.from(from) {
			if delivery, _ := g.pending.get(id); !yield(id, delivery) {
				return
			}
		}
	}
}

// PendingCount returns the number of entries that are pending for c.
func (c *StreamConsumer) PendingCount() int { return c.pending.count }

// NextPending returns c's first pending ID that is not below from, or zero.
func (c *StreamConsumer) NextPending(from StreamID) StreamID {
	item, _ := c.pending.ceiling(from)
	return item.id
}

// A GroupEditor changes a group. It is valid until its stream is cloned.
type GroupEditor struct {
	*StreamGroup
	Stream *Stream
}

// EditGroup returns an editor for one of the stream's groups.
func (s *Stream) EditGroup(g *StreamGroup) GroupEditor {
	if g.owner != s.owner {
		own := *g
		own.pending, own.consumers, own.owner = g.pending.clone(), *g.consumers.Copy(), s.owner
		g = &own
		s.groups.Set(g.Name, g)
	}
	return GroupEditor{g, s}
}

func (g GroupEditor) grow(bytes int) {
	g.bytes += bytes
	g.Stream.bytes += bytes
}

// Advance moves the group on to id, which is the first entry after its LastID.
func (g GroupEditor) Advance(id StreamID) {
	if first := g.Stream.First().ID; g.Stream.keepsCount(g.StreamGroup, first) {
		g.EntriesRead++
	} else if g.Stream.EntriesAdded != 0 {
		g.EntriesRead = g.Stream.addedUpTo(id, first)
	}
	g.LastID = id
}

// EditConsumer returns one of the group's consumers in a form that may be changed.
func (g GroupEditor) EditConsumer(c *StreamConsumer) *StreamConsumer {
	if c.owner == g.owner {
		return c
	}
	own := *c
	own.pending, own.owner = c.pending.clone(), g.owner
	g.consumers.Set(own.Name, &own)
	return &own
}

// AddConsumer adds a consumer, whose name must be new. The result may be changed.
func (g GroupEditor) AddConsumer(name []byte, now int64) *StreamConsumer {
	c := &StreamConsumer{Name: string(name), SeenAt: now, ActiveAt: NeverActive, owner: g.owner}
	g.consumers.Set(c.Name, c)
	g.grow(streamConsumerOverhead + len(name))
	return c
}

// DeleteConsumer removes one of the group's consumers, and its pending entries.
func (g GroupEditor) DeleteConsumer(c *StreamConsumer) {
	for id := range c.pending.from(StreamID{}) {
		g.pending.remove(id)
	}
	g.consumers.Delete(c.Name)
	g.grow(-streamConsumerOverhead - len(c.Name) - c.pending.count*streamPendingBytes)
}

// Assign makes an entry pending for c, which is from EditConsumer or AddConsumer, and for no other.
func (g GroupEditor) Assign(id StreamID, c *StreamConsumer, at, count int64) {
	switch old, replaced := g.pending.set(id, StreamDelivery{c.Name, at, count}); {
	case !replaced:
		g.grow(streamPendingBytes)
	case old.Consumer == c.Name:
		return
	default:
		g.release(id, old.Consumer)
	}
	c.pending.set(id, struct{}{})
}

// Ack ends an entry's delivery, and reports whether it was pending.
func (g GroupEditor) Ack(id StreamID) bool {
	old, found := g.pending.remove(id)
	if found {
		g.release(id, old.Consumer)
		g.grow(-streamPendingBytes)
	}
	return found
}

func (g GroupEditor) release(id StreamID, consumer string) {
	c, _ := g.consumers.Get(consumer)
	g.EditConsumer(c).pending.remove(id)
}
