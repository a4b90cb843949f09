package dump

import (
	"fmt"

	"github.com/flotilla-kv/flotilla/fsm/value"
	"github.com/flotilla-kv/flotilla/persistence/rdb"
)

// nobody is the consumer of pending entries until their own has come. No real name is as long.
var nobody = make([]byte, value.MaxConsumerNameBytes+1)

func addToStream(s *value.Stream, p *rdb.Part, cfg *value.Config) error {
	switch id := value.StreamID(p.ID); p.Kind {
	case rdb.Entry:
		if !s.LastID.Less(id) || len(p.Pairs) == 0 || len(p.Pairs)%2 != 0 {
			return corrupt("a stream's entry is out of order, or has no fields")
		}
		s.Add(id, p.Pairs, cfg)
	case rdb.Counters:
		if id.Less(s.LastID) || uint64(p.Count) < uint64(s.Len()) {
			return corrupt("a stream's counters are behind its entries")
		}
		s.LastID, s.MaxDeletedID, s.EntriesAdded = id, value.StreamID(p.MaxDeleted), p.Count
	case rdb.Group:
		read := p.Count
		if read == rdb.UnrecordedCount {
			read = s.EstimateEntriesRead(id)
		}
		if s.Group(p.Name) != nil {
			return corrupt("a stream has a group twice")
		}
		s.AddGroup(p.Name, id, read)
	default:
		g := s.Group(p.Name)
		if g == nil {
			return errMisplaced
		}
		return addToGroup(s.EditGroup(g), p)
	}
	return nil
}

func addToGroup(g value.GroupEditor, p *rdb.Part) error {
	if len(p.Value) > value.MaxConsumerNameBytes {
		return fmt.Errorf("%w: a consumer's name of %d bytes", rdb.ErrUnsupported, len(p.Value))
	}
	id := value.StreamID(p.ID)
	delivery, isPending := g.Delivery(id)
	switch p.Kind {
	case rdb.Pending:
		if isPending || id.IsZero() {
			return corrupt("an entry is pending twice, or cannot be pending")
		}
		g.Assign(id, consumer(g, nobody), p.Time, p.Count)
	case rdb.Consumer:
		if g.Consumer(p.Value) != nil {
			return corrupt("a group has a consumer twice")
		}
		g.AddConsumer(p.Value, p.Time).ActiveAt = p.ActiveAt
	case rdb.Owned, rdb.Released: // The latter's consumer has the empty name, as XPENDING shows it in Redis.
		if len(delivery.Consumer) != len(nobody) {
			return corrupt("a consumer has an entry that is not pending, or is another's")
		}
		g.Assign(id, consumer(g, p.Value), delivery.At, delivery.Count)
		if c := g.Consumer(nobody); c.PendingCount() == 0 {
			g.DeleteConsumer(c)
		}
	default:
		return errMisplaced
	}
	return nil
}

// consumer returns the named consumer, to be changed. It adds one that is missing.
func consumer(g value.GroupEditor, name []byte) *value.StreamConsumer {
	if c := g.Consumer(name); c != nil {
		return g.EditConsumer(c)
	}
	return g.AddConsumer(name, 0)
}
