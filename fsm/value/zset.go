package value

import (
	"bytes"
	"iter"
	"math"
	"sort"

	"github.com/flotilla-kv/flotilla/fsm/codec"
)

// A ZEntry is a member of a sorted set with its score, which is never NaN. The member of an
// entry that a set returns is read-only, and valid until the set changes.
type ZEntry struct {
	Member []byte
	Score  float64
}

// Compare orders entries by score, and then by member.
func (e ZEntry) Compare(other ZEntry) int {
	switch {
	case e.Score < other.Score:
		return -1
	case e.Score > other.Score:
		return 1
	}
	return bytes.Compare(e.Member, other.Member)
}

// A ZSet is a sorted set. It is compact until it outgrows a threshold, and never again after
// that. The zero value is empty. Ranks count from zero at the lowest entry.
type ZSet struct {
	pack   zsetPack
	large  *zsetLarge // Nil while the set is compact.
	length int
}

// zsetLarge is what Redis calls a skiplist: the entries by member, and again in order.
type zsetLarge struct {
	index zsetIndex
	tree  zsetTree
}

// The bytes that each form takes when it is empty.
const (
	zsetCompactBytes = 48
	zsetLargeBytes   = 512
)

// NewZSet returns a set in the smallest form that holds entries, which are in order and have
// distinct members.
func NewZSet(entries []ZEntry, cfg *Config) *ZSet {
	z := &ZSet{}
	z.Expect(len(entries), cfg)
	size := 0
	for _, e := range entries {
		z.makeRoom(e.Member, 0, cfg)
		size += len(e.Member)
	}
	if z.Compact() && overfills(nil, size) {
		z.Expand(cfg)
	}
	for _, e := range entries {
		z.append(e)
	}
	return z
}

func (z *ZSet) Type() Type  { return TypeZSet }
func (z *ZSet) Empty() bool { return z.length == 0 }

// Len returns the number of members.
func (z *ZSet) Len() int { return z.length }

// Compact reports whether the set is still in its small form.
func (z *ZSet) Compact() bool { return z.large == nil }

func (z *ZSet) Encoding() string {
	if z.Compact() {
		return "listpack"
	}
	return "skiplist"
}

func (z *ZSet) Size() int {
	if z.Compact() {
		return zsetCompactBytes + len(z.pack.Pack)
	}
	return zsetLargeBytes + z.large.index.table.Size() + z.large.tree.size
}

func (z *ZSet) Clone() Value {
	if z.Compact() {
		return &ZSet{pack: zsetPack{z.pack.Clone()}, length: z.length}
	}
	return &ZSet{large: &zsetLarge{index: z.large.index.clone(), tree: z.large.tree.clone()}, length: z.length}
}

// Expect moves to the large form if n members alone would not fit the compact one, and
// reports whether it did.
func (z *ZSet) Expect(n int, cfg *Config) bool { return z.makeRoom(nil, n, cfg) }

func (z *ZSet) makeRoom(member []byte, n int, cfg *Config) bool {
	outgrown := z.Compact() && (n > cfg.ZSetMaxListpackEntries || len(member) > cfg.ZSetMaxListpackValue || overfills(z.pack.Pack, len(member)))
	if outgrown {
		z.Expand(cfg)
	}
	return outgrown
}

// Expand moves a compact set to the large form.
func (z *ZSet) Expand(cfg *Config) {
	small := *z
	*z = ZSet{large: &zsetLarge{index: newZSetIndex(cfg.Seed), tree: newZSetTree()}}
	for e := range small.All() {
		z.append(e)
	}
}

// append adds a new member that sorts after all the others.
func (z *ZSet) append(e ZEntry) {
	if z.Compact() {
		z.pack.insertAt(len(z.pack.Pack), e)
	} else {
		z.large.add(e)
	}
	z.length++
}

func (l *zsetLarge) add(e ZEntry) {
	long := zsetBlob(e.Member)
	l.index.put(e, long)
	l.tree.insert(e, long)
}

// Score returns a member's score.
func (z *ZSet) Score(member []byte) (score float64, found bool) {
	if z.Compact() {
		return z.pack.score(member)
	}
	return z.large.index.score(member)
}

// Add copies in a member that the set does not have.
func (z *ZSet) Add(e ZEntry, cfg *Config) {
	z.makeRoom(e.Member, z.length+1, cfg)
	if z.Compact() {
		z.pack.insert(e)
	} else {
		z.large.add(e)
	}
	z.length++
}

