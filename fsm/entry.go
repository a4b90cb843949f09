package fsm

import (
	"fmt"

	"github.com/flotilla-kv/flotilla/fsm/codec"
	"github.com/flotilla-kv/flotilla/fsm/commands"
	"github.com/flotilla-kv/flotilla/fsm/keyspace"
	"github.com/flotilla-kv/flotilla/fsm/resp"
	"github.com/flotilla-kv/flotilla/fsm/spec"
	"github.com/flotilla-kv/flotilla/fsm/value"
	"github.com/flotilla-kv/flotilla/slots"
)

// EntryVersion covers behaviour as well as layout: a change to what any handler does needs
// a new version, or replicas of two releases would drift apart.
const EntryVersion = 1

// An entry of a shard's log is a header and a list of operations:
//
//	entry   = EntryVersion  varint(Now)  Seed  varint(MaxBytes)  op...
//	op      = opRequest request | opWaiter wait request | opExpire uvarint(limit) | opStep step
//	        | opThresholds thresholds | opOrigin Session uvarint(Seq) count | opEvict eviction
//	request = Proto  uvarint(Slot)  flags  [count watch... count]  cmd...
//	cmd     = DB  count  bytes(arg)...  [script]
//	watch   = DB  bytes(Key)  uvarint(Shard)  uvarint(Requests)
//	wait    = Type  OnDelete  count  bytes(key)...
const (
	opRequest = iota + 1
	opWaiter
	opExpire
	opStep
	opThresholds
	opOrigin
	opEvict
)

// The flags of a request.
const (
	flagTransaction = 1 << iota
	flagWide
	flagSpans
	flagTracked
	flagNoTouch
)

// A Header holds all that an entry takes from the world outside the log.
type Header struct {
	Now      int64  // Unix milliseconds, by the leader's log clock.
	Seed     uint64 // For the random choices of its requests.
	MaxBytes int64  // Above this much data, commands that could add more are refused.
}

// An Entry is a log entry being built: Begin, then any waiters, then other operations.
type Entry struct {
	codec.Writer
	// Shipped has the scripts that earlier entries carried. If it is nil, this one carries all that it needs.
	Shipped *Shipped
}

// Begin writes the header.
func (e *Entry) Begin(h Header) {
	e.Byte(EntryVersion)
	e.Int(h.Now)
	e.Fixed(h.Seed)
	e.Int(h.MaxBytes)
}

// AddRequest adds a request, which will have a result.
func (e *Entry) AddRequest(r *Request) {
	e.Byte(opRequest)
	e.request(r)
}

// AddWaiter adds a blocked request, which will have a result. It is tried when the entry
// starts and straight after each change to its keys, so that nobody can overtake it.
func (e *Entry) AddWaiter(r *Request, wait *commands.Wait) {
	e.Byte(opWaiter)
	e.Byte(byte(wait.Type))
	e.Bool(wait.OnDelete)
	encodeList(&e.Writer, wait.Keys)
	e.request(r)
}

// AddExpiry adds a step of active expiry, which removes up to limit keys and fields.
func (e *Entry) AddExpiry(limit int) {
	e.Byte(opExpire)
	e.Len(limit)
}

// AddStep adds a step, which will have a result.
func (e *Entry) AddStep(step *Step) {
	e.Byte(opStep)
	step.Encode(&e.Writer)
}

// AddThresholds changes the sizes up to which collections are compact.
func (e *Entry) AddThresholds(cfg *value.Config) {
	e.Byte(opThresholds)
	cfg.EncodeThresholds(&e.Writer)
}

// AddOrigin says that the next count requests, or the next waiter, were forwarded.
func (e *Entry) AddOrigin(origin Origin, count int) {
	e.Byte(opOrigin)
	e.Fixed(origin.Session)
	e.Uint(origin.Seq)
	e.Len(count)
}

func flagIf(set bool, flag byte) byte {
	if set {
		return flag
	}
	return 0
}

