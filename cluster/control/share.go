package control

import (
	"cmp"
	"slices"

	"github.com/flotilla-kv/flotilla/slots"
)

// bySize returns the shards, those with the most slots first.
func (s *State) bySize() []*Shard {
	shards := make([]*Shard, len(s.Shards))
	for i := range shards {
		shards[i] = &s.Shards[i]
	}
	slices.SortStableFunc(shards, func(a, b *Shard) int { return cmp.Compare(b.Slots.Len(), a.Slots.Len()) })
	return shards
}

// A share is a shard's slots while they are being dealt out.
type share struct {
	id      uint32
	slots   slots.Ranges
	surplus int // Negative if it has too few.
}

// evenSlots returns moves that leave n shards with even shares, and the retiring ones with none.
// Slots go only from shards with too many to shards with too few, and the largest keep the odd
// ones, so no plan moves fewer.
func (s *State) evenSlots(n int) []Move {
	var givers, takers []*share
	for rank, shard := range s.bySize() {
		sh := &share{id: shard.ID, slots: shard.Slots, surplus: shard.Slots.Len()}
		if !shard.Retiring {
			sh.surplus -= slots.Count/n + bit(rank < slots.Count%n)
		}
		if sh.surplus > 0 {
			givers = append(givers, sh)
		} else if sh.surplus < 0 {
			takers = append(takers, sh)
		}
	}
	slices.SortFunc(givers, func(a, b *share) int { return cmp.Compare(a.slots[0][0], b.slots[0][0]) })
	slices.SortFunc(takers, func(a, b *share) int { return cmp.Compare(a.id, b.id) })

	// To keep ranges whole, shards grow into their neighbours first, then take from a shard
	// that has just as many to give as they need, and only then from any.
	d := dealer{moveOf: map[[2]uint32]int{}}
	for _, pick := range []func(from, to *share) (slots.Range, bool){bordering, matching, smallest} {
		for _, to := range takers {
			for dealt := true; dealt; {
				dealt = false
				for _, from := range givers {
					dealt = d.deal(from, to, pick) || dealt
				}
			}
		}
	}
	return d.moves
}

// A dealer gathers slots into one move for each pair of shards.
type dealer struct {
	moves  []Move
	moveOf map[[2]uint32]int
}

func (d *dealer) deal(from, to *share, pick func(from, to *share) (slots.Range, bool)) (dealt bool) {
	for from.surplus > 0 && to.surplus < 0 {
		r, found := pick(from, to)
		if !found {
			break
		}
		given, pair := slots.Ranges{r}, [2]uint32{from.id, to.id}
		from.slots, from.surplus = from.slots.Without(given), from.surplus-given.Len()
		to.slots, to.surplus = to.slots.With(given), to.surplus+given.Len()
		if _, known := d.moveOf[pair]; !known {
			d.moveOf[pair], d.moves = len(d.moves), append(d.moves, Move{From: from.id, To: to.id})
		}
		move := &d.moves[d.moveOf[pair]]
		move.Slots, dealt = move.Slots.With(given), true
	}
	return dealt
}

// bordering picks slots next to some that the taker has.
func bordering(from, to *share) (slots.Range, bool) {
	startsAt := func(r slots.Range, slot uint16) int { return cmp.Compare(r[0], slot) }
	endsAt := func(r slots.Range, slot uint16) int { return cmp.Compare(r[1]+1, slot) }
	for _, r := range from.slots {
		if _, found := slices.BinarySearchFunc(to.slots, r[0], endsAt); found {
			return slots.Range{r[0], r[0] + portion(r, from, to) - 1}, true
		}
		if _, found := slices.BinarySearchFunc(to.slots, r[1]+1, startsAt); found {
			return slots.Range{r[1] - portion(r, from, to) + 1, r[1]}, true
		}
	}
	return slots.Range{}, false
}

func matching(from, to *share) (slots.Range, bool) {
	if from.surplus != -to.surplus {
		return slots.Range{}, false
	}
	return smallest(from, to)
}

// smallest picks from the end of the giver's smallest range, which rids it of fragments.
func smallest(from, to *share) (slots.Range, bool) {
	r := slices.MinFunc(from.slots, func(a, b slots.Range) int { return cmp.Compare(a[1]-a[0], b[1]-b[0]) })
	return slots.Range{r[1] - portion(r, from, to) + 1, r[1]}, true
}

// portion returns how many slots of r can change hands.
func portion(r slots.Range, from, to *share) uint16 {
	return uint16(min(int(r[1]-r[0])+1, from.surplus, -to.surplus))
}
