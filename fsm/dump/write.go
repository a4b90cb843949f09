// Package dump converts between Flotilla's values and Redis's serialization, and cuts a value
// that is too large for one command into pieces.
package dump

import (
	"io"
	"iter"

	"github.com/flotilla-kv/flotilla/fsm/keyspace"
	"github.com/flotilla-kv/flotilla/fsm/table"
	"github.com/flotilla-kv/flotilla/fsm/value"
	"github.com/flotilla-kv/flotilla/persistence/rdb"
	"github.com/flotilla-kv/flotilla/slots"
)

// WriteKeys writes the keys of some slots, in all databases, as a section of an rdb.File. It
// leaves out those that have expired by now, and those of unfinished loads. The keyspace must
// not change meanwhile. It returns the number of keys written.
func WriteKeys(dst io.Writer, ks *keyspace.Keyspace, ranges slots.Ranges, now int64) (keys int, err error) {
	w := rdb.NewWriter(dst)
	ks.Walk(ranges, func(db uint8, key []byte, it *keyspace.Item) bool {
		if it.ExpireAt == 0 || it.ExpireAt >= now && !IsStaging(key) {
			w.Key(int(db), key, it.ExpireAt)
			WriteValue(w, it)
			keys++
		}
		return w.Err() == nil
	})
	return keys, w.Flush()
}

// WriteValue writes what an item holds. Equal values give equal bytes.
func WriteValue(w *rdb.Writer, it *keyspace.Item) {
	switch v := it.Object.(type) {
	case nil:
		w.String(it.Packed)
	case *value.String:
		w.LongString(v.Len(), v.Range(0, v.Len()))
	case *value.List:
		w.List(counted(v.Len(), func(yield func([]byte) bool) {
			cursor := v.Cursor(value.Head, 0)
			for i := 0; i < v.Len() && yield(cursor.Next()); i++ {
			}
		}))
	case *value.Set:
		if v.Encoding() == "listpack" {
			w.PackedSet(v.All())
		} else {
			w.Set(counted(v.Len(), v.All()))
		}
	case *value.ZSet:
		w.SortedSet(converted(v.Len(), v.Range(0, v.Len(), true), func(e value.ZEntry) rdb.ScoredMember { return rdb.ScoredMember(e) }))
	case *value.Hash:
		writeHash(w, v)
	case *value.Stream:
		writeStream(w, v)
	case *value.Bloom:
		w.Bloom(func(emit func([]byte)) { (&value.Encoder{Emit: emit}).Encode(v) })
	default:
		panic("dump: no way to write a " + v.Type().String())
	}
}

func counted[T any](n int, all iter.Seq[T]) rdb.Counted[T] { return rdb.Counted[T]{Len: n, All: all} }

func converted[From, To any](n int, all iter.Seq[From], convert func(From) To) rdb.Counted[To] {
	return counted(n, func(yield func(To) bool) {
		all(func(item From) bool { return yield(convert(item)) })
	})
}

func convertedPairs[Key, From, To any](n int, all iter.Seq2[Key, From], convert func(Key, From) To) rdb.Counted[To] {
	return counted(n, func(yield func(To) bool) {
		all(func(key Key, item From) bool { return yield(convert(key, item)) })
	})
}

func writeHash(w *rdb.Writer, h *value.Hash) {
	fields := converted(h.Len(), h.All(), func(f value.Field) rdb.HashField { return rdb.HashField(f) })
	switch earliest := h.Earliest(); {
	case earliest != table.Never:
		w.TimedHash(fields, earliest)
	case h.Encoding() == "listpackex":
		w.TimedHash(fields, value.MaxFieldDeadline)
	default:
		w.Hash(fields)
	}
}

func writeStream(w *rdb.Writer, s *value.Stream) {
	w.Stream(&rdb.StreamSource{
		Length: s.Len(), EntriesAdded: s.EntriesAdded,
		First: rdb.StreamID(s.First().ID), Last: rdb.StreamID(s.LastID), MaxDeleted: rdb.StreamID(s.MaxDeletedID),
		Entries: entriesOf(s),
		Groups:  convertedPairs(s.GroupCount(), s.Groups(), groupSource),
	})
}

func entriesOf(s *value.Stream) iter.Seq2[rdb.StreamID, [][]byte] {
	return func(yield func(rdb.StreamID, [][]byte) bool) {
		var pairs [][]byte
		var digits [][20]byte
		for e := range s.Ascend(value.StreamID{}, value.MaxStreamID) {
			if pairs = pairs[:0]; len(digits) < 2*e.Pairs {
				digits = make([][20]byte, 2*e.Pairs)
			}
			for i := range 2 * e.Pairs {
				pairs = append(pairs, e.Next(digits[i][:0]))
			}
			if !yield(rdb.StreamID(e.ID), pairs) {
				return
			}
		}
	}
}

func groupSource(name string, g *value.StreamGroup) rdb.GroupSource {
	pending := func(n int, c *value.StreamConsumer) rdb.Counted[rdb.Delivery] {
		return convertedPairs(n, g.Pending(c, value.StreamID{}), func(id value.StreamID, d value.StreamDelivery) rdb.Delivery {
			return rdb.Delivery{ID: rdb.StreamID(id), At: d.At, Count: d.Count}
		})
	}
	return rdb.GroupSource{
		Name: name, Last: rdb.StreamID(g.LastID), EntriesRead: g.EntriesRead, Pending: pending(g.PendingCount(), nil),
		Consumers: convertedPairs(g.ConsumerCount(), g.Consumers(), func(name string, c *value.StreamConsumer) rdb.ConsumerSource {
			return rdb.ConsumerSource{Name: name, SeenAt: c.SeenAt, ActiveAt: c.ActiveAt, Pending: pending(c.PendingCount(), c)}
		}),
	}
}
