package commands

import (
	"errors"
	"math"

	"github.com/flotilla-kv/flotilla/fsm/codec"
	"github.com/flotilla-kv/flotilla/fsm/dump"
	"github.com/flotilla-kv/flotilla/fsm/keyspace"
	"github.com/flotilla-kv/flotilla/fsm/resp"
	"github.com/flotilla-kv/flotilla/fsm/value"
	"github.com/flotilla-kv/flotilla/persistence/rdb"
)

// FLOTILLA LOAD builds a value that is too large for RESTORE, in numbered steps. All that a load
// knows is in ordinary keys of the same slot, so it outlasts failovers and slot moves, and their
// TTL clears up after a client that is gone. The key itself changes only at COMMIT.

func init() { register(map[string]Handler{"flotilla|load": loadStep, "flotilla|endload": loadEnd}) }

const (
	loadPatienceMs = 10 * 60 * 1000 // How long a load waits for its next step.
	maxLoadIDBytes = 64

	errLoadLost resp.Error = "ERR the load has expired, or has been disturbed: start it again"
	errLoadGap  resp.Error = "ERR an earlier step of the load is missing"
)

// A load is the state of one key's load.
type load struct {
	c                                 *Ctx
	progressKey, valueKey, partialKey []byte

	// These are stored under progressKey.
	id           string
	next         int   // The step that is due.
	partialBytes int   // The length of the fragments under partialKey.
	lastsUntil   int64 // Until then valueKey must exist. A hash goes with its last field.
	committed    bool
}

func openLoad(c *Ctx, key []byte) *load {
	l := &load{
		c: c, progressKey: dump.StagingKey(key, "progress"),
		valueKey: dump.StagingKey(key, "value"), partialKey: dump.StagingKey(key, "partial"),
	}
	it, _ := c.Keys.Get(l.progressKey)
	r := codec.NewReader(it.Packed)
	l.id, l.next, l.partialBytes, l.lastsUntil, l.committed = r.Text(), r.Below(math.MaxInt), r.Below(math.MaxInt), r.Int(), r.Bool()
	if r.Err() != nil {
		l.id = ""
	}
	return l
}

func (l *load) save() {
	var w codec.Writer
	w.Text(l.id)
	w.Len(l.next)
	w.Len(l.partialBytes)
	w.Int(l.lastsUntil)
	w.Bool(l.committed)
	l.keep(l.progressKey, keyspace.Item{Packed: w.Buf})
}

func (l *load) keep(key []byte, it keyspace.Item) {
	it.ExpireAt = l.c.Keys.Now() + loadPatienceMs
	l.c.Keys.Put(key, it, noEvent)
}

func (l *load) discard() {
	for _, key := range [][]byte{l.progressKey, l.valueKey, l.partialKey} {
		l.c.Keys.Delete(key, noEvent)
	}
	l.id, l.next, l.partialBytes, l.lastsUntil, l.committed = "", 0, 0, 0, false
}

// loadStep runs "FLOTILLA LOAD key id step <FRAGMENT bytes | PIECE bytes | COMMIT deadline option...>".
// A step that fails for what it carries ends the load, as it may have added some of that.
func loadStep(c *Ctx, args [][]byte) error {
	key, id, verb := args[2], string(args[3]), whichWord(args[5], []string{"fragment", "piece", "commit"})
	step, err := parseAtLeast(args[4], 0, errNotPositive)
	if err != nil {
		return err
	}
	if id == "" || len(id) > maxLoadIDBytes || verb == "" || (verb != "commit" && len(args) > 7) || (verb == "commit" && step == 0) {
		return errSyntax
	}
	l := openLoad(c, key)
	if l.id != id && step == 0 {
		l.discard()
		l.id = id
	}
	switch {
	case l.id != id:
		return errLoadLost
	case step < l.next:
		c.Out.OK()
		return nil
	case step > l.next || l.committed:
		return errLoadGap
	case verb == "commit":
		options, refusal := parseRestore(c, key, args[6], args[7:], true)
		if refusal != nil {
			return refusal
		}
		err = l.commit(key, &options)
	default:
		err = l.add(args[6], verb == "piece")
	}
	if err != nil {
		l.discard()
		return loadError(err)
	}
	l.next++
	l.save()
	c.Out.OK()
	return nil
}

func loadError(err error) error {
	if reply, ok := errors.AsType[resp.Error](err); ok {
		return reply
	}
	return resp.Error("ERR " + err.Error())
}

// staged returns the value so far, to be changed. It is nil if there is rightly none.
func (l *load) staged() (value.Value, error) {
	it, found := l.c.Keys.Edit(l.valueKey)
	if it.Object == nil && (found || l.lastsUntil >= l.c.Keys.Now()) {
		return nil, errLoadLost
	}
	return it.Object, nil
}

// add adds the bytes of a piece, and if they are its last, the piece itself.
func (l *load) add(b []byte, last bool) error {
	v, err := l.staged()
	if err == nil && (!last || l.partialBytes > 0) {
		b, err = l.gather(b, last)
	}
	if err == nil && last {
		v, err = l.addPiece(v, b)
	}
	if err == nil && v != nil && dump.Storable(v) {
		l.keep(l.valueKey, keyspace.Item{Object: v})
	}
	return err
}

// gather joins b to the fragments before it. If it is the last, it returns them all.
func (l *load) gather(b []byte, last bool) ([]byte, error) {
	partial, err := editOrCreate(l.c, l.partialKey, func() *value.String { return &value.String{} })
	switch {
	case err != nil || partial.Len() != l.partialBytes:
		return nil, errLoadLost
	case partial.Len()+len(b) > value.MaxStringBytes:
		return nil, resp.Error("ERR a piece is larger than 512 MiB")
	}
	partial.WriteAt(b, partial.Len())
	if l.partialBytes = partial.Len(); !last {
		l.keep(l.partialKey, keyspace.Item{Object: partial})
		return nil, nil
	}
	l.c.Keys.Delete(l.partialKey, noEvent)
	l.partialBytes = 0
	if err := l.c.Charge(partial.Len(), 1); err != nil {
		return nil, err
	}
	return partial.Bytes(), nil
}

func (l *load) addPiece(v value.Value, piece dump.Piece) (_ value.Value, err error) {
	if v == nil {
		if v, err = dump.Begin(piece.Form(), l.c.Config); err != nil {
			return nil, err
		}
	}
	return v, piece.Parts(func(p *rdb.Part) error {
		if p.Kind == rdb.Field && p.Time != 0 {
			l.lastsUntil = max(l.lastsUntil, p.Time)
		} else {
			l.lastsUntil = math.MaxInt64
		}
		return addPart(l.c, v, p)
	})
}

func (l *load) commit(key []byte, options *restoreOptions) error {
	v, err := l.staged()
	switch {
	case err != nil:
		return err
	case l.partialBytes > 0:
		return errLoadGap
	case v == nil:
		l.c.Keys.Delete(key, "del")
	default:
		it, err := dump.Finish(v)
		if err != nil {
			return err
		}
		l.c.Keys.Delete(l.valueKey, noEvent)
		options.put(l.c, key, it)
	}
	l.committed = true
	return nil
}

// loadEnd forgets a load, finished or not. It is a command of its own so that it runs when
// memory is full.
func loadEnd(c *Ctx, args [][]byte) error {
	if l := openLoad(c, args[2]); l.id == string(args[3]) {
		l.discard()
	}
	c.Out.OK()
	return nil
}
