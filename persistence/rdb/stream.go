package rdb

import (
	"encoding/binary"
	"fmt"
)

// A stream's entries are in nodes. Each is a base ID, and a listpack of
//
//	live  deleted  n  name...  0  entry...
//	entry = flags  ms  seq  (value... | n  (name  value)...)  the number of elements before this one
//
// where ms and seq are counted from the base.
const (
	entryDeleted   = 1
	entrySameNames = 2 // It has the node's names, and so lists only values.

	rawIDBytes = 16
)

func parseRawID(b []byte) StreamID {
	return StreamID{binary.BigEndian.Uint64(b), binary.BigEndian.Uint64(b[8:])}
}

func (d *decoder) rawID() StreamID { return parseRawID(d.take(rawIDBytes)) }

func (d *decoder) id() StreamID { return StreamID{d.number(), d.number()} }

func (d *decoder) stream(stored byte) {
	entries := 0
	for range d.times(d.count()) {
		if len(d.readName()) != rawIDBytes {
			d.corrupt("a stream's node has no ID")
			return
		}
		entries += d.streamNode(parseRawID(d.name))
	}
	if d.count() != entries {
		d.corrupt("a stream's length is not the number of its entries")
	}
	d.part = Part{Kind: Counters, ID: d.id(), Count: int64(entries)}
	if stored >= typeStream2 {
		d.id() // The first entry's.
		d.part.MaxDeleted, d.part.Count = d.id(), int64(d.number())
	}
	d.emit()
	for range d.times(d.count()) {
		d.streamGroup(stored)
	}
	if stored >= typeStream4 {
		d.skipProducers()
	}
}

// streamNode reads a node, and returns the number of its live entries.
func (d *decoder) streamNode(base StreamID) int {
	c := &d.pack
	c.open(&d.input, listpack, d.readValue())
	claimedLive, claimedDeleted := c.integer(), c.integer()
	d.names = d.names[:0]
	for range d.times(d.fieldCount()) {
		d.names = append(d.names, c.text())
	}
	c.check(c.integer() == 0)

	var live, deleted int64
	for nameDigits := len(c.digits); c.more(); c.digits = c.digits[:nameDigits] {
		start := c.seen
		flags := c.integer()
		id := StreamID{base.Ms + uint64(c.integer()), base.Seq + uint64(c.integer())}
		d.pairs = d.pairs[:0]
		if flags&entrySameNames != 0 {
			for _, name := range d.names {
				d.pairs = append(d.pairs, name, c.text())
			}
		} else {
			for range d.times(d.fieldCount()) {
				d.pairs = append(d.pairs, c.text(), c.text())
			}
		}
		elements := int64(c.seen - start)
		if c.check(c.integer() == elements); flags&entryDeleted != 0 {
			deleted++
			continue
		}
		live++
		d.part = Part{Kind: Entry, ID: id, Pairs: d.pairs}
		d.emit()
	}
	c.check(live == claimedLive && deleted == claimedDeleted)
	return int(live)
}

func (d *decoder) fieldCount() int {
	n := d.pack.integer()
	if d.pack.check(0 <= n && n <= int64(len(d.pack.rest))); n > MaxEntryStrings/2 {
		d.fail(fmt.Errorf("%w: a stream entry of %d fields", ErrUnsupported, n))
	}
	return int(n)
}

func (d *decoder) streamGroup(stored byte) {
	group := d.readName()
	d.part = Part{Kind: Group, Name: group, ID: d.id(), Count: UnrecordedCount}
	if stored >= typeStream2 {
		d.part.Count = int64(d.number())
	}
	d.emit()
	for range d.times(d.count()) {
		d.part = Part{Kind: Pending, Name: group, ID: d.rawID(), Time: int64(d.fixed64()), Count: int64(d.number())}
		d.emit()
	}
	for range d.times(d.count()) {
		consumer, seenAt := d.readValue(), int64(d.fixed64())
		d.part = Part{Kind: Consumer, Name: group, Value: consumer, Time: seenAt, ActiveAt: seenAt}
		if stored >= typeStream3 {
			d.part.ActiveAt = int64(d.fixed64())
		}
		d.emit()
		d.pendingIDs(Owned, group, consumer)
	}
	if stored >= typeStream5 {
		d.pendingIDs(Released, group, nil)
	}
}

func (d *decoder) pendingIDs(kind Kind, group, consumer []byte) {
	for range d.times(d.count()) {
		d.part = Part{Kind: kind, Name: group, Value: consumer, ID: d.rawID()}
		d.emit()
	}
}

// skipProducers passes over what XADD's IDMP option remembers for a while, to spot repeats.
func (d *decoder) skipProducers() {
	d.number() // For how long.
	d.number() // How many.
	for range d.times(d.count()) {
		d.skipString()
		for range d.times(d.count()) {
			d.skipString()
			d.id()
		}
	}
	d.number() // How many were new.
	d.number() // How many were repeats.
}
