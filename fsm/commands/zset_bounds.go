package commands

import (
	"bytes"

	"github.com/flotilla-kv/flotilla/fsm/resp"
	"github.com/flotilla-kv/flotilla/fsm/value"
)

// A zrangeKind says what the two ends of a range are.
type zrangeKind uint8

const (
	zrangeByRank zrangeKind = iota + 1
	zrangeByScore
	zrangeByLex
)

// A zbound is one end of a range. Its kind decides which fields are used.
type zbound struct {
	rank      int
	score     float64
	member    []byte
	infinite  int // -1 for "-", 1 for "+", and 0 for a member.
	exclusive bool
}

func (kind zrangeKind) parseBound(arg []byte) (b zbound, err error) {
	var ok bool
	b.exclusive = bytes.HasPrefix(arg, []byte("("))
	switch kind {
	case zrangeByRank:
		var rank int64
		rank, err = parseInt(arg)
		b.rank = int(rank)
	case zrangeByScore:
		if b.score, ok = resp.ParseLooseFloat(bytes.TrimPrefix(arg, []byte("("))); !ok {
			err = resp.Error("ERR min or max is not a float")
		}
	default:
		switch {
		case b.exclusive || bytes.HasPrefix(arg, []byte("[")):
			b.member = arg[1:]
		case string(arg) == "-":
			b.infinite = -1
		case string(arg) == "+":
			b.infinite = 1
		default:
			err = resp.Error("ERR min or max not valid string range item")
		}
	}
	return b, err
}

// admits reports whether member is on the right side of b: above it if side is 1, below if -1.
func (b *zbound) admits(member []byte, side int) bool {
	if b.infinite != 0 {
		return b.infinite != side
	}
	order := bytes.Compare(member, b.member)
	return order == side || order == 0 && !b.exclusive
}

// countBelow returns how many members of z, which is not empty, are below b, or also equal to it.
func (b *zbound) countBelow(z *value.ZSet, orEqual bool) int {
	switch b.infinite {
	case -1:
		return 0
	case 1:
		return z.Len()
	}
	return z.CountBelowMember(b.member, orEqual)
}

// A zrange picks a run of a sorted set's entries.
type zrange struct {
	kind     zrangeKind
	min, max zbound
	reverse  bool // Ranks, the offset and the limit count from the highest entry.
	offset   int
	limit    int // Negative for none.
}

func (r *zrange) parseBounds(lower, upper []byte) (err error) {
	if r.min, err = r.kind.parseBound(lower); err == nil {
		r.max, err = r.kind.parseBound(upper)
	}
	return err
}

// ranks returns the run in z, from start up to end, counting from the lowest entry.
func (r *zrange) ranks(z *value.ZSet) (start, end int) {
	var skip, count int
	switch {
	case z.Empty():
	case r.kind == zrangeByRank:
		skip, count = resolveRanks(r.min.rank, r.max.rank, z.Len())
	case r.kind == zrangeByLex && z.Compact():
		skip, count = r.byWalking(z)
	default:
		skip, count = r.bySearching(z)
	}
	if r.limit >= 0 {
		count = min(count, r.limit)
	}
	switch {
	case count <= 0:
		return 0, 0
	case r.reverse:
		skip = z.Len() - skip - count
	}
	return skip, skip + count
}

// The methods below return how many entries to skip, in the range's direction, and to take.

func (r *zrange) bySearching(z *value.ZSet) (skip, count int) {
	var start, end int
	if r.kind == zrangeByScore {
		start, end = z.CountBelow(r.min.score, r.min.exclusive), z.CountBelow(r.max.score, !r.max.exclusive)
	} else {
		start, end = r.min.countBelow(z, r.min.exclusive), r.max.countBelow(z, !r.max.exclusive)
	}
	if r.reverse {
		start, end = z.Len()-end, z.Len()-start
	}
	if r.offset < 0 || r.offset >= end-start {
		return 0, 0
	}
	return start + r.offset, end - start - r.offset
}

// byWalking finds a range of members in a compact set. When scores differ, members are out of
// order and no answer is right, but this one is the same as Redis's.
func (r *zrange) byWalking(z *value.ZSet) (skip, count int) {
	if r.offset < 0 || !r.max.admits(z.At(0).Member, -1) || !r.min.admits(z.At(z.Len()-1).Member, 1) {
		return 0, 0
	}
	near, far, side := &r.min, &r.max, 1
	if r.reverse {
		near, far, side = far, near, -1
	}
	passed := 0 // Entries since the first that near admits.
	for e := range z.Range(0, z.Len(), r.reverse) {
		if passed == 0 && !near.admits(e.Member, side) {
			skip++
			continue
		}
		if (passed == 0 || passed >= r.offset) && !far.admits(e.Member, -side) {
			break
		}
		passed++
	}
	if passed <= r.offset {
		return 0, 0
	}
	return skip + r.offset, passed - r.offset
}
