package hll

import (
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

type unlimited struct{}

func (unlimited) Charge(int, int) error { return nil }

var defaultLimits = Limits{SparseBytes: 3000, Budget: unlimited{}}

func numbers(from, to int) (elements [][]byte) {
	for i := from; i < to; i++ {
		elements = append(elements, strconv.AppendInt(nil, int64(i), 10))
	}
	return elements
}

func TestEstimatesAreCloseAtEveryScale(t *testing.T) {
	s, added := New(), 0
	for _, n := range []int{0, 1, 10, 1000, 10_000, 50_000, 500_000} {
		var err error
		s, _, err = s.Add(numbers(added, n), defaultLimits)
		require.NoError(t, err)
		added = n
		count, err := s.Count()
		require.NoError(t, err)
		assert.InDelta(t, n, count, 3*0.0081*float64(n), "three standard errors")
		assert.Equal(t, n > 1000, s.Dense())
	}
}

func TestBothEncodingsHoldTheHighestRanks(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	for _, highest := range []int{2, maxSparseRank, maxRank} {
		var want, got Union
		s := New()
		for range 1000 {
			// Crowd both ends, so that runs are split and joined.
			index, rank := (registerCount-150+rng.IntN(300))%registerCount, uint8(1+rng.IntN(highest))
			next, raised, err := s.raise(index, rank, defaultLimits)
			require.NoError(t, err)
			require.Equal(t, rank > want.ranks[index], raised)
			s, want.ranks[index] = next, max(rank, want.ranks[index])
		}
		require.NoError(t, got.Include(s))
		assert.Equal(t, want.ranks, got.ranks)
		assert.Equal(t, highest > maxSparseRank, s.Dense())
	}
}

func TestDamagedSketchesAreRefusedOrUsable(t *testing.T) {
	intact, _, err := New().Add(numbers(0, 20), defaultLimits)
	require.NoError(t, err)
	rng, corrupt := rand.New(rand.NewPCG(3, 4)), 0
	for range 3000 {
		b := slices.Clone(intact[:len(intact)-rng.IntN(2)*rng.IntN(len(intact))])
		b[rng.IntN(len(b))] = byte(rng.Uint32())
		s, err := Parse(b)
		if err != nil {
			require.ErrorIs(t, err, ErrNotSketch)
			continue
		}
		var u Union
		readErr := u.Include(s)
		_, _, addErr := s.Add(numbers(0, 40), Limits{SparseBytes: 100, Budget: unlimited{}})
		if readErr != nil {
			require.ErrorIs(t, readErr, ErrCorrupt)
			corrupt++
		} else {
			require.NoError(t, addErr)
		}
	}
	assert.Positive(t, corrupt)
}

func TestFullRegistersHaveOneEstimateOnEveryProcessor(t *testing.T) {
	h := histogram{maxRank: registerCount}
	assert.EqualValues(t, int64(math.MinInt64), h.estimate())
}
