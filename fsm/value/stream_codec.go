package value

import "github.com/flotilla-kv/flotilla/fsm/codec"

// After its counters, a stream is encoded as records, each in ascending order:
//
//	node...  (group  (consumer  pending...)...)...
//
// So a consumer belongs to the last group so far, and a pending entry to its last consumer.
const (
	streamNodeRecord = iota + 1
	streamGroupRecord
	streamConsumerRecord
	streamPendingRecord
)

func (s *Stream) Encode(e *Encoder) {
	begin := func(record byte) {
		e.Boundary()
		e.Byte(record)
	}
	s.LastID.encode(e)
	s.MaxDeletedID.encode(e)
	e.Int(s.EntriesAdded)
	for _, n := range s.nodes.from(StreamID{}) {
		begin(streamNodeRecord)
		n.encode(e)
	}
	for _, g := range s.Groups() {
		begin(streamGroupRecord)
		e.Text(g.Name)
		g.LastID.encode(e)
		e.Int(g.EntriesRead)
		for _, c := range g.Consumers() {
			begin(streamConsumerRecord)
			e.Text(c.Name)
			e.Int(c.SeenAt)
			e.Int(c.ActiveAt)
			for id, delivery := range g.Pending(c, StreamID{}) {
				begin(streamPendingRecord)
				id.encode(e)
				e.Int(delivery.At)
				e.Int(delivery.Count)
			}
		}
	}
}

func (s *Stream) Decode(r *codec.Reader, first bool, _ *Config) {
	if first {
		s.LastID, s.MaxDeletedID, s.EntriesAdded = decodeStreamID(r), decodeStreamID(r), r.Int()
	}
	for r.More() {
		var valid bool
		switch r.Byte() {
		case streamNodeRecord:
			valid = s.decodeNode(r)
		case streamGroupRecord:
			valid = s.decodeGroup(r)
		case streamConsumerRecord:
			_, g, found := s.groups.Max()
			valid = found && s.EditGroup(g).decodeConsumer(r)
		case streamPendingRecord:
			_, g, found := s.groups.Max()
			valid = found && s.EditGroup(g).decodePending(r)
		}
		if !valid {
			r.Fail()
		}
	}
}

func (s *Stream) decodeNode(r *codec.Reader) bool {
	after := s.Last().ID
	previous, found := s.nodes.floor(MaxStreamID)
	if after.Less(previous.id) {
		after = previous.id
	}
	n := decodeStreamNode(r, after)
	if r.Err() != nil || found && n.live == 0 {
		return false
	}
	n.owner = s.owner
	s.addNode(n)
	return !s.LastID.Less(n.last) || !s.LastID.Less(s.Last().ID)
}

func (s *Stream) decodeGroup(r *codec.Reader) bool {
	name, lastID, entriesRead := r.Bytes(), decodeStreamID(r), r.Int()
	if last, _, found := s.groups.Max(); found && last >= string(name) {
		return false
	}
	s.AddGroup(name, lastID, entriesRead)
	return true
}

func (g GroupEditor) decodeConsumer(r *codec.Reader) bool {
	name, seenAt, activeAt := r.Bytes(), r.Int(), r.Int()
	if last, _, found := g.consumers.Max(); found && last >= string(name) {
		return false
	}
	g.AddConsumer(name, seenAt).ActiveAt = activeAt
	return true
}

func (g GroupEditor) decodePending(r *codec.Reader) bool {
	id, at, count := decodeStreamID(r), r.Int(), r.Int()
	_, c, found := g.consumers.Max()
	if !found || id.IsZero() {
		return false
	}
	g.Assign(id, g.EditConsumer(c), at, count)
	return true
}
