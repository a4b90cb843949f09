package value

import (
	"bytes"
	"encoding/binary"
	"slices"
	"strconv"

	"github.com/flotilla-kv/flotilla/fsm/codec"
	"github.com/flotilla-kv/flotilla/fsm/resp"
)

const (
	// maxStreamNodeBytes caps stream-node-max-bytes, as a node is copied and encoded whole.
	maxStreamNodeBytes = 1 << 20
	// streamNodeOverhead is what a node and its place in the stream take, without entries.
	streamNodeOverhead = 160
)

// A streamNode packs consecutive entries. With every number a uvarint,
//
//	entry  = ms  seq  (len(body)<<1 | named)  body
//	body   = string...                       the values for the node's names, or, if named,
//	         pairs  (string string)...       fields and values
//	string = (len<<1) bytes | (zigzag(integer)<<1 | 1)
//
// Ms counts from the base, and so does seq while ms is 0.
//
// A node ends where Redis would end it, since approximate trimming drops whole nodes. Redis
// only marks a deleted entry, so last, deleted and listpackBytes still reflect those.
type streamNode struct {
	base, last StreamID // Of the first and the last entry ever added.
	names      []byte   // The first entry's fields, as strings. Never changed.
	entries    []byte
	owner      *streamOwner

	nameCount     int32
	live, deleted int32
	listpackBytes int32 // Of Redis's node, without its two counters.
}

// A StreamEntry is an entry, with a position among its strings. It is valid until its stream changes.
type StreamEntry struct {
	ID    StreamID
	Pairs int // The number of fields.

	names, body []byte // Names is empty if the body has them.
	atValue     bool
}

// Size returns about how many bytes of the entry are still to be read.
func (e *StreamEntry) Size() int { return len(e.names) + len(e.body) }

// Next returns the first field, then its value, and so on for all Pairs. The result is
// read-only, and is appended to scratch if it is a number.
func (e *StreamEntry) Next(scratch []byte) (text []byte) {
	if e.atValue || len(e.names) == 0 {
		text, e.body = cutStreamString(e.body, scratch)
	} else {
		text, e.names = cutStreamString(e.names, scratch)
	}
	e.atValue = !e.atValue
	return text
}

func cutUvarint(b []byte) (n uint64, rest []byte) {
	if b[0] < 0x80 {
		return uint64(b[0]), b[1:]
	}
	n, width := binary.Uvarint(b)
	return n, b[width:]
}

func cutStreamString(b, scratch []byte) (text, rest []byte) {
	head, b := cutUvarint(b)
	if head&1 == 0 {
		return b[:head>>1], b[head>>1:]
	}
	return strconv.AppendInt(scratch, int64(head>>2)^-int64(head>>1&1), 10), b
}

// appendStreamStrings appends every stride-th text, and returns what they take in a listpack.
func appendStreamStrings(dst []byte, texts [][]byte, stride int) (_ []byte, listpackBytes int) {
	for i := 0; i < len(texts); i += stride {
		if n, ok := resp.ParseInt(texts[i]); ok && n == n<<1>>1 {
			dst = binary.AppendUvarint(dst, uint64(n<<1^n>>63)<<1|1)
			listpackBytes += ListpackIntSize(n)
		} else {
			dst = append(binary.AppendUvarint(dst, uint64(len(texts[i]))<<1), texts[i]...)
			listpackBytes += ListpackSize(texts[i])
		}
	}
	return dst, listpackBytes
}

// newStreamNode returns an empty node for an entry that is about to be added.
func newStreamNode(id StreamID, pairs [][]byte, owner *streamOwner) *streamNode {
	n := &streamNode{base: id, nameCount: int32(len(pairs) / 2), owner: owner}
	var scratch [256]byte
	names, size := appendStreamStrings(scratch[:0], pairs, 2)
	n.names = append(n.names, names...)
	n.listpackBytes = int32(ListpackOverhead + ListpackIntSize(int64(n.nameCount)) + size + ListpackIntSize(0))
	return n
}

func (n *streamNode) size() int { return streamNodeOverhead + len(n.names) + len(n.entries) }

// accepts reports whether Redis would add an entry to this node.
func (n *streamNode) accepts(pairs [][]byte, cfg *Config) bool {
	size := int(n.listpackBytes) + ListpackIntSize(int64(n.live)) + ListpackIntSize(int64(n.deleted))
	for _, text := range pairs {
		size += len(text)
	}
	return size < maxStreamNodeBytes &&
		(cfg.StreamNodeMaxBytes == 0 || size < cfg.StreamNodeMaxBytes) &&
		(cfg.StreamNodeMaxEntries == 0 || int(n.live+n.deleted) < cfg.StreamNodeMaxEntries)
}

func (n *streamNode) hasNamesOf(pairs [][]byte) bool {
	if len(pairs) != 2*int(n.nameCount) {
		return false
	}
	var scratch [20]byte
	for i, names := 0, n.names; i < len(pairs); i += 2 {
		var name []byte
		if name, names = cutStreamString(names, scratch[:0]); !bytes.Equal(name, pairs[i]) {
			return false
		}
	}
	return true
}

