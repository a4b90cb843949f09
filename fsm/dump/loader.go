package dump

import (
	"cmp"
	"strconv"

	"github.com/flotilla-kv/flotilla/fsm/codec"
	"github.com/flotilla-kv/flotilla/persistence/rdb"
)

// A Loader turns the keys of an RDB file into the commands that create them.
type Loader struct {
	// ID tells this run from any other that may have loaded the same keys. It has 1 to 64 bytes.
	ID string
	// Replace lets a key that exists be replaced. Without it, the reply is BUSYKEY.
	Replace bool
	// Hold puts the deadlines of keys and fields out of reach. See Hold.
	Hold bool
	// PieceBytes is about the size of a command, which is never over twice that and its key.
	// Zero means 1 MiB.
	PieceBytes int

	args    [][]byte
	digits  []byte
	payload codec.Writer
}

// Commands passes send the commands for the key that r.Next has just returned. They must run in
// the key's database, and are valid only during the call. It stops at send's first error.
//
// A small key takes one RESTORE. Any other takes a series of FLOTILLA LOAD, of which the last
// makes the key appear, and then what End returns. If the outcome of one of those is unknown,
// send it and all after it again: none is applied twice. But End's command must wait until
// those before it have been answered.
func (l *Loader) Commands(r *rdb.Reader, key *rdb.Record, send func(args [][]byte) error) error {
	if l.Hold {
		held := *key
		held.ExpireAt, held.Small = KeyHold.Apply(key.ExpireAt), key.Small && key.Form != rdb.TimedHash
		key = &held
	}
	if key.Small {
		return send(l.restore(r, key))
	}
	step := 0
	load := func(args ...[]byte) error {
		l.args = append(l.args[:0], []byte("FLOTILLA"), []byte("LOAD"), key.Name, []byte(l.ID), strconv.AppendInt(nil, int64(step), 10))
		step++
		return send(append(l.args, args...))
	}
	if err := l.pieces(r, key.Form, load); err != nil {
		return err
	}
	l.digits = l.digits[:0]
	if err := load(l.withOptions([][]byte{[]byte("COMMIT"), l.number(key.ExpireAt)}, key)...); err != nil {
		return err
	}
	return send(l.End(key.Name))
}

// End returns the command that removes all that a load of key keeps on the server. After a
// failure it frees the memory at once, rather than in ten minutes.
func (l *Loader) End(key []byte) [][]byte {
	return [][]byte{[]byte("FLOTILLA"), []byte("ENDLOAD"), key, []byte(l.ID)}
}

var (
	wordRestore  = []byte("RESTORE")
	wordAbsTTL   = []byte("ABSTTL")
	wordReplace  = []byte("REPLACE")
	wordIdleTime = []byte("IDLETIME")
	wordFreq     = []byte("FREQ")
)

func (l *Loader) restore(r *rdb.Reader, key *rdb.Record) [][]byte {
	l.digits, l.payload.Buf = l.digits[:0], r.AppendPayload(l.payload.Buf[:0])
	l.args = append(l.args[:0], wordRestore, key.Name, l.number(key.ExpireAt), l.payload.Buf)
	if key.ExpireAt != 0 {
		l.args = append(l.args, wordAbsTTL)
	}
	l.args = l.withOptions(l.args, key)
	return l.args
}

func (l *Loader) withOptions(args [][]byte, key *rdb.Record) [][]byte {
	if l.Replace {
		args = append(args, wordReplace)
	}
	switch {
	case key.Idle >= 0:
		args = append(args, wordIdleTime, l.number(key.Idle))
	case key.Freq >= 0:
		args = append(args, wordFreq, l.number(int64(key.Freq)))
	}
	return args
}

func (l *Loader) number(n int64) []byte {
	start := len(l.digits)
	l.digits = strconv.AppendInt(l.digits, n, 10)
	return l.digits[start:]
}

func (l *Loader) pieces(r *rdb.Reader, form rdb.Form, load func(args ...[]byte) error) error {
	size, piece := cmp.Or(l.PieceBytes, 1<<20), &l.payload
	flush := func() error {
		rest := piece.Buf
		for ; len(rest) > 2*size; rest = rest[size:] { // It has a huge element.
			if err := load([]byte("FRAGMENT"), rest[:size]); err != nil {
				return err
			}
		}
		piece.Buf = piece.Buf[:1]
		return load([]byte("PIECE"), rest)
	}
	piece.Buf = append(piece.Buf[:0], byte(form))
	err := r.Parts(func(p *rdb.Part) (err error) {
		if len(piece.Buf) > size {
			err = flush()
		}
		if l.Hold && p.Kind == rdb.Field {
			held := *p
			held.Time = FieldHold.Apply(p.Time)
			p = &held
		}
		appendPart(piece, p)
		return err
	})
	if err != nil {
		return err
	}
	return flush()
}
