package value

import (
	"bytes"
	"iter"
	"slices"

	"github.com/tidwall/btree"
)

const streamOverhead = 176

// A Stream is a log of entries in the order of their IDs, with its consumer groups.
// The zero value is an empty stream.
type Stream struct {
	LastID       StreamID // No entry is above it.
	MaxDeletedID StreamID // The highest that Delete has removed. Trimming does not count.
	EntriesAdded int64

	nodes  idMap[*streamNode] // By base. Only the first can be without entries.
	groups btree.Map[string, *StreamGroup]
	length int
	bytes  int
	owner  *streamOwner
}

func (s *Stream) Type() Type       { return TypeStream }
func (s *Stream) Encoding() string { return "stream" }
func (s *Stream) Size() int        { return streamOverhead + s.bytes }

// Empty is false: a stream outlives its entries.
func (s *Stream) Empty() bool { return false }

// Len returns the number of entries.
func (s *Stream) Len() int { return s.length }

// Nodes returns the number of packed nodes that hold the entries.
func (s *Stream) Nodes() int { return s.nodes.count }

func (s *Stream) Clone() Value {
	clone := *s
	clone.nodes, clone.groups = s.nodes.clone(), *s.groups.Copy()
	clone.owner, s.owner = new(streamOwner), new(streamOwner)
	return &clone
}

// own returns a node of the stream in a form that may be changed.
func (s *Stream) own(n *streamNode) *streamNode {
	if n.owner == s.owner {
		return n
	}
	own := *n
	own.entries, own.owner = bytes.Clone(n.entries), s.owner
	s.nodes.set(own.base, &own)
	return &own
}

func (s *Stream) addNode(n *streamNode) {
	s.nodes.set(n.base, n)
	s.length += int(n.live)
	s.bytes += n.size()
}

func (s *Stream) dropNode(n *streamNode) {
	s.nodes.remove(n.base)
	s.length -= int(n.live)
	s.bytes -= n.size()
}

func (s *Stream) cut(n *streamNode, from, to int, count int32) {
	s.own(n).cut(from, to, count)
	s.length -= int(count)
	s.bytes -= to - from
}

// Add appends an entry with one pair of field and value or more. Its ID must be above LastID.
func (s *Stream) Add(id StreamID, pairs [][]byte, cfg *Config) {
	last, found := s.nodes.floor(MaxStreamID)
	n := last.value
	if found && !n.base.Less(id) { // LastID was set back below a node that has no entries left.
		s.dropNode(n)
		found = false
	}
	if found && n.accepts(pairs, cfg) {
		n = s.own(n)
	} else {
		n = newStreamNode(id, pairs, s.owner)
		if found && last.value.owner == s.owner {
			n.entries = last.value.seal()
		}
		s.addNode(n)
	}
	before := n.size()
	n.add(id, pairs)
	s.bytes += n.size() - before
	s.length++
	s.EntriesAdded++
	s.LastID = id
}

// find returns the node and the offset of the entry with an ID. The node is nil if there is none.
func (s *Stream) find(id StreamID) (n *streamNode, offset int) {
	item, found := s.nodes.floor(id)
	if n = item.value; !found || n.last.Less(id) {
		return nil, 0
	}
	if offset, _ = n.seek(id, n.live); offset < len(n.entries) {
		if at, _, _, _ := n.header(offset); at == id {
			return n, offset
		}
	}
	return nil, 0
}

// Get returns the entry with an ID.
func (s *Stream) Get(id StreamID) (e StreamEntry, found bool) {
	n, offset := s.find(id)
	if n != nil {
		e, _ = n.entry(offset)
	}
	return e, n != nil
}

// Delete removes the entry with an ID, and reports whether there was one.
func (s *Stream) Delete(id StreamID) bool {
	n, offset := s.find(id)
	switch {
	case n == nil:
		return false
	case n.live == 1:
		s.dropNode(n)
	default:
		_, _, _, next := n.header(offset)
		s.cut(n, offset, next, 1)
	}
	if s.MaxDeletedID.Less(id) {
		s.MaxDeletedID = id
	}
	return true
}

// Ascend yields the entries from first to last, inclusive.
func (s *Stream) Ascend(first, last StreamID) iter.Seq[StreamEntry] {
	return func(yield func(StreamEntry) bool) { s.ascend(first, last, yield) }
}

func (s *Stream) ascend(first, last StreamID, yield func(StreamEntry) bool) {
	start, _ := s.nodes.floor(first)
	for _, n := range s.nodes.from(start.id) {
		if n.last.Less(first) {
			continue
		}
		for offset, _ := n.seek(first, n.live); offset < len(n.entries); {
			var e StreamEntry
			if e, offset = n.entry(offset); last.Less(e.ID) || !yield(e) {
				return
			}
		}
	}
}

// Descend yields the entries from last back to first, inclusive.
func (s *Stream) Descend(first, last StreamID) iter.Seq[StreamEntry] {
	return func(yield func(StreamEntry) bool) { s.descend(first, last, yield) }
}

func (s *Stream) descend(first, last StreamID, yield func(StreamEntry) bool) {
	offsets := make([]int32, 0, 128)
	for item, found := s.nodes.floor(last); found; item, found = s.nodes.floor(last) {
		n := item.value
		offsets = offsets[:0]
		for offset := 0; offset < len(n.entries); {
			id, _, _, next := n.header(offset)
			if last.Less(id) {
				break
			}
			offsets, offset = append(offsets, int32(offset)), next
		}
		for _, offset := range slices.Backward(offsets) {
			if e, _ := n.entry(int(offset)); e.ID.Less(first) || !yield(e) {
				return
			}
		}
		last, _ = n.base.Prev()
	}
}

// First returns the first entry. If there is none, its ID is zero.
func (s *Stream) First() StreamEntry {
	for e := range s.Ascend(StreamID{}, MaxStreamID) {
		return e
	}
	return StreamEntry{}
}

// Last returns the last entry. If there is none, its ID is zero.
func (s *Stream) Last() StreamEntry {
	for e := range s.Descend(StreamID{}, MaxStreamID) {
		return e
	}
	return StreamEntry{}
}

// A StreamTrim says which of the oldest entries to remove.
type StreamTrim struct {
	ByID        bool // Remove those below MinID, rather than those beyond MaxLen.
	MinID       StreamID
	MaxLen      int
	Approximate bool // Remove whole nodes only.
	Limit       int  // Remove no more than this many, unless it is zero.
}

// Trim removes the entries that Redis would, and returns their number. Changed may be true
// though that is zero, when a node without entries went.
func (s *Stream) Trim(t StreamTrim) (removed int, changed bool) {
	for t.ByID || s.length > t.MaxLen {
		first, found := s.nodes.ceiling(StreamID{})
		n := first.value
		if !found || t.Limit > 0 && removed+int(n.live) > t.Limit {
			break
		}
		if t.ByID && n.last.Less(t.MinID) || !t.ByID && s.length-int(n.live) >= t.MaxLen {
			s.dropNode(n)
			removed, changed = removed+int(n.live), true
			continue
		}
		if !t.Approximate {
			removed += s.trimWithin(n, t)
		}
		break
	}
	return removed, changed || removed > 0
}

func (s *Stream) trimWithin(n *streamNode, t StreamTrim) int {
	below, limit := t.MinID, n.live
	if !t.ByID {
		below, limit = MaxStreamID, int32(s.length-t.MaxLen)
	}
	end, count := n.seek(below, limit)
	if count > 0 {
		s.cut(n, 0, end, count)
	}
	return int(count)
}