func (e *Entry) request(r *Request) {
	e.Byte(byte(r.Proto))
	e.Len(int(r.Slot))
	e.Byte(flagIf(r.Transaction, flagTransaction) | flagIf(r.Wide, flagWide) | flagIf(r.Spans, flagSpans) |
		flagIf(r.Tracked, flagTracked) | flagIf(r.NoTouch, flagNoTouch))
	if r.Transaction {
		e.Len(len(r.Watches))
		for _, w := range r.Watches {
			e.Byte(w.DB)
			e.Bytes(w.Key)
			e.Uint(uint64(w.Since.Shard))
			e.Uint(w.Since.Requests)
		}
		e.Len(len(r.Cmds))
	}
	for i := range r.Cmds {
		e.cmd(&r.Cmds[i])
	}
}

func (e *Entry) cmd(cmd *Cmd) {
	e.Byte(cmd.DB)
	if cmd.Spec.RunsScript() {
		e.scriptCmd(cmd)
		e.user(cmd.User)
	} else {
		encodeList(&e.Writer, cmd.Args)
	}
}

func encodeList(w *codec.Writer, items [][]byte) {
	w.Len(len(items))
	for _, item := range items {
		w.Bytes(item)
	}
}

func decodeHeader(r *codec.Reader) (Header, error) {
	if version := r.Byte(); version != EntryVersion {
		return Header{}, fmt.Errorf("entry has version %d, and this release applies version %d", version, EntryVersion)
	}
	return Header{Now: r.Int(), Seed: r.Fixed(), MaxBytes: r.Int()}, r.Err()
}

// A requestDecoder decodes requests into storage that is reused after reset.
type requestDecoder struct {
	cmds    []Cmd
	args    [][]byte
	scripts keptScripts
	users   parsedUsers
}

// maxIdleArgs is the most storage that a decoder keeps. One request may have millions.
const maxIdleArgs = 4096

func (d *requestDecoder) reset() {
	clear(d.cmds)
	clear(d.args)
	if d.cmds, d.args = d.cmds[:0], d.args[:0]; cap(d.args) > maxIdleArgs {
		d.cmds, d.args = nil, nil
	}
}

// decode returns a request whose arguments point into r's input. Check r.Err before using it.
func (d *requestDecoder) decode(r *codec.Reader) Request {
	q := Request{Proto: resp.Proto(r.Byte()), Slot: uint16(r.Below(NoSlot + 1))}
	flags := r.Byte()
	q.Transaction, q.Wide, q.Spans = flags&flagTransaction != 0, flags&flagWide != 0, flags&flagSpans != 0
	q.Tracked, q.NoTouch = flags&flagTracked != 0, flags&flagNoTouch != 0
	if q.Slot >= slots.Count && q.Slot != NoSlot {
		r.Fail()
	}
	count := 1
	if q.Transaction {
		for range r.Count() {
			q.Watches = append(q.Watches, Watch{
				DB: uint8(r.Below(keyspace.Databases)), Key: r.Bytes(),
				Since: Version{Shard: uint32(r.Uint()), Requests: r.Uint()},
			})
		}
		count = r.Count()
	}
	first := len(d.cmds)
	for i := 0; i < count && r.Err() == nil; i++ {
		d.cmds = append(d.cmds, d.cmd(r))
	}
	q.Cmds = d.cmds[first:len(d.cmds):len(d.cmds)]
	return q
}

func (d *requestDecoder) cmd(r *codec.Reader) Cmd {
	cmd, first := Cmd{DB: uint8(r.Below(keyspace.Databases))}, len(d.args)
	d.args = decodeList(r, d.args)
	if cmd.Args = d.args[first:len(d.args):len(d.args)]; len(cmd.Args) > 0 {
		cmd.Spec, _ = spec.Resolve(cmd.Args)
	}
	if cmd.Spec == nil {
		r.Fail()
	} else if cmd.Spec.RunsScript() {
		d.script(r, &cmd)
		cmd.User = d.users.decode(r)
	}
	return cmd
}

func decodeWait(r *codec.Reader) commands.Wait {
	return commands.Wait{Type: value.Type(r.Byte()), OnDelete: r.Bool(), Keys: decodeList(r, nil)}
}

func decodeList(r *codec.Reader, dst [][]byte) [][]byte {
	for range r.Count() {
		dst = append(dst, r.Bytes())
	}
	return dst
}
