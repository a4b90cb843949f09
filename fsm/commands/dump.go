package commands

import (
	"bytes"
	"errors"
	"math"

	"github.com/flotilla-kv/flotilla/fsm/dump"
	"github.com/flotilla-kv/flotilla/fsm/keyspace"
	"github.com/flotilla-kv/flotilla/fsm/resp"
	"github.com/flotilla-kv/flotilla/fsm/value"
	"github.com/flotilla-kv/flotilla/persistence/rdb"
)

func init() { register(map[string]Handler{"dump": keyDump, "restore": keyRestore}) }

const (
	errBusyKey    resp.Error = "BUSYKEY Target key name already exists."
	errBadFooter  resp.Error = "ERR DUMP payload version or checksum are wrong"
	errBadPayload resp.Error = "ERR Bad data format"
)

func keyDump(c *Ctx, args [][]byte) error {
	it, found := c.Keys.Read(args[1])
	if !found {
		c.Out.Null()
		return nil
	}
	payload := paidBuffer{c: c, paid: len(it.Packed)}
	if it.Object != nil {
		payload.paid = it.Object.Size()
	}
	if err := c.Charge(payload.paid, 1); err != nil {
		return err
	}
	if it.Type() == value.TypeString {
		payload.Grow(payload.paid + bytes.MinRead)
	}
	if err := rdb.WritePayload(&payload, func(w *rdb.Writer) { dump.WriteValue(w, &it) }); err != nil {
		return err
	}
	c.Out.Bulk(payload.Bytes())
	return nil
}

// A paidBuffer charges for the bytes beyond those that were paid for beforehand.
type paidBuffer struct {
	bytes.Buffer
	c    *Ctx
	paid int
}

func (b *paidBuffer) Write(p []byte) (int, error) {
	owed := max(b.Len()+len(p)-b.paid, 0)
	if err := b.c.Charge(owed, 1); err != nil {
		return 0, err
	}
	b.paid += owed
	return b.Buffer.Write(p)
}

// restoreOptions say how a value is to be put under its key.
type restoreOptions struct {
	replace, absolute bool
	idle, freq        int64 // -1 unless given.
	expireAt          int64
}

// parseRestore reads the TTL and options of a key, which must be free unless it may be replaced.
func parseRestore(c *Ctx, key, ttl []byte, args [][]byte, absolute bool) (restoreOptions, error) {
	o := restoreOptions{absolute: absolute, idle: -1, freq: -1}
	if err := o.parse(args); err != nil {
		return o, err
	}
	if _, taken := c.Keys.Get(key); taken && !o.replace {
		return o, errBusyKey
	}
	var err error
	switch o.expireAt, err = parseInt(ttl); {
	case err != nil:
	case o.expireAt < 0:
		err = resp.Error("ERR Invalid TTL value, must be >= 0")
	case o.expireAt == 0 || o.absolute:
	case o.expireAt > math.MaxInt64-c.Keys.Now():
		err = resp.Error("ERR invalid expire time in 'restore' command")
	default:
		o.expireAt += c.Keys.Now()
	}
	return o, err
}

func (o *restoreOptions) parse(args [][]byte) (err error) {
	for ; len(args) > 0 && err == nil; args = args[1:] {
		switch {
		case is(args[0], "replace"):
			o.replace = true
		case is(args[0], "absttl"):
			o.absolute = true
		case is(args[0], "idletime") && len(args) > 1 && o.freq < 0:
			args = args[1:]
			if o.idle, err = parseInt(args[0]); o.idle < 0 {
				err = resp.Error("ERR Invalid IDLETIME value, must be >= 0")
			}
		case is(args[0], "freq") && len(args) > 1 && o.idle < 0:
			args = args[1:]
			if o.freq, err = parseInt(args[0]); o.freq < 0 || o.freq > math.MaxUint8 {
				err = resp.Error("ERR Invalid FREQ value, must be >= 0 and <= 255")
			}
		default:
			err = errSyntax
		}
	}
	return err
}

// put makes key hold it, or nothing if its deadline has passed.
func (o *restoreOptions) put(c *Ctx, key []byte, it keyspace.Item) {
	if it.ExpireAt = o.expireAt; o.expireAt != 0 && c.Keys.Reached(o.expireAt) {
		c.Keys.Delete(key, "del")
	} else {
		c.Keys.Insert(key, it)
		c.Keys.Backdate(key, o.idle, o.freq)
		c.Keys.Announce(key, "restore")
	}
}

func keyRestore(c *Ctx, args [][]byte) error {
	options, err := parseRestore(c, args[1], args[2], args[4:], false)
	if err != nil {
		return err
	}
	payload, err := rdb.ParsePayload(args[3])
	if err != nil {
		return errBadFooter
	}
	it, err := restoreItem(c, payload)
	if errors.Is(err, ErrBudget) {
		return ErrBudget
	} else if err != nil {
		return errBadPayload
	}
	options.put(c, args[1], it)
	c.Out.OK()
	return nil
}

func restoreItem(c *Ctx, payload rdb.Payload) (keyspace.Item, error) {
	v, err := dump.Begin(payload.Form, c.Config)
	if err == nil {
		err = payload.Parts(func(bytes int) error { return c.Charge(bytes, 1) }, func(p *rdb.Part) error { return addPart(c, v, p) })
	}
	if err != nil {
		return keyspace.Item{}, err
	}
	return dump.Finish(v)
}

// addPart pays for a part, as compression can make it far larger than the request, and adds it to v.
func addPart(c *Ctx, v value.Value, p *rdb.Part) error {
	steps := probeSteps
	if p.Kind != rdb.Element && p.Kind != rdb.Field {
		steps = orderSteps
	}
	if err := c.Charge(steps+printSteps*len(p.Pairs)+p.Bytes(), 1); err != nil {
		return err
	}
	if p.Kind != rdb.Chunk && p.Kind != rdb.Pending {
		return dump.Add(v, p, c.Config)
	}
	// A Bloom filter's first chunk sets its size, but allocates no more than is written to it.
	// A group's first pending entry brings a stand-in for its consumer, which is far larger than the part.
	before := v.Size()
	if err := dump.Add(v, p, c.Config); err != nil {
		return err
	}
	return c.Charge(v.Size()-before, 1)
}
