package resp

import (
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// replies lists encodings with "|" for each line end. An empty resp3 is the same as resp2.
var replies = []struct {
	write        func(*Writer)
	resp2, resp3 string
}{
	{(*Writer).OK, "+OK|", ""},
	{(*Writer).Null, "$-1|", "_|"},
	{(*Writer).NullArray, "*-1|", "_|"},
	{func(w *Writer) { w.Status("a\r\nb") }, "+a  b|", ""},
	{func(w *Writer) { w.Error(Error("ERR a\nb")) }, "-ERR a b|", ""},
	{func(w *Writer) { w.Flag(true) }, ":1|", ""},
	{func(w *Writer) { w.Bool(false) }, ":0|", "#f|"},
	{func(w *Writer) { w.Bulk(nil) }, "$0||", ""},
	{func(w *Writer) { w.BulkString("\r\n") }, "$2|||", ""},
	{func(w *Writer) { w.BulkInt(-12) }, "$3|-12|", ""},
	{func(w *Writer) { w.BulkFrom(2, func(dst []byte) { copy(dst, "hi") }) }, "$2|hi|", ""},
	{func(w *Writer) { w.Verbatim("hi") }, "$2|hi|", "=6|txt:hi|"},
	{func(w *Writer) { w.Double(1.5) }, "$3|1.5|", ",1.5|"},
	{func(w *Writer) { w.Set(0) }, "*0|", "~0|"},
	{func(w *Writer) { w.Push(1); w.Int(1) }, "*1|:1|", ">1|:1|"},
	{func(w *Writer) { w.Map(1); w.Int(1); w.Int(2) }, "*2|:1|:2|", "%1|:1|:2|"},
	{func(w *Writer) { w.Pairs(1); w.Pair(); w.Int(1); w.Int(2) }, "*2|:1|:2|", "*1|*2|:1|:2|"},
	{func(w *Writer) { w.Keyed(1); w.KeyedItem(); w.Int(1); w.Int(2) }, "*1|*2|:1|:2|", "%1|:1|:2|"},
	{func(w *Writer) { w.Array(1); m := w.Mark(); w.Int(7); w.Insert(m, (*Writer).Set, 1) }, "*1|*1|:7|", "*1|~1|:7|"},
}

func encoding(s string) []byte { return []byte(strings.ReplaceAll(s, "|", "\r\n")) }

func TestRepliesAreEncodedAndDecodedInBothProtocols(t *testing.T) {
	for _, r := range replies {
		if r.resp3 == "" {
			r.resp3 = r.resp2
		}
		for proto, want := range map[Proto]string{RESP2: r.resp2, RESP3: r.resp3} {
			w := Writer{Proto: proto}
			r.write(&w)
			require.Equal(t, string(encoding(want)), string(w.Buf))

			v, err := Decode(encoding(want + "+next|"))
			require.NoError(t, err)
			assert.Equal(t, w.Buf, v.Raw)
			for cut := range w.Buf {
				_, err := Length(w.Buf[:cut])
				assert.ErrorIs(t, err, io.ErrUnexpectedEOF, "%q", w.Buf[:cut])
			}
		}
	}
}

func TestLimitOfZeroBuildsNothing(t *testing.T) {
	for _, r := range replies {
		w := Writer{Proto: RESP3}
		w.Limit(0)
		r.write(&w)
		assert.Empty(t, w.Buf, r.resp2)
		assert.True(t, w.Dropped(), r.resp2)
	}
}

func TestAllIsDroppedPastTheLimitUntilTruncate(t *testing.T) {
	var w Writer
	w.Limit(20)
	w.OK()
	w.Bulk(make([]byte, 20))
	w.Int(1)
	assert.True(t, w.Dropped())
	assert.Equal(t, encoding("+OK|"), w.Buf)

	w.Truncate(0)
	w.Int(2)
	assert.False(t, w.Dropped())
	assert.Equal(t, encoding(":2|"), w.Buf)
}

func TestDecodeDescribesNestedValues(t *testing.T) {
	v, err := Decode(encoding("%1|$1|k|*2|:-5|$-1|"))
	require.NoError(t, err)
	assert.Equal(t, "k", string(v.Items[0].Text))
	assert.EqualValues(t, -5, v.Items[1].Items[0].Int())
	assert.True(t, v.Items[1].Items[1].Null)
}

func TestDecodeRefusesWhatIsNoReply(t *testing.T) {
	for _, bad := range []string{"|", "+OK\n", "?1|", "$x|", "*-2|", strings.Repeat("*1|", maxDepth+1) + ":1|"} {
		_, err := Decode(encoding(bad))
		assert.ErrorIs(t, err, ErrMalformed, bad)
	}
	_, err := Decode(encoding("%9223372036854775807|"))
	assert.ErrorIs(t, err, io.ErrUnexpectedEOF)
}
