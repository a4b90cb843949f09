package resp

import (
	"bytes"
	"errors"
	"io"
)

// maxDepth bounds the nesting of a decoded reply, and with it the decoder's stack.
const maxDepth = 128

// ErrMalformed means that the bytes are not a reply.
var ErrMalformed = errors.New("resp: malformed reply")

// A Value is one decoded reply. Its slices point into the bytes that were decoded.
type Value struct {
	Type  byte    // The first byte, such as '+', '$' or '*'.
	Null  bool    // Any of the three forms of null.
	Text  []byte  // The content of anything but an aggregate.
	Items []Value // An aggregate's elements. A map's keys and values alternate.
	Raw   []byte  // The whole encoding.
}

// Int returns the value's text as an integer, or zero.
func (v Value) Int() int64 {
	n, _ := ParseInt(v.Text)
	return n
}

// Decode returns the first reply in b. The error is io.ErrUnexpectedEOF if b ends too soon.
func Decode(b []byte) (Value, error) {
	var v Value
	_, err := walk(b, &v, 0)
	return v, err
}

// Length returns the size in bytes of the first reply in b, without allocating.
// Its errors are those of Decode.
func Length(b []byte) (int, error) { return walk(b, nil, 0) }

// walk measures one reply, and describes it in v unless v is nil.
func walk(b []byte, v *Value, depth int) (int, error) {
	size := bytes.IndexByte(b, '\n') + 1
	if size == 0 {
		return 0, io.ErrUnexpectedEOF
	}
	if size < 3 || b[size-2] != '\r' || depth > maxDepth {
		return 0, ErrMalformed
	}
	found := Value{Type: b[0], Null: b[0] == '_', Text: b[1 : size-2]}
	switch found.Type {
	case '+', '-', ':', ',', '#', '(', '_':
	case '$', '=', '!', '*', '~', '>', '%':
		n, ok := ParseInt(found.Text)
		found.Text = nil
		switch {
		case !ok || n < -1:
			return 0, ErrMalformed
		case n == -1:
			found.Null = true
		case n > int64(len(b)-size):
			return 0, io.ErrUnexpectedEOF
		case found.Type == '$' || found.Type == '=' || found.Type == '!':
			found.Text = b[size : size+int(n)]
			if size += int(n) + 2; size > len(b) {
				return 0, io.ErrUnexpectedEOF
			}
		default:
			if found.Type == '%' {
				n *= 2
			}
			for range n {
				var item *Value
				if v != nil {
					found.Items = append(found.Items, Value{})
					item = &found.Items[len(found.Items)-1]
				}
				itemSize, err := walk(b[size:], item, depth+1)
				if err != nil {
					return 0, err
				}
				size += itemSize
			}
		}
	default:
		return 0, ErrMalformed
	}
	if v != nil {
		found.Raw = b[:size]
		*v = found
	}
	return size, nil
}
