package resp

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"math"
	"slices"
)

const readStepBytes = 64 << 10

// AppendReply appends the next reply or push of a stream, for Decode. It counts the values that
// are still owed, so that a huge reply is scanned once, and allocates only as bytes arrive.
func AppendReply(dst []byte, in *bufio.Reader) ([]byte, error) {
	for owed := int64(1); owed > 0; owed-- {
		start, err := len(dst), bufio.ErrBufferFull
		for errors.Is(err, bufio.ErrBufferFull) {
			var piece []byte
			piece, err = in.ReadSlice('\n')
			dst = append(dst, piece...)
		}
		if err != nil {
			return dst, err
		}
		n, _ := ParseInt(bytes.TrimSpace(dst[start+1:]))
		switch kind := dst[start]; {
		case n < 0 || n > math.MaxInt32: // A null, a number, or a length that Decode refuses.
		case kind == '*' || kind == '~' || kind == '>':
			owed += n
		case kind == '%':
			owed += 2 * n
		case kind == '$' || kind == '=' || kind == '!':
			if dst, err = AppendBytes(dst, in, int(n)+2); err != nil {
				return dst, err
			}
		}
	}
	return dst, nil
}

// AppendBytes appends n bytes of src, allocating only as they arrive.
func AppendBytes(dst []byte, src io.Reader, n int) ([]byte, error) {
	for n > 0 {
		step := min(n, readStepBytes)
		dst = slices.Grow(dst, step)
		if _, err := io.ReadFull(src, dst[len(dst):len(dst)+step]); err != nil {
			return dst, err
		}
		dst, n = dst[:len(dst)+step], n-step
	}
	return dst, nil
}
