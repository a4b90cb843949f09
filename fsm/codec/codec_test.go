package codec

import (
	"bytes"
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

type message struct {
	kind          byte
	large, fixed  uint64
	low, high     int64
	score         float64
	flag          bool
	index         int
	binary, empty []byte
	text          string
}

var sample = message{
	kind: 0xfe, large: math.MaxUint64, fixed: 7, low: math.MinInt64, high: math.MaxInt64, score: math.Inf(-1),
	flag: true, index: 300, binary: bytes.Repeat([]byte{0, 0xff}, 100), empty: []byte{}, text: "last",
}

func (m *message) encode() []byte {
	var w Writer
	w.Byte(m.kind)
	w.Uint(m.large)
	w.Fixed(m.fixed)
	w.Int(m.low)
	w.Int(m.high)
	w.Float(m.score)
	w.Bool(m.flag)
	w.Len(m.index)
	w.Bytes(m.binary)
	w.Bytes(m.empty)
	w.Text(m.text)
	return w.Buf
}

func decodeMessage(r *Reader) message {
	return message{
		kind: r.Byte(), large: r.Uint(), fixed: r.Fixed(), low: r.Int(), high: r.Int(), score: r.Float(),
		flag: r.Bool(), index: r.Below(301), binary: r.Bytes(), empty: r.Bytes(), text: r.Text(),
	}
}

func TestEveryFieldReadsBack(t *testing.T) {
	r := NewReader(sample.encode())
	assert.Equal(t, sample, decodeMessage(r))
	assert.NoError(t, r.Err())
	assert.False(t, r.More())
}

func TestEveryTruncationIsAnError(t *testing.T) {
	encoded := sample.encode()
	for n := range encoded {
		r := NewReader(encoded[:n])
		decodeMessage(r)
		require.ErrorIs(t, r.Err(), ErrCorrupt, "cut to %d bytes", n)
	}
}

func TestAFailedReaderGivesOnlyZeros(t *testing.T) {
	r := NewReader(sample.encode())
	r.Fail()
	assert.Zero(t, decodeMessage(r))
	assert.ErrorIs(t, r.Err(), ErrCorrupt)
}

func TestNumbersOutOfBoundsAreErrors(t *testing.T) {
	for name, tc := range map[string]struct {
		input []byte
		read  func(*Reader) int
	}{
		"at the limit":         {[]byte{16}, func(r *Reader) int { return r.Below(16) }},
		"more items than fit":  {[]byte{3, 1, 1}, (*Reader).Count},
		"a count above an int": {append(bytes.Repeat([]byte{0xff}, 9), 1), (*Reader).Count},
		"more than 64 bits":    {append(bytes.Repeat([]byte{0xff}, 10), 1), func(r *Reader) int { return int(r.Uint()) }},
	} {
		r := NewReader(tc.input)
		assert.Zero(t, tc.read(r), name)
		assert.ErrorIs(t, r.Err(), ErrCorrupt, name)
	}
}

func TestAppendingToAFieldSparesTheNext(t *testing.T) {
	r := NewReader([]byte("\x01a\x01b"))
	assert.Equal(t, "axx", string(append(r.Bytes(), "xx"...)))
	assert.Equal(t, "b", r.Text())
}
