package rdb

// LZF is a series of runs. Each starts with a byte of three bits of length and five of distance:
//
//	000nnnnn  n+1 bytes           those bytes
//	lllddddd  [more]  dddddddd    l+2 bytes from d+1 back; if l is 7, more is added to it
const (
	lzfMaxDistance  = 1 << 13
	lzfMaxExpansion = (7 + 255 + 2) / 3
)

// decompress reads a compressed string. It keeps only as much as a run can refer back to.
func (in *input) decompress(emit func([]byte)) {
	packed, left := in.stringLength(in.number()), in.stringLength(in.number())
	if left > packed*lzfMaxExpansion {
		in.corrupt("a compressed string claims an impossible length")
	} else if in.afford != nil {
		in.fail(in.afford(left))
	}
	out, emitted := in.window[:0], 0
	end := in.offset() + int64(packed)
	for in.err == nil && in.offset() < end && left >= 0 {
		if len(out) >= segmentBytes {
			emit(out[emitted:])
			out, emitted = out[:copy(out, out[len(out)-lzfMaxDistance:])], lzfMaxDistance
		}
		before := len(out)
		out = in.appendRun(out)
		left -= len(out) - before
	}
	if in.window = out; left != 0 || in.offset() != end {
		in.corrupt("a compressed string has the wrong length")
	}
	if in.err == nil {
		emit(out[emitted:])
	}
}

func (in *input) appendRun(out []byte) []byte {
	head := int(in.byte())
	length := head >> 5
	switch length {
	case 0:
		return append(out, in.take(head+1)...)
	case 7:
		length += int(in.byte())
	}
	from := len(out) - (head&0x1f<<8 | int(in.byte())) - 1
	if from < 0 {
		in.corrupt("a compressed string refers to bytes before its start")
		return out
	}
	// A run may overlap its own output, which then repeats.
	for end := len(out) + length + 2; len(out) < end; {
		out = append(out, out[from:min(len(out), from+end-len(out))]...)
	}
	return out
}
