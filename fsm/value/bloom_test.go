package value

import (
	"bytes"
	"math"
	"math/rand/v2"
	"strconv"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/fsm/codec"
)

func bloomItem(i int) BloomHash { return HashForBloom([]byte(strconv.Itoa(i))) }

func fillBloom(t *testing.T, b *Bloom, from, to int) {
	for i := from; i < to; i++ {
		if b.Has(bloomItem(i)) {
			continue
		}
		if b.Items() == b.Capacity() {
			require.NoError(t, b.Grow())
		}
		b.Insert(bloomItem(i))
	}
}

func bloomHits(b *Bloom, from, to int) (hits int) {
	for i := from; i < to; i++ {
		if b.Has(bloomItem(i)) {
			hits++
		}
	}
	return hits
}

func bloomChunks(b *Bloom) (chunks [][]byte) {
	(&Encoder{Emit: func(chunk []byte) { chunks = append(chunks, bytes.Clone(chunk)) }}).Encode(b)
	return chunks
}

func TestBloomKeepsItsErrorRateAsItGrows(t *testing.T) {
	const items, trials = 20_000, 100_000
	for _, options := range []BloomOptions{
		{ErrorRate: 0.01, Capacity: 100, Expansion: 2},
		{ErrorRate: 0.001, Capacity: 1000, Expansion: 1},
		{ErrorRate: 0.1, Capacity: 1, Expansion: 4},
		{ErrorRate: 1e-9, Capacity: 10, Expansion: 2},
		{ErrorRate: 0.01, Capacity: items},
	} {
		b, err := NewBloom(options)
		require.NoError(t, err)
		for _, stage := range [][2]int{{0, items / 20}, {items / 20, items}} {
			fillBloom(t, b, stage[0], stage[1])
			assert.Equal(t, stage[1], bloomHits(b, 0, stage[1]), "%+v forgot an item", options)
			wrong, allowed := bloomHits(b, -trials, 0), options.ErrorRate*trials
			t.Logf("%+v, %d layers: %d of %d wrong", options, b.Layers(), wrong, trials)
			assert.LessOrEqual(t, float64(wrong), allowed+3*math.Sqrt(allowed), "%+v, to three standard errors", options)
		}
		assert.Equal(t, options.Expansion > 0, b.Layers() > 1)
	}
}

func TestPortableLog2IsCloseToTheLogarithm(t *testing.T) {
	for _, x := range []float64{0.25, 0.1, 0.01, 1e-9, 0.4999999999, 1e-300} {
		assert.InDelta(t, math.Log2(x), portableLog2(x), 1e-9)
	}
	assert.Equal(t, -1074.0, portableLog2(math.SmallestNonzeroFloat64))
}

func TestBloomSnapshotIsUntouchedByWritesToItsClone(t *testing.T) {
	b, err := NewBloom(BloomOptions{ErrorRate: 1e-9, Capacity: 5000, Expansion: 2})
	require.NoError(t, err)
	fillBloom(t, b, 0, 12_000)
	chunks := bloomChunks(b)
	require.Greater(t, len(chunks), 1)

	var snapshot sync.WaitGroup
	snapshot.Go(func() { assert.Equal(t, chunks, bloomChunks(b)) })
	clone := b.Clone().(*Bloom)
	fillBloom(t, clone, 12_000, 20_000)
	snapshot.Wait()
	assert.Equal(t, chunks, bloomChunks(b))

	decoded := New(TypeBloom).(*Bloom)
	for i, chunk := range chunks {
		r := codec.NewReader(chunk)
		decoded.Decode(r, i == 0, nil)
		require.NoError(t, r.Err())
	}
	fillBloom(t, decoded, 12_000, 20_000)
	assert.Equal(t, bloomChunks(clone), bloomChunks(decoded))
	assert.Equal(t, clone.Size(), decoded.Size())
}

func TestDamagedBloomIsRefusedOrUsable(t *testing.T) {
	b, err := NewBloom(BloomOptions{ErrorRate: 0.1, Capacity: 2, Expansion: 2})
	require.NoError(t, err)
	fillBloom(t, b, 0, 5)
	rng, refused := rand.New(rand.NewPCG(5, 6)), 0
	for range 2000 {
		chunk := bloomChunks(b)[0]
		chunk[rng.IntN(len(chunk))] = byte(rng.Uint32())
		r, decoded := codec.NewReader(chunk), &Bloom{}
		if decoded.Decode(r, true, nil); r.Err() != nil {
			refused++
			continue
		}
		fillBloom(t, decoded, 5, 20)
		require.Equal(t, 15, bloomHits(decoded, 5, 20))
	}
	assert.Positive(t, refused)
}