// Move gives one of the set's entries another score. Its member must be the caller's own slice.
func (z *ZSet) Move(e ZEntry, score float64) {
	moved := ZEntry{e.Member, score}
	if z.Compact() {
		z.pack.remove(e.Member)
		z.pack.insert(moved)
		return
	}
	long := z.large.tree.remove(z.large.tree.rank(e))
	z.large.index.put(moved, long)
	z.large.tree.insert(moved, long)
}

// Remove removes a member, and reports whether it was there.
func (z *ZSet) Remove(member []byte) bool {
	rank, _, found := z.Rank(member)
	if found {
		z.RemoveRange(rank, rank+1)
	}
	return found
}

// RemoveRange removes the ranks from start up to end.
func (z *ZSet) RemoveRange(start, end int) {
	if z.Compact() {
		z.pack.Delete(z.pack.offsetOf(start, z.length), 2*(end-start))
	} else {
		for rank := end - 1; rank >= start; rank-- {
			z.large.index.delete(z.At(rank).Member)
			z.large.tree.remove(rank)
		}
	}
	z.length -= end - start
}

// Rank returns a member's rank and score.
func (z *ZSet) Rank(member []byte) (rank int, score float64, found bool) {
	if score, found = z.Score(member); !found {
		return 0, 0, false
	}
	return z.countBefore(ZEntry{member, score}), score, true
}

func (z *ZSet) countBefore(e ZEntry) int {
	if z.Compact() {
		rank, _ := z.pack.seek(e)
		return rank
	}
	return z.large.tree.rank(e)
}

// CountBelow returns how many scores are less than score, or if orEqual no greater.
func (z *ZSet) CountBelow(score float64, orEqual bool) int {
	if orEqual {
		if math.IsInf(score, 1) {
			return z.length
		}
		score = math.Nextafter(score, math.Inf(1))
	}
	return z.countBefore(ZEntry{Score: score})
}

// CountBelowMember is CountBelow for members. The set must not be empty. Unless its members
// are in order, as when all scores are equal, the result is some rank that depends on the
// entries alone.
func (z *ZSet) CountBelowMember(member []byte, orEqual bool) int {
	if orEqual {
		member = append(member[:len(member):len(member)], 0)
	}
	if score := z.At(0).Score; score == z.At(z.length-1).Score {
		return z.countBefore(ZEntry{member, score})
	}
	// Descending the tree would give a result that depends on its shape.
	return sort.Search(z.length, func(rank int) bool { return bytes.Compare(z.At(rank).Member, member) >= 0 })
}

// At returns the entry of a rank.
func (z *ZSet) At(rank int) ZEntry {
	if z.Compact() {
		e, _ := z.pack.next(z.pack.offsetOf(rank, z.length))
		return e
	}
	leaf, i := z.large.tree.leafOf(rank)
	return leaf.entry(i)
}

// All yields every entry in order. The set must not change meanwhile.
func (z *ZSet) All() iter.Seq[ZEntry] { return z.Range(0, z.length, false) }

// Range yields the ranks from start up to end, or the same entries highest first.
func (z *ZSet) Range(start, end int, reverse bool) iter.Seq[ZEntry] {
	return func(yield func(ZEntry) bool) {
		switch {
		case start >= end:
		case !z.Compact():
			z.large.tree.walk(start, end, reverse, yield)
		case reverse:
			z.pack.walkBack(z.pack.offsetOf(end, z.length), end-start, yield)
		default:
			z.pack.walk(z.pack.offsetOf(start, z.length), end-start, yield)
		}
	}
}

// Scan visits about count entries from cursor on, and returns the cursor that continues after
// them, or zero at the end. A compact set is visited whole.
func (z *ZSet) Scan(cursor uint32, count int, visit func(ZEntry)) (next uint32) {
	if !z.Compact() {
		return z.large.index.scan(cursor, count, visit)
	}
	for e := range z.All() {
		visit(e)
	}
	return 0
}

// Encode writes whether the set is compact, then each member and score in order.
func (z *ZSet) Encode(e *Encoder) {
	e.Bool(z.Compact())
	for entry := range z.All() {
		e.Boundary()
		e.Bytes(entry.Member)
		e.Float(entry.Score)
	}
}

func (z *ZSet) Decode(r *codec.Reader, first bool, cfg *Config) {
	if first && !r.Bool() {
		z.Expand(cfg)
	}
	for r.More() {
		e := ZEntry{r.Bytes(), r.Float()}
		_, repeated := z.Score(e.Member)
		if r.Err() != nil || repeated || math.IsNaN(e.Score) || z.length > 0 && z.At(z.length-1).Compare(e) > 0 {
			r.Fail()
			return
		}
		z.append(e)
	}
}
