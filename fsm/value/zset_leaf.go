package value

import "slices"

// A zsetLeaf is a run of a large sorted set's entries, in order.
type zsetLeaf struct {
	slots []zsetSlot
	short []byte  // Short members in the order written, with gaps where some were removed.
	long  []*blob // Long members, likewise.
}

type zsetSlot struct {
	score  float64
	at     uint32 // Where the member is, in short or in long.
	length uint8  // The length of a short member.
	isLong bool
}

// zsetSlotStep is how many slots a leaf grows by. Doubling would waste a third of them.
const zsetSlotStep = 8

// zsetLeafBytes estimates what a member takes in its leaf, with its share of slack and of branches.
func zsetLeafBytes(member []byte) int {
	const slotBytes, longBytes = 24, 56
	if len(member) > zsetShortBytes {
		return slotBytes + longBytes + len(member)
	}
	return slotBytes + len(member)
}

func (l *zsetLeaf) entry(i int) ZEntry {
	s := &l.slots[i]
	if s.isLong {
		return ZEntry{l.long[s.at].bytes, s.score}
	}
	end := s.at + uint32(s.length)
	return ZEntry{l.short[s.at:end:end], s.score}
}

// seek returns the place of the first entry that is not before e.
func (l *zsetLeaf) seek(e ZEntry) int {
	low, high := 0, len(l.slots)
	for low < high {
		middle := (low + high) / 2
		if score := l.slots[middle].score; score < e.Score || score == e.Score && l.entry(middle).Compare(e) < 0 {
			low = middle + 1
		} else {
			high = middle
		}
	}
	return low
}

// insert adds e at place i. Long is its member if that is long, and otherwise nil.
func (l *zsetLeaf) insert(i int, e ZEntry, long *blob) {
	if len(l.slots) == cap(l.slots) {
		l.slots = append(slices.Grow([]zsetSlot(nil), len(l.slots)+zsetSlotStep), l.slots...)
	}
	slot := zsetSlot{score: e.Score, isLong: long != nil}
	if slot.isLong {
		at := slices.Index(l.long, nil)
		if at < 0 {
			at, l.long = len(l.long), append(l.long, nil)
		}
		slot.at, l.long[at] = uint32(at), long
	} else {
		if cap(l.short)-len(l.short) < len(e.Member) {
			l.repack(len(e.Member))
		}
		slot.at, slot.length = uint32(len(l.short)), uint8(len(e.Member))
		l.short = append(l.short, e.Member...)
	}
	l.slots = slices.Insert(l.slots, i, slot)
}

// remove drops the entry at place i, and returns its member if that is long.
func (l *zsetLeaf) remove(i int) (long *blob) {
	if s := l.slots[i]; s.isLong {
		long, l.long[s.at] = l.long[s.at], nil
	}
	l.slots = slices.Delete(l.slots, i, i+1)
	return long
}

// repack closes the gaps between short members, leaving room for extra bytes and some slack.
func (l *zsetLeaf) repack(extra int) {
	live := l.shortBytes()
	short := slices.Grow([]byte(nil), live+live/4+extra)
	for i, s := range l.slots {
		if !s.isLong {
			member := l.entry(i).Member
			l.slots[i].at, short = uint32(len(short)), append(short, member...)
		}
	}
	l.short = short
}

func (l *zsetLeaf) shortBytes() (n int) {
	for _, s := range l.slots {
		n += int(s.length)
	}
	return n
}

// part returns a view of the places from start up to end, for joinLeaves.
func (l *zsetLeaf) part(start, end int) zsetLeaf {
	return zsetLeaf{l.slots[start:end], l.short, l.long}
}

// joinLeaves returns a copy of the entries of a and then b.
func joinLeaves(a, b zsetLeaf) zsetLeaf {
	joined := zsetLeaf{
		slots: slices.Grow([]zsetSlot(nil), len(a.slots)+len(b.slots)),
		short: slices.Grow([]byte(nil), a.shortBytes()+b.shortBytes()),
	}
	for _, l := range [...]*zsetLeaf{&a, &b} {
		for i, s := range l.slots {
			if s.isLong {
				s.at, joined.long = uint32(len(joined.long)), append(joined.long, l.long[s.at])
			} else {
				s.at, joined.short = uint32(len(joined.short)), append(joined.short, l.entry(i).Member...)
			}
			joined.slots = append(joined.slots, s)
		}
	}
	return joined
}
