package value

import (
	"bytes"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/fsm/table"
)

// A hashModel applies random changes to a hash and to a map.
type hashModel struct {
	hash             *Hash
	fields           map[string]Field
	names, maxLength int
	now              int64
	cfg              Config
	rng              *rand.Rand
}

func newHashModel(names, maxLength int) *hashModel {
	return &hashModel{
		hash: NewHash(), fields: map[string]Field{}, names: names, maxLength: maxLength,
		now: 1, cfg: DefaultConfig(1), rng: rand.New(rand.NewPCG(1, 2)),
	}
}

func (m *hashModel) step(t *testing.T) {
	name := fmt.Append(nil, 30*m.rng.IntN(m.names))
	f, found := m.fields[string(name)]
	deadline := int64(m.rng.IntN(2)) * (m.now + m.rng.Int64N(20))
	switch n := m.rng.IntN(100); {
	case n < 50:
		f = Field{name, bytes.Repeat([]byte{byte(n)}, m.rng.IntN(m.maxLength)), deadline}
		require.Equal(t, !found, m.hash.Put(f, &m.cfg))
		m.fields[string(name)] = f
	case n < 80 && found:
		f.Deadline = deadline
		m.hash.SetDeadline(name, deadline)
		m.fields[string(name)] = f
	case n < 99:
		require.Equal(t, found, m.hash.Delete(name))
		delete(m.fields, string(name))
	default:
		m.now++
		maps.DeleteFunc(m.fields, func(_ string, f Field) bool { return f.Deadline != 0 && f.Deadline < m.now })
		for due := m.hash.Len() - len(m.fields); due >= 0; due -= 3 {
			require.Equal(t, min(due, 3), m.hash.Expire(m.now, 3))
		}
	}
}

func (m *hashModel) check(t *testing.T) {
	earliest := int64(table.Never)
	for _, want := range m.fields {
		got, _ := m.hash.Get(want.Name)
		require.Equal(t, want, got)
		if want.Deadline != 0 {
			earliest = min(earliest, want.Deadline)
		}
	}
	require.Equal(t, len(m.fields), m.hash.Len())
	require.Equal(t, earliest, m.hash.Earliest())
}

func hashModels() map[string]*hashModel {
	return map[string]*hashModel{"listpackex": newHashModel(100, 64), "hashtable": newHashModel(2000, 2*maxInlineValueBytes)}
}

func TestHashMatchesAMap(t *testing.T) {
	for encoding, m := range hashModels() {
		t.Run(encoding, func(t *testing.T) {
			for range 30 {
				for range 500 {
					m.step(t)
				}
				m.check(t)
				m.hash = decodedTwin(t, m.hash, &m.cfg)
			}
			require.Equal(t, encoding, m.hash.Encoding())
		})
	}
}

func TestHashSurvivesItsCloneAndDamagedSnapshots(t *testing.T) {
	for _, m := range hashModels() {
		for range 60 {
			m.step(t)
		}
		requireSafeWhenDamaged(t, m.hash, &m.cfg, func(h *Hash) {
			h.Put(Field{Name: []byte("new"), Deadline: 9}, &m.cfg)
			require.Positive(t, h.Expire(table.Never, math.MaxInt))
		})
		for range 3000 {
			m.step(t)
		}
		original := m.hash
		requireIsolatedClone(t, original, func(clone *Hash) {
			m.hash = clone
			for range 3000 {
				m.step(t)
			}
		})
		m.check(t)
		twin := decodedTwin(t, original, &m.cfg)
		require.Equal(t, twin.Expire(table.Never, 20), original.Expire(table.Never, 20))
		require.Equal(t, encodedChunks(twin), encodedChunks(original))
	}
}

func TestCompactHashesGiveBackNumbersAsWritten(t *testing.T) {
	cfg, h := DefaultConfig(1), NewHash()
	var want []Field
	for _, text := range []string{
		"", "999", "1000", "01000", "-1000", "1000x", "65536", "9223372036854775807", "9223372036854775808",
		"\xff", "\xff\x00", "\xff\x03\xe8",
	} {
		want = append(want, Field{Name: []byte(text), Value: []byte(text)})
		require.True(t, h.Put(want[len(want)-1], &cfg))
	}
	require.Equal(t, want, slices.Collect(h.All()))
}

func TestFieldsWithTheSameHashKeepTheirOwnDeadlines(t *testing.T) {
	cfg, seen := DefaultConfig(1), map[uint32][]byte{}
	var a, b []byte
	for i := 0; a == nil; i++ {
		b = fmt.Append(nil, i)
		a, seen[cfg.Seed.Hash(b)] = seen[cfg.Seed.Hash(b)], b
	}
	for _, deadlines := range [][2]int64{{5, 5}, {5, 6}, {6, 5}} {
		h := NewHash()
		h.Reserve(math.MaxInt, &cfg)
		h.Put(Field{Name: a, Deadline: deadlines[0]}, &cfg)
		h.Put(Field{Name: b, Deadline: deadlines[1]}, &cfg)
		require.Equal(t, 1, h.Expire(6, 1))
		last := max(deadlines[0], deadlines[1])
		require.Equal(t, last, h.Earliest())
		require.Equal(t, last, h.Random(rand.New(rand.NewPCG(1, 2))).Deadline)
		require.Equal(t, 1, h.Expire(7, 5))
		require.True(t, h.Empty())
	}
}
