package value

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/fsm/codec"
)

// A zsetModel applies random changes to a set and to a sorted slice.
type zsetModel struct {
	z       *ZSet
	entries []ZEntry
	scores  map[string]float64
	cfg     Config
	rng     *rand.Rand
	names   int // How many different members there are.
	padding int // The most bytes that are added to a member's name.
}

func newZSetModel(names, padding int) *zsetModel {
	return &zsetModel{
		z: &ZSet{}, scores: map[string]float64{}, cfg: DefaultConfig(7),
		rng: rand.New(rand.NewPCG(1, 2)), names: names, padding: padding,
	}
}

func (m *zsetModel) rankOf(e ZEntry) int {
	rank, _ := slices.BinarySearchFunc(m.entries, e, ZEntry.Compare)
	return rank
}

func (m *zsetModel) put() {
	n := m.rng.IntN(m.names)
	e := ZEntry{Member: fmt.Append(nil, n, strings.Repeat("x", n%(m.padding+1)))}
	e.Score = []float64{float64(m.rng.IntN(9) - 4), m.rng.NormFloat64(), 1 << 48, -1<<48 + 1, math.Inf(1)}[m.rng.IntN(5)]
	if old, found := m.scores[string(e.Member)]; found {
		m.z.Move(ZEntry{e.Member, old}, e.Score)
		rank := m.rankOf(ZEntry{e.Member, old})
		m.entries = slices.Delete(m.entries, rank, rank+1)
	} else {
		m.z.Add(e, &m.cfg)
	}
	m.scores[string(e.Member)] = e.Score
	m.entries = slices.Insert(m.entries, m.rankOf(e), e)
}

func (m *zsetModel) remove() {
	start := m.rng.IntN(len(m.entries))
	end := min(len(m.entries), start+1+m.rng.IntN(4))
	if end == start+1 {
		m.z.Remove(m.entries[start].Member)
	} else {
		m.z.RemoveRange(start, end)
	}
	for _, e := range m.entries[start:end] {
		delete(m.scores, string(e.Member))
	}
	m.entries = slices.Delete(m.entries, start, end)
}

func sameZEntries(a, b []ZEntry) bool {
	return slices.EqualFunc(a, b, func(x, y ZEntry) bool { return x.Compare(y) == 0 })
}

func (m *zsetModel) check(t *testing.T) {
	require.Equal(t, len(m.entries), m.z.Len())
	require.True(t, sameZEntries(m.entries, slices.Collect(m.z.All())))
	start := m.rng.IntN(len(m.entries))
	end := start + m.rng.IntN(len(m.entries)-start+1)
	backward := slices.Collect(m.z.Range(start, end, true))
	slices.Reverse(backward)
	require.True(t, sameZEntries(m.entries[start:end], backward))

	var scanned []ZEntry
	collect := func(e ZEntry) { scanned = append(scanned, e) }
	for cursor := m.z.Scan(0, 50, collect); cursor != 0; {
		cursor = m.z.Scan(cursor, 50, collect)
	}
	slices.SortFunc(scanned, ZEntry.Compare)
	require.True(t, sameZEntries(m.entries, scanned))
	for want, e := range m.entries {
		if rank, score, _ := m.z.Rank(e.Member); rank != want || score != e.Score {
			t.Fatalf("%s has rank %d and score %g, not %d and %g", e.Member, rank, score, want, e.Score)
		}
	}
	score := m.entries[start].Score
	require.Equal(t, m.rankOf(ZEntry{Score: score}), m.z.CountBelow(score, false))
	require.Equal(t, m.rankOf(ZEntry{[]byte{0xff}, score}), m.z.CountBelow(score, true))

	decoded := &ZSet{}
	for i, chunk := range encodedChunks(m.z) {
		r := codec.NewReader(chunk)
		decoded.Decode(r, i == 0, &m.cfg)
		require.NoError(t, r.Err())
	}
	require.Equal(t, encodedChunks(m.z), encodedChunks(decoded))
	require.Equal(t, m.z.Size(), decoded.Size())
	member := m.entries[start].Member
	require.Equal(t, m.z.CountBelowMember(member, false), decoded.CountBelowMember(member, false))
}

func TestZSetMatchesASortedSlice(t *testing.T) {
	for _, size := range []struct {
		names, padding int
		encoding       string
	}{{120, 20, "listpack"}, {300, 90, "skiplist"}, {9000, 70, "skiplist"}} {
		m := newZSetModel(size.names, size.padding)
		for step := range 2 * size.names {
			if m.put(); step%(size.names/3) == 0 {
				m.check(t)
			}
		}
		for step := 0; len(m.entries) > 0; step++ {
			if step%(size.names/10) == 0 {
				m.check(t)
			}
			m.put()
			m.remove()
		}
		require.True(t, m.z.Empty())
		require.Equal(t, size.encoding, m.z.Encoding())
	}
}

func TestZSetIsUntouchedByWritesToItsClone(t *testing.T) {
	for _, names := range []int{50, 6000} {
		m := newZSetModel(names, names/80)
		for range 2 * names {
			m.put()
		}
		original, want := m.z, encodedChunks(m.z)
		var reader sync.WaitGroup
		reader.Go(func() { assert.Equal(t, want, encodedChunks(original)) })
		m.z = original.Clone().(*ZSet)
		for range names / 5 {
			m.put()
			m.remove()
		}
		reader.Wait()
		require.Equal(t, want, encodedChunks(original))
		original.RemoveRange(0, original.Len())
		m.check(t)
	}
}

func TestZSetRefusesCorruptChunks(t *testing.T) {
	cfg := DefaultConfig(7)
	for name, second := range map[string]ZEntry{
		"repeated": {[]byte("a"), 2}, "out of order": {[]byte("b"), 0}, "not a number": {[]byte("b"), math.NaN()},
	} {
		for _, compact := range []bool{true, false} {
			var w codec.Writer
			w.Bool(compact)
			for _, e := range []ZEntry{{[]byte("a"), 1}, second} {
				w.Bytes(e.Member)
				w.Float(e.Score)
			}
			r := codec.NewReader(w.Buf)
			(&ZSet{}).Decode(r, true, &cfg)
			require.ErrorIs(t, r.Err(), codec.ErrCorrupt, name)
		}
	}
}
