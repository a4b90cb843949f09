package conn

import (
	"bytes"
	"fmt"

	"github.com/flotilla-kv/flotilla/cluster/shard"
	"github.com/flotilla-kv/flotilla/fsm/resp"
	"github.com/flotilla-kv/flotilla/fsm/value"
)

const (
	// maxArgs is the most arguments in one command, and maxLineBytes the longest inline command.
	maxArgs      = 1 << 21
	maxLineBytes = 64 << 10
	// These are the limits before AUTH.
	maxStrangerArgs     = 10
	maxStrangerArgBytes = 16 << 10

	// A reader's buffer starts at minBufferBytes and grows with a client's pipelines up to
	// pipelineBytes. It is larger only while one command needs that.
	minBufferBytes = 4 << 10
	pipelineBytes  = 256 << 10
	// maxIdleArgs is the most argument slices that a reader keeps between pipelines.
	maxIdleArgs = 8 << 10
)

// errTooBig refuses a command that the reader has skipped. The connection stays usable.
const errTooBig resp.Error = "ERR the request is larger than the limit of 48 MiB or 2097152 arguments"

// A protocolError means that the rest of the input cannot be understood.
type protocolError string

func (e protocolError) Error() string { return "ERR Protocol error: " + string(e) }

// A reader parses commands from bytes as they arrive. It looks at each byte once, and
// allocates for what has arrived, never for what a header announces.
type reader struct {
	buf        []byte
	start, end int // The input not yet returned is buf[start:end].
	consumed   int64
	restricted bool     // The client has not logged in, and may send only small commands.
	filled     bool     // The last read used all the room that it was given.
	args       [][]byte // Backs the commands returned since the last call to room.

	// The command in progress. Offsets count from start, so that the buffer can move.
	missing  int // Arguments not yet complete, or zero between commands.
	parsed   int // Bytes that have been looked at.
	searched int // Bytes after those that are known to hold no line end.
	bulk     int // Bytes of the current argument, with its CRLF, once its header is parsed.
	spans    []span
	skipping bool // The command is too big, and is being thrown away.
}

type span struct{ offset, length int32 }

// next returns the next command, or nil if more input is needed. The command is valid until
// room is called.
func (r *reader) next() ([][]byte, error) {
	for r.missing == 0 {
		if r.start == r.end {
			return nil, nil
		}
		if r.buf[r.start] != '*' {
			if args, more, err := r.inline(); len(args) > 0 || !more || err != nil {
				return args, err
			}
			continue
		}
		count, ok, err := r.header("too big mbulk count string", "invalid multibulk length", -1<<63, 1<<31-1)
		if !ok {
			return nil, err
		}
		if r.restricted && count > maxStrangerArgs {
			return nil, protocolError("unauthenticated multibulk length")
		}
		if r.missing, r.skipping = max(count, 0), count > maxArgs; r.missing == 0 {
			r.consume()
		}
	}
	for r.missing > 0 {
		if ok, err := r.argument(); !ok {
			return nil, err
		}
	}

	first := len(r.args)
	for _, s := range r.spans {
		at := r.start + int(s.offset)
		r.args = append(r.args, r.buf[at:at+int(s.length):at+int(s.length)])
	}
	r.spans = r.spans[:0]
	if r.consume(); r.skipping {
		return nil, errTooBig
	}
	return r.args[first:len(r.args):len(r.args)], nil
}

func (r *reader) consume() {
	r.start, r.consumed, r.parsed = r.start+r.parsed, r.consumed+int64(r.parsed), 0
}

// line returns the input from parsed up to the next LF, and moves past it.
func (r *reader) line(tooLong protocolError) (line []byte, ok bool, err error) {
	rest := r.buf[r.start+r.parsed : r.end]
	i := bytes.IndexByte(rest[r.searched:], '\n')
	if i < 0 {
		r.searched = len(rest)
	} else {
		line, r.parsed, r.searched = rest[:r.searched+i], r.parsed+r.searched+i+1, 0
	}
	if max(r.searched, len(line)) > maxLineBytes {
		return nil, false, tooLong
	}
	return line, i >= 0, nil
}

