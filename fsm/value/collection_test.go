package value

import (
	"bytes"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/fsm/codec"
)

func encodedChunks(v Value) (chunks [][]byte) {
	e := Encoder{Emit: func(chunk []byte) { chunks = append(chunks, bytes.Clone(chunk)) }}
	e.Encode(v)
	return chunks
}

// decodedTwin returns what a snapshot of v restores, which must look the same.
func decodedTwin[V Value](t *testing.T, v V, cfg *Config) V {
	twin, chunks := New(v.Type()), encodedChunks(v)
	for i, chunk := range chunks {
		r := codec.NewReader(chunk)
		twin.Decode(r, i == 0, cfg)
		require.NoError(t, r.Err())
	}
	require.Equal(t, chunks, encodedChunks(twin))
	require.Equal(t, v.Size(), twin.Size())
	return twin.(V)
}

// requireIsolatedClone writes to a clone while another goroutine encodes the original.
func requireIsolatedClone[V Value](t *testing.T, v V, write func(clone V)) {
	before, during := encodedChunks(v), make(chan [][]byte)
	go func() { during <- encodedChunks(v) }()
	write(v.Clone().(V))
	require.Equal(t, before, <-during)
	require.Equal(t, before, encodedChunks(v))
}

// requireSafeWhenDamaged decodes v with single bytes changed, and uses whatever is accepted.
func requireSafeWhenDamaged[V Value](t *testing.T, v V, cfg *Config, use func(V)) {
	rng, intact, refused := rand.New(rand.NewPCG(1, 2)), encodedChunks(v)[0], 0
	for range 2000 {
		chunk := bytes.Clone(intact)
		chunk[rng.IntN(len(chunk))] = byte(rng.IntN(256) >> rng.IntN(8))
		r, decoded := codec.NewReader(chunk), New(v.Type())
		if decoded.Decode(r, true, cfg); r.Err() != nil {
			refused++
		} else {
			use(decoded.(V))
		}
	}
	require.Positive(t, refused)
}
