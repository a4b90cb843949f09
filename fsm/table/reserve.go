package table

import "slices"

// A Reservation is the room that one entry will need.
type Reservation struct {
	hash uint32
	size int
}

// ReservationFor returns the room that e will need in the table.
func (t *Table[O]) ReservationFor(e Entry[O]) Reservation {
	return Reservation{t.seed.Hash(e.Key), recordSize(&e)}
}

// Reserve makes room for entries that are about to be put, given in the table's order. Each page
// is then allocated once, rather than grown and split again and again. It changes no result.
func (t *Table[O]) Reserve(coming []Reservation) {
	for length := t.length + len(coming); len(coming) > 0; {
		hash := coming[0].hash
		p, n, size := t.ownPage(hash), 0, 0
		for ; n < len(coming) && n <= maxPageEntries && t.pageOf(coming[n].hash) == p; n++ {
			size += coming[n].size
		}
		if len(p.index)+n > maxPageEntries && t.split(p, hash, length) {
			continue
		}
		if cap(p.data)-len(p.data) < size {
			p.repack(size)
		}
		p.index, coming = slices.Grow(p.index, n), coming[n:]
	}
}
