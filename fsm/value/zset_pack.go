package value

import (
	"encoding/binary"
	"math"
)

// A zsetPack holds a small sorted set in order, each member followed by its score. A score is
// a varint if it is an integer that takes less than eight bytes so, and otherwise its 64 bits.
// As in Redis, that turns -0 into 0.
type zsetPack struct{ Pack }

const scoreBytes = 8

func appendPackedScore(dst []byte, score float64) []byte {
	if math.Abs(score) < 1<<48 && score == math.Trunc(score) {
		return binary.AppendVarint(dst, int64(score))
	}
	return appendFullScore(dst, score)
}

func appendFullScore(dst []byte, score float64) []byte {
	return binary.LittleEndian.AppendUint64(dst, math.Float64bits(score))
}

func unpackScore(packed []byte) float64 {
	if len(packed) == scoreBytes {
		return math.Float64frombits(binary.LittleEndian.Uint64(packed))
	}
	n, _ := binary.Varint(packed)
	return float64(n)
}

// next returns the entry at offset, and the offset after it.
func (p *zsetPack) next(offset int) (ZEntry, int) {
	member, offset := p.Next(offset)
	score, offset := p.Next(offset)
	return ZEntry{member, unpackScore(score)}, offset
}

// offsetOf finds a rank, from the nearer end of a pack of length entries.
func (p *zsetPack) offsetOf(rank, length int) int {
	if rank <= length/2 {
		return p.Skip(0, 2*rank)
	}
	return p.Skip(len(p.Pack), 2*(rank-length))
}

// seek returns the rank and offset of the first entry that is not before target.
func (p *zsetPack) seek(target ZEntry) (rank, offset int) {
	for ; offset < len(p.Pack); rank++ {
		e, next := p.next(offset)
		if e.Compare(target) >= 0 {
			break
		}
		offset = next
	}
	return rank, offset
}

func (p *zsetPack) score(member []byte) (float64, bool) {
	offset := p.Find(member, 2)
	if offset < 0 {
		return 0, false
	}
	e, _ := p.next(offset)
	return e.Score, true
}

func (p *zsetPack) insert(e ZEntry) {
	_, offset := p.seek(e)
	p.insertAt(offset, e)
}

func (p *zsetPack) insertAt(offset int, e ZEntry) {
	var scratch [scoreBytes]byte
	p.Insert(offset, e.Member, appendPackedScore(scratch[:0], e.Score))
}

func (p *zsetPack) remove(member []byte) { p.Delete(p.Find(member, 2), 2) }

// walk yields n entries from offset on.
func (p *zsetPack) walk(offset, n int, yield func(ZEntry) bool) {
	for range n {
		var e ZEntry
		if e, offset = p.next(offset); !yield(e) {
			return
		}
	}
}

// walkBack yields the n entries before offset, last first.
func (p *zsetPack) walkBack(offset, n int, yield func(ZEntry) bool) {
	for range n {
		var member, score []byte
		score, offset = p.Prev(offset)
		if member, offset = p.Prev(offset); !yield(ZEntry{member, unpackScore(score)}) {
			return
		}
	}
}
