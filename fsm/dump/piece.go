package dump

import (
	"math"

	"github.com/flotilla-kv/flotilla/fsm/codec"
	"github.com/flotilla-kv/flotilla/persistence/rdb"
)

// A Piece is a run of a value's parts, as FLOTILLA LOAD carries them. A part has only those of
// its fields that are not zero, and a byte with a bit for each says which.
//
//	piece = form  (kind  fields  field...)...
type Piece []byte

const (
	hasName = 1 << iota
	hasValue
	hasPairs
	hasScore
	hasID
	hasMaxDeleted
	hasNumbers // Time, ActiveAt and Count.
)

func appendPart(w *codec.Writer, p *rdb.Part) {
	w.Byte(byte(p.Kind))
	w.Byte(0)
	fields := len(w.Buf) - 1
	has := func(field byte, present bool) bool {
		if present {
			w.Buf[fields] |= field
		}
		return present
	}
	if has(hasName, len(p.Name) > 0) {
		w.Bytes(p.Name)
	}
	if has(hasValue, len(p.Value) > 0) {
		w.Bytes(p.Value)
	}
	if has(hasPairs, len(p.Pairs) > 0) {
		w.Len(len(p.Pairs))
		for _, text := range p.Pairs {
			w.Bytes(text)
		}
	}
	if has(hasScore, math.Float64bits(p.Score) != 0) {
		w.Float(p.Score)
	}
	for i, id := range [...]rdb.StreamID{p.ID, p.MaxDeleted} {
		if has(hasID<<i, id != rdb.StreamID{}) {
			w.Uint(id.Ms)
			w.Uint(id.Seq)
		}
	}
	if has(hasNumbers, p.Time|p.ActiveAt|p.Count != 0) {
		w.Int(p.Time)
		w.Int(p.ActiveAt)
		w.Int(p.Count)
	}
}

func readPart(r *codec.Reader, p *rdb.Part) {
	*p = rdb.Part{Kind: rdb.Kind(r.Byte()), Pairs: p.Pairs[:0]}
	fields := r.Byte()
	if fields&hasName != 0 {
		p.Name = r.Bytes()
	}
	if fields&hasValue != 0 {
		p.Value = r.Bytes()
	}
	if fields&hasPairs != 0 {
		for n := r.Below(rdb.MaxEntryStrings + 1); n > 0 && r.Err() == nil; n-- {
			p.Pairs = append(p.Pairs, r.Bytes())
		}
	}
	if fields&hasScore != 0 {
		p.Score = r.Float()
	}
	for i, id := range [...]*rdb.StreamID{&p.ID, &p.MaxDeleted} {
		if fields&(hasID<<i) != 0 {
			id.Ms, id.Seq = r.Uint(), r.Uint()
		}
	}
	if fields&hasNumbers != 0 {
		p.Time, p.ActiveAt, p.Count = r.Int(), r.Int(), r.Int()
	}
}

// Form returns the form of the value, or zero.
func (piece Piece) Form() rdb.Form { return rdb.Form(codec.NewReader(piece).Byte()) }

// Parts passes the parts to visit, and stops at its first error.
func (piece Piece) Parts(visit func(*rdb.Part) error) error {
	var p rdb.Part
	r := codec.NewReader(piece)
	for r.Byte(); r.More(); {
		if readPart(r, &p); r.Err() != nil {
			break
		}
		if err := visit(&p); err != nil {
			return err
		}
	}
	return require(r.Err() == nil, "a piece is malformed")
}
