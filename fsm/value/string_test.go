package value

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/fsm/codec"
)

func stringChunks(s *String) (chunks [][]byte) {
	e := Encoder{Emit: func(chunk []byte) { chunks = append(chunks, bytes.Clone(chunk)) }}
	e.Encode(s)
	return chunks
}

// A stringModel is a String beside the plain bytes that it should hold.
type stringModel struct {
	s    *String
	want []byte
}

// write puts some bytes, often zeros, near the edge of a block.
func (m *stringModel) write(rng *rand.Rand) {
	offset := max(0, rng.IntN(8)*StringBlockBytes+rng.IntN(20)-10)
	patch := bytes.Repeat([]byte{byte(rng.IntN(3))}, rng.IntN([]int{30, 2 * StringBlockBytes}[rng.IntN(2)]))
	m.s.WriteAt(patch, offset)
	m.want = append(m.want, make([]byte, max(0, offset+len(patch)-len(m.want)))...)
	copy(m.want[offset:], patch)
}

func (m *stringModel) check(t *testing.T, rng *rand.Rand) {
	require.Equal(t, len(m.want), m.s.Len())
	require.True(t, bytes.Equal(m.want, m.s.Bytes()))

	start := rng.IntN(len(m.want) + 1)
	end := start + rng.IntN(len(m.want)-start+1)
	require.True(t, bytes.Equal(m.want[start:end], bytes.Join(slices.Collect(m.s.Range(start, end)), nil)))

	pastTheEnd := bytes.Repeat([]byte{0xff}, len(m.want)-start+5)
	m.s.ReadAt(pastTheEnd, start)
	require.True(t, bytes.Equal(slices.Concat(m.want[start:], make([]byte, 5)), pastTheEnd))
}

func TestStringsAndTheirClonesMatchPlainBytes(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	for range 30 {
		models := []*stringModel{{s: &String{}}}
		for range 20 {
			m := models[rng.IntN(len(models))]
			if rng.IntN(4) == 0 {
				models = append(models, &stringModel{m.s.Clone().(*String), bytes.Clone(m.want)})
			}
			m.write(rng)
		}
		for _, m := range models {
			m.check(t, rng)
		}
	}
}

func TestStringEncodingDependsOnContentAlone(t *testing.T) {
	rng := rand.New(rand.NewPCG(2, 2))
	m := stringModel{s: &String{}}
	for range 50 {
		m.write(rng)
		chunks := stringChunks(m.s)
		require.Equal(t, stringChunks(NewString(m.want)), chunks)

		decoded := stringModel{&String{}, m.want}
		for i, chunk := range chunks {
			require.Less(t, len(chunk), chunkBytes+2*StringBlockBytes)
			r := codec.NewReader(chunk)
			decoded.s.Decode(r, i == 0, nil)
			require.NoError(t, r.Err())
		}
		decoded.check(t, rng)
		require.Equal(t, m.s.Size(), decoded.s.Size())
	}
}

func TestStringDecodeRefusesBytesOutsideTheString(t *testing.T) {
	for name, fields := range map[string][2]int{
		"too long": {MaxStringBytes + 1, 0}, "starts past the end": {10, 10}, "ends past the end": {10, 9},
	} {
		var w codec.Writer
		w.Len(fields[0])
		w.Len(fields[1])
		w.Text("ab")
		r := codec.NewReader(w.Buf)
		new(String).Decode(r, true, nil)
		assert.ErrorIs(t, r.Err(), codec.ErrCorrupt, name)
	}
}

func TestStringStoresNothingForBytesNeverWritten(t *testing.T) {
	s := &String{}
	s.WriteAt([]byte("x"), MaxStringBytes-1)
	stored := 0
	for _, block := range s.blocks {
		stored += len(block.data)
	}
	assert.Equal(t, MaxStringBytes, s.Len())
	assert.Equal(t, StringBlockBytes, stored)
}

func TestStringCanBeReadWhileItsCloneIsWritten(t *testing.T) {
	original := NewString(bytes.Repeat([]byte("ab"), 3*StringBlockBytes))
	want := stringChunks(original)
	var reader sync.WaitGroup
	reader.Go(func() { assert.Equal(t, want, stringChunks(original)) })
	original.Clone().(*String).WriteAt(make([]byte, 7*StringBlockBytes), 1)
	reader.Wait()
}
