package geo

import (
	"hash/fnv"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func randomPoint(rng *rand.Rand) Point {
	return Point{float64(rng.IntN(360e6)-180e6) / 1e6, float64(rng.IntN(170e6)-85e6) / 1e6}
}

func TestKnownPlacesHaveRedisValues(t *testing.T) {
	palermo, catania := Point{13.361389, 38.115556}.Score(), Point{15.087269, 37.502669}.Score()
	assert.Equal(t, 3479099956230698.0, palermo)
	assert.Equal(t, Point{13.36138933897018433, 38.11555639549629859}, PointOf(palermo))
	hash := PointOf(palermo).Geohash()
	assert.Equal(t, "sqc8b49rny0", string(hash[:]))
	assert.InDelta(t, 166274.1516, Distance(PointOf(palermo), PointOf(catania)), 0.00005)
}

func TestAnyScoreIsAValidPoint(t *testing.T) {
	for _, score := range []float64{0, 0.5, 1, 1 << 52, 1 << 54, 1 << 63, 1 << 64, math.Inf(1)} {
		assert.True(t, PointOf(score).Valid(), score)
		assert.True(t, PointOf(-score).Valid(), -score)
	}
}

func TestTrigonometryAgreesWithPackageMath(t *testing.T) {
	for i := range 10_001 {
		x := float64(i) / 10_000
		angle := 14*x - 7
		require.InDelta(t, math.Sin(angle), sin(angle), 3e-16, angle)
		require.InDelta(t, math.Cos(angle), cos(angle), 3e-16, angle)
		require.InDelta(t, math.Asin(x), asin(x), 1e-14, x)
	}
}

// Stored distances are replicated state, so no CPU and no later release may change one bit.
func TestDistancesNeverChange(t *testing.T) {
	rng, digest := rand.New(rand.NewPCG(1, 2)), fnv.New64a()
	for range 10_000 {
		meters := Distance(PointOf(randomPoint(rng).Score()), randomPoint(rng))
		digest.Write(strconv.AppendFloat(nil, meters, 'x', -1, 64))
	}
	assert.Equal(t, uint64(0x735ae5436f71e4eb), digest.Sum64())
}

func TestCoverHoldsThePointsOfAnAreaOnce(t *testing.T) {
	rng, found := rand.New(rand.NewPCG(3, 4)), 0
	for range 20_000 {
		size := math.Pow(10, 6*rng.Float64())
		area := Area{Center: randomPoint(rng), Rectangle: rng.IntN(2) == 0, Radius: size / 2, Width: size, Height: size, Unit: 1}
		area.Center.Latitude *= 0.8
		offset := func() float64 { return (rng.Float64() - 0.5) * size / 100_000 }
		p := Point{math.Remainder(area.Center.Longitude+offset(), 360), area.Center.Latitude + offset()}
		score := p.Score()
		if _, inside := area.Locate(PointOf(score)); inside {
			holders := slices.DeleteFunc(area.Cover(), func(r ScoreRange) bool { return score < r.Min || score >= r.Max })
			require.Len(t, holders, 1, "%+v and %+v", area, p)
			found++
		}
	}
	require.Greater(t, found, 10_000)
}

func BenchmarkDistance(b *testing.B) {
	for b.Loop() {
		Distance(Point{13.361389, 38.115556}, Point{15.087269, 37.502669})
	}
}
