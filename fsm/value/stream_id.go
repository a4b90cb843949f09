package value

import (
	"math"
	"strconv"

	"github.com/flotilla-kv/flotilla/fsm/codec"
)

// A StreamID names an entry of a stream. No entry has the zero ID.
type StreamID struct{ Ms, Seq uint64 }

// MaxStreamID is the last ID there is.
var MaxStreamID = StreamID{math.MaxUint64, math.MaxUint64}

// Less reports whether id comes before other.
func (id StreamID) Less(other StreamID) bool {
	return id.Ms < other.Ms || id.Ms == other.Ms && id.Seq < other.Seq
}

// IsZero reports whether id is 0-0.
func (id StreamID) IsZero() bool { return id == StreamID{} }

// Next returns the ID after id, if there is one.
func (id StreamID) Next() (StreamID, bool) {
	if id.Seq < math.MaxUint64 {
		return StreamID{id.Ms, id.Seq + 1}, true
	}
	return StreamID{id.Ms + 1, 0}, id.Ms < math.MaxUint64
}

// Prev returns the ID before id, if there is one.
func (id StreamID) Prev() (StreamID, bool) {
	if id.Seq > 0 {
		return StreamID{id.Ms, id.Seq - 1}, true
	}
	return StreamID{id.Ms - 1, math.MaxUint64}, id.Ms > 0
}

// Append appends id to dst as clients see it.
func (id StreamID) Append(dst []byte) []byte {
	return strconv.AppendUint(append(strconv.AppendUint(dst, id.Ms, 10), '-'), id.Seq, 10)
}

func (id StreamID) encode(e *Encoder) {
	e.Uint(id.Ms)
	e.Uint(id.Seq)
}

func decodeStreamID(r *codec.Reader) StreamID { return StreamID{r.Uint(), r.Uint()} }