// header reads a line of a type byte and a number from least to most.
func (r *reader) header(tooLong, invalid protocolError, least, most int64) (n int, ok bool, err error) {
	line, ok, err := r.line(tooLong)
	if !ok {
		return 0, false, err
	}
	if last := len(line) - 1; line[last] == '\r' {
		if number, valid := resp.ParseInt(line[1:last]); valid && least <= number && number <= most {
			return int(number), true, nil
		}
	}
	return 0, false, invalid
}

// argument reads one bulk string, and reports whether it was all there.
func (r *reader) argument() (bool, error) {
	if r.bulk == 0 {
		if r.start+r.parsed == r.end {
			return false, nil
		}
		if got := r.buf[r.start+r.parsed]; got != '$' {
			return false, protocolError(fmt.Sprintf("expected '$', got '%s'", []byte{got}))
		}
		length, ok, err := r.header("too big bulk count string", "invalid bulk length", 0, value.MaxStringBytes)
		if !ok {
			return false, err
		}
		if r.restricted && length > maxStrangerArgBytes {
			return false, protocolError("unauthenticated bulk length")
		}
		if r.bulk = length + 2; r.parsed+r.bulk > shard.MaxRequestBytes {
			r.skipping, r.spans = true, nil
		}
	}
	arrived := r.end - r.start - r.parsed
	switch {
	case r.skipping:
		n := min(arrived, r.bulk)
		r.parsed, r.bulk = r.parsed+n, r.bulk-n
		if r.consume(); r.bulk > 0 {
			return false, nil
		}
	case arrived < r.bulk:
		return false, nil
	default:
		r.spans = append(r.spans, span{int32(r.parsed), int32(r.bulk - 2)})
		r.parsed, r.bulk = r.parsed+r.bulk, 0
	}
	r.missing--
	return true, nil
}

// inline reads a command typed as a line of words. A blank line has none.
func (r *reader) inline() (args [][]byte, complete bool, err error) {
	line, complete, err := r.line("too big inline request")
	if !complete {
		return nil, false, err
	}
	r.consume()
	args, balanced := resp.SplitWords(line)
	if !balanced {
		return nil, true, protocolError("unbalanced quotes in request")
	}
	return args, true, nil
}

// pending returns the number of bytes that have arrived and not been returned.
func (r *reader) pending() int { return r.end - r.start }

// wantedSize returns the size that the buffer should have for the next read.
func (r *reader) wantedSize() int {
	size, needed := len(r.buf), r.pending()+1
	if !r.skipping {
		needed = max(needed, r.parsed+r.bulk)
	}
	switch {
	case size > pipelineBytes && needed <= pipelineBytes/2:
		return pipelineBytes
	case r.pending() == size:
		return max(minBufferBytes, min(max(needed, size+size/2), 8*size))
	case r.filled && size < pipelineBytes:
		return min(2*size, pipelineBytes)
	}
	return size
}

// room returns where to put more input, in a buffer of wantedSize. It ends the life of the
// commands returned so far.
func (r *reader) room() []byte {
	unread := r.buf[r.start:r.end]
	if size := r.wantedSize(); size != len(r.buf) {
		r.buf = make([]byte, size)
		copy(r.buf, unread)
	} else if r.start > 0 {
		copy(r.buf, unread)
	}
	r.start, r.end = 0, len(unread)
	clear(r.args)
	if r.args = r.args[:0]; cap(r.args) > maxIdleArgs {
		r.args = nil
	}
	if len(r.spans) == 0 && cap(r.spans) > maxIdleArgs {
		r.spans = nil
	}
	return r.buf[r.end:]
}

// received takes note of n bytes that were put in the room.
func (r *reader) received(n int) {
	r.end += n
	r.filled = r.end == len(r.buf)
}
