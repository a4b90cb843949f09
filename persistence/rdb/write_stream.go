package rdb

import (
	"bytes"
	"encoding/binary"
	"iter"
)

// A StreamSource is a stream to be written.
type StreamSource struct {
	Length                  int
	First, Last, MaxDeleted StreamID
	EntriesAdded            int64
	Entries                 iter.Seq2[StreamID, [][]byte] // Fields and values in turn. It is run twice.
	Groups                  Counted[GroupSource]
}

// A GroupSource is a consumer group to be written.
type GroupSource struct {
	Name        string
	Last        StreamID
	EntriesRead int64
	Pending     Counted[Delivery]
	Consumers   Counted[ConsumerSource]
}

// A Delivery is a pending entry: when it was last delivered, and how often.
type Delivery struct {
	ID        StreamID
	At, Count int64
}

// A ConsumerSource is a consumer to be written.
type ConsumerSource struct {
	Name             string
	SeenAt, ActiveAt int64
	Pending          Counted[Delivery]
}

// Stream writes the value of the key.
func (w *Writer) Stream(s *StreamSource) {
	w.begin(typeStream3)
	w.streamNodes(s.Entries)
	w.count(s.Length)
	w.id(s.Last)
	w.id(s.First)
	w.id(s.MaxDeleted)
	w.number(uint64(s.EntriesAdded))
	each(w, s.Groups, w.streamGroup)
}

// A nodeCutter decides where nodes begin, by Redis's default limits.
type nodeCutter struct{ entries, bytes int }

func (n *nodeCutter) begins(pairs [][]byte) bool {
	const maxEntries, maxBytes = 100, 4096
	size := (&Part{Pairs: pairs}).Bytes() + 2*len(pairs)
	if n.entries == maxEntries || n.bytes+size > maxBytes {
		*n = nodeCutter{}
	}
	n.entries, n.bytes = n.entries+1, n.bytes+size
	return n.entries == 1
}

func (w *Writer) streamNodes(entries iter.Seq2[StreamID, [][]byte]) {
	nodes, cutter := 0, nodeCutter{}
	for _, pairs := range entries {
		if cutter.begins(pairs) {
			nodes++
		}
	}
	w.count(nodes)

	node := nodePacker{packer: &w.pack}
	cutter = nodeCutter{}
	for id, pairs := range entries {
		if cutter.begins(pairs) {
			if w.streamNode(&node); w.err != nil {
				return
			}
			node.begin(id, pairs)
		}
		node.add(id, pairs)
	}
	w.streamNode(&node)
}

func (w *Writer) streamNode(node *nodePacker) {
	if node.live > 0 {
		w.count(rawIDBytes)
		w.rawID(node.base)
		node.buf[listpackStart] = node.live // It takes one byte, as did the zero in its place.
		w.string(node.finish())
	}
}

// A nodePacker builds a node of fewer than 128 entries.
type nodePacker struct {
	*packer
	base  StreamID
	names [][]byte
	live  byte
}

func (n *nodePacker) begin(base StreamID, pairs [][]byte) {
	n.base, n.names, n.live = base, n.names[:0], 0
	n.reset()
	n.integer(0)
	n.integer(0)
	n.integer(int64(len(pairs) / 2))
	for i := 0; i < len(pairs); i += 2 {
		n.names = append(n.names, bytes.Clone(pairs[i]))
		n.text(pairs[i])
	}
	n.integer(0)
}

func (n *nodePacker) add(id StreamID, pairs [][]byte) {
	same := len(pairs) == 2*len(n.names)
	for i := 0; same && i < len(n.names); i++ {
		same = bytes.Equal(n.names[i], pairs[2*i])
	}
	start, flags := n.count, int64(0)
	if same {
		flags = entrySameNames
	}
	n.integer(flags)
	n.integer(int64(id.Ms - n.base.Ms))
	n.integer(int64(id.Seq - n.base.Seq))
	if !same {
		n.integer(int64(len(pairs) / 2))
	}
	for i, text := range pairs {
		if !same || i%2 == 1 {
			n.text(text)
		}
	}
	n.integer(int64(n.count - start))
	n.live++
}

func (w *Writer) streamGroup(g GroupSource) {
	w.string([]byte(g.Name))
	w.id(g.Last)
	w.number(uint64(g.EntriesRead))
	each(w, g.Pending, func(d Delivery) {
		w.rawID(d.ID)
		w.fixed64(uint64(d.At))
		w.number(uint64(d.Count))
	})
	each(w, g.Consumers, func(c ConsumerSource) {
		w.string([]byte(c.Name))
		w.fixed64(uint64(c.SeenAt))
		w.fixed64(uint64(c.ActiveAt))
		each(w, c.Pending, func(d Delivery) { w.rawID(d.ID) })
	})
}

func (w *Writer) id(id StreamID) {
	w.number(id.Ms)
	w.number(id.Seq)
}

func (w *Writer) rawID(id StreamID) {
	w.buf = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(w.buf, id.Ms), id.Seq)
}
