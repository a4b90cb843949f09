package fsm

import (
	"time"

	"github.com/flotilla-kv/flotilla/fsm/acl"
	"github.com/flotilla-kv/flotilla/fsm/codec"
	"github.com/flotilla-kv/flotilla/fsm/commands"
	"github.com/flotilla-kv/flotilla/slots"
)

// A node that forwards requests sends them as entries have them, and gets results back:
//
//	result = Fate  bytes(Reply)  uvarint(Shard)  uvarint(Requests)  waits [Timeout args]  whole [ranges]
//	         denied [bytes(User) Reason bytes(Object)]  undeclared [keys TooMany]

// EncodeRequests writes requests for another node.
func EncodeRequests(w *codec.Writer, requests []Request) {
	e := Entry{Writer: *w}
	for i := range requests {
		e.request(&requests[i])
	}
	*w = e.Writer
}

// DecodeRequests appends to requests all the rest of r, which their arguments point into.
// Check r.Err before using them.
func DecodeRequests(r *codec.Reader, requests []Request) []Request {
	var decoder requestDecoder
	for r.More() {
		requests = append(requests, decoder.decode(r))
	}
	return requests
}

// Encode writes the result for the node that forwarded its request.
func (res *Result) Encode(w *codec.Writer) {
	w.Byte(byte(res.Fate))
	w.Bytes(res.Reply)
	w.Uint(uint64(res.Version.Shard))
	w.Uint(res.Version.Requests)
	w.Int(int64(res.Cost.Time))
	w.Uint(uint64(res.Cost.Hits))
	w.Uint(uint64(res.Cost.Misses))
	if w.Bool(res.Wait != nil); res.Wait != nil {
		w.Int(int64(res.Wait.Timeout))
		encodeList(w, res.Wait.Args)
	}
	if w.Bool(res.Owned != nil); res.Owned != nil {
		encodeRanges(w, *res.Owned)
	}
	if w.Bool(res.Denied != nil); res.Denied != nil {
		w.Text(res.Denied.User)
		w.Byte(byte(res.Denied.Reason))
		w.Text(res.Denied.Object)
	}
	if w.Bool(res.Undeclared != nil); res.Undeclared != nil {
		encodeList(w, res.Undeclared.Keys)
		w.Bool(res.Undeclared.TooMany)
	}
}

// DecodeResult reads what Encode wrote. The result points into r's input.
func DecodeResult(r *codec.Reader) Result {
	res := Result{Fate: Fate(r.Below(int(Unknown) + 1)), Reply: r.Bytes(), Version: Version{Shard: uint32(r.Uint()), Requests: r.Uint()}}
	res.Cost = Cost{Time: time.Duration(r.Int()), Hits: uint32(r.Uint()), Misses: uint32(r.Uint())}
	if r.Bool() {
		res.Wait = &commands.Wait{Timeout: time.Duration(r.Int()), Args: decodeList(r, nil)}
	}
	if r.Bool() {
		res.Owned = new(decodeRanges(r))
	}
	if r.Bool() {
		res.Denied = &acl.Denial{User: r.Text(), Reason: acl.Reason(r.Below(int(acl.NoChannel) + 1)), Object: r.Text(), InScript: true}
	}
	if r.Bool() {
		res.Undeclared = &Undeclared{Keys: decodeList(r, nil), TooMany: r.Bool()}
	}
	return res
}

func encodeRanges(w *codec.Writer, ranges slots.Ranges) {
	w.Len(len(ranges))
	for _, r := range ranges {
		w.Len(int(r[0]))
		w.Len(int(r[1]))
	}
}

func decodeRanges(r *codec.Reader) (ranges slots.Ranges) {
	for range r.Count() {
		ranges = append(ranges, slots.Range{uint16(r.Below(slots.Count)), uint16(r.Below(slots.Count))})
	}
	if !ranges.Valid() {
		r.Fail()
	}
	return ranges
}