// add appends an entry, whose ID is above those of the others.
func (n *streamNode) add(id StreamID, pairs [][]byte) {
	var scratch [512]byte
	var size int
	body, count, named := scratch[:0], int64(len(pairs)/2), uint64(0)
	if n.hasNamesOf(pairs) {
		body, size = appendStreamStrings(body, pairs[1:], 2)
		size += ListpackIntSize(count + 3)
	} else {
		body, size = appendStreamStrings(binary.AppendUvarint(body, uint64(count)), pairs, 1)
		size += ListpackIntSize(count) + ListpackIntSize(2*count+4)
		named = 1
	}
	ms, seq := id.Ms-n.base.Ms, id.Seq-n.base.Seq
	n.listpackBytes += int32(ListpackIntSize(0) + ListpackIntSize(int64(ms)) + ListpackIntSize(int64(seq)) + size)
	if ms > 0 {
		seq = id.Seq
	}
	var header [3 * binary.MaxVarintLen64]byte
	head := binary.AppendUvarint(binary.AppendUvarint(header[:0], ms), seq)
	head = binary.AppendUvarint(head, uint64(len(body))<<1|named)
	n.entries = append(append(slices.Grow(n.entries, len(head)+len(body)), head...), body...)
	n.last = id
	n.live++
}

// seal gives back the node's spare room, and returns a buffer that the next node may use.
func (n *streamNode) seal() (spare []byte) {
	const maxSpareBytes = 8 << 10
	if cap(n.entries) <= maxSpareBytes {
		spare = n.entries[:0]
	}
	n.entries = bytes.Clone(n.entries)
	return spare
}

// header reads the entry at offset, whose body is n.entries[body:next].
func (n *streamNode) header(offset int) (id StreamID, named bool, body, next int) {
	ms, rest := cutUvarint(n.entries[offset:])
	seq, rest := cutUvarint(rest)
	head, rest := cutUvarint(rest)
	if ms == 0 {
		seq += n.base.Seq
	}
	body = len(n.entries) - len(rest)
	return StreamID{n.base.Ms + ms, seq}, head&1 != 0, body, body + int(head>>1)
}

// entry returns the entry at offset, and the offset of the next.
func (n *streamNode) entry(offset int) (e StreamEntry, next int) {
	id, named, body, next := n.header(offset)
	if named {
		pairs, rest := cutUvarint(n.entries[body:next])
		return StreamEntry{ID: id, Pairs: int(pairs), body: rest}, next
	}
	return StreamEntry{ID: id, Pairs: int(n.nameCount), names: n.names, body: n.entries[body:next]}, next
}

// seek passes up to limit entries that are below id, and returns where it stopped.
func (n *streamNode) seek(id StreamID, limit int32) (offset int, passed int32) {
	for ; passed < limit; passed++ {
		at, _, _, next := n.header(offset)
		if !at.Less(id) {
			break
		}
		offset = next
	}
	return offset, passed
}

// cut deletes the count entries between two offsets.
func (n *streamNode) cut(from, to int, count int32) {
	n.entries = slices.Delete(n.entries, from, to)
	if len(n.entries) < cap(n.entries)/4 {
		n.entries = bytes.Clone(n.entries)
	}
	n.live -= count
	n.deleted += count
}

func (n *streamNode) encode(e *Encoder) {
	n.base.encode(e)
	n.last.encode(e)
	e.Len(int(n.deleted))
	e.Len(int(n.listpackBytes))
	e.Bytes(n.names)
	e.Bytes(n.entries)
}

// decodeStreamNode reads a node whose entries must all be above the ID after.
func decodeStreamNode(r *codec.Reader, after StreamID) *streamNode {
	const limit = 1 << 30
	n := &streamNode{
		base: decodeStreamID(r), last: decodeStreamID(r),
		deleted: int32(r.Below(limit)), listpackBytes: int32(r.Below(limit)),
		names: bytes.Clone(r.Bytes()), entries: bytes.Clone(r.Bytes()),
	}
	n.nameCount = int32(countStreamStrings(codec.NewReader(n.names)))
	valid := n.nameCount > 0 && after.Less(n.base)
	for entries := codec.NewReader(n.entries); valid && entries.More(); n.live++ {
		id, head := decodeStreamID(entries), entries.Uint()
		if id.Ms == 0 {
			id.Seq += n.base.Seq
		}
		id.Ms += n.base.Ms
		body, strings := codec.NewReader(entries.Take(int(head>>1))), int(n.nameCount)
		if head&1 != 0 {
			strings = 2 * body.Count()
		}
		valid = countStreamStrings(body) == strings && entries.Err() == nil &&
			after.Less(id) && !id.Less(n.base) && !n.last.Less(id)
		after = id
	}
	if !valid {
		r.Fail()
	}
	return n
}

// countStreamStrings reads strings to the end of r, and returns -1 if they are corrupt.
func countStreamStrings(r *codec.Reader) (count int) {
	for ; r.More(); count++ {
		if head := r.Uint(); head&1 == 0 {
			r.Take(int(head >> 1))
		}
	}
	if r.Err() != nil {
		return -1
	}
	return count
}
