package commands

import (
	"bytes"

	"github.com/flotilla-kv/flotilla/fsm/resp"
	"github.com/flotilla-kv/flotilla/fsm/value"
)

func init() {
	register(map[string]Handler{
		"xadd":      xadd,
		"xdel":      xdel,
		"xlen":      xlen,
		"xrange":    metered(func(c *Ctx, args [][]byte) error { return xrange(c, args[1], args[2], args[3], args[4:], false) }),
		"xrevrange": metered(func(c *Ctx, args [][]byte) error { return xrange(c, args[1], args[3], args[2], args[4:], true) }),
		"xsetid":    xsetid,
		"xtrim":     xtrim,
	})
}

// streamTrimOptions are the options that XADD and XTRIM share.
type streamTrimOptions struct {
	value.StreamTrim
	given, limitGiven bool
}

// parse reads one option from the start of args, and returns how many arguments it took, if any.
func (o *streamTrimOptions) parse(args [][]byte) (taken int, err error) {
	var n int64
	switch {
	case len(args) < 2:
		return 0, nil
	case is(args[0], "limit"):
		n, err = parseStreamCount(args[1], 0, "ERR The LIMIT argument must be >= 0.")
		o.Limit, o.limitGiven = int(n), true
		return 2, err
	case !is(args[0], "maxlen") && !is(args[0], "minid"):
		return 0, nil
	case o.given:
		return 0, resp.Error("ERR syntax error, MAXLEN and MINID options at the same time are not compatible")
	}
	o.given, o.ByID, taken = true, is(args[0], "minid"), 2
	if len(args) > 2 && (is(args[1], "~") || is(args[1], "=")) {
		o.Approximate, taken = is(args[1], "~"), 3
	}
	if o.ByID {
		o.MinID, err = parseStreamID(args[taken-1])
	} else {
		n, err = parseStreamCount(args[taken-1], 0, "ERR The MAXLEN argument must be >= 0.")
		o.MaxLen = int(n)
	}
	return taken, err
}

// finish checks the options against each other, and supplies Redis's default limit.
func (o *streamTrimOptions) finish(cfg *value.Config, required bool) error {
	switch {
	case o.Limit > 0 && !o.given:
		return resp.Error("ERR syntax error, LIMIT cannot be used without specifying a trimming strategy")
	case required && !o.given:
		return resp.Error("ERR syntax error, XTRIM must be called with a trimming strategy")
	case o.limitGiven && !o.Approximate:
		return resp.Error("ERR syntax error, LIMIT cannot be used without the special ~ option")
	case o.Approximate && !o.limitGiven && cfg.StreamNodeMaxEntries == 0:
		o.Limit = 10_000
	case o.Approximate && !o.limitGiven:
		o.Limit = 100 * min(cfg.StreamNodeMaxEntries, 10_000)
	}
	return nil
}

// apply trims key's stream, and returns how many entries went.
func (o *streamTrimOptions) apply(c *Ctx, key []byte, s *value.Stream) int {
	if s == nil || !o.given {
		return 0
	}
	removed, changed := s.Trim(o.StreamTrim)
	if removed > 0 {
		c.Keys.Changed(key, "xtrim")
	} else if changed {
		c.Keys.Amended(key, noEvent)
	}
	return removed
}

type xaddOptions struct {
	trim            streamTrimOptions
	mustExist       bool
	id              value.StreamID
	autoMs, autoSeq bool
	pairs           [][]byte
}

func parseXadd(args [][]byte, cfg *value.Config) (o xaddOptions, err error) {
	for len(args) > 0 {
		taken, err := o.trim.parse(args)
		if err != nil {
			return o, err
		}
		if is(args[0], "nomkstream") {
			o.mustExist, taken = true, 1
		}
		if taken == 0 {
			break
		}
		args = args[taken:]
	}
	if len(args) > 0 {
		if err := o.parseID(args[0]); err != nil {
			return o, err
		}
		o.pairs = args[1:]
	}
	switch err = o.trim.finish(cfg, false); {
	case err != nil:
	case len(o.pairs) == 0 || len(o.pairs)%2 != 0:
		err = errArity("xadd")
	case o.id.IsZero() && !o.autoSeq:
		err = resp.Error("ERR The ID specified in XADD must be greater than 0-0")
	}
	return o, err
}

func (o *xaddOptions) parseID(arg []byte) (err error) {
	switch ms, seq, _ := bytes.Cut(arg, []byte("-")); {
	case is(arg, "*"):
		o.autoMs, o.autoSeq = true, true
	case is(seq, "*") && len(arg) <= maxStreamIDBytes:
		o.autoSeq = true
		o.id, err = parseStreamID(ms)
	default:
		o.id, err = parseStreamID(arg)
	}
	return err
}

// idAfter returns the new entry's ID. It cannot fail for a new stream.
func (o *xaddOptions) idAfter(c *Ctx, last value.StreamID) (value.StreamID, error) {
	id := o.id
	next, ok := last.Next()
	switch {
	case !ok:
		return id, resp.Error("ERR The stream has exhausted the last possible ID, unable to add more items")
	case o.autoMs:
		if id.Ms = uint64(c.Keys.Now()); id.Less(next) {
			id = next
		}
	case o.autoSeq && id.Ms == next.Ms:
		id = next
	case id.Less(next):
		return id, resp.Error("ERR The ID specified in XADD is equal or smaller than the target stream top item")
	}
	return id, nil
}

func xadd(c *Ctx, args [][]byte) error {
	o, err := parseXadd(args[2:], c.Config)
	if err != nil {
		return err
	}
	s, err := edit[*value.Stream](c, args[1])
	switch {
	case err != nil:
		return err
	case s == nil && o.mustExist:
		c.Out.Null()
		return nil
	case s == nil:
		s = &value.Stream{}
		c.Keys.Create(args[1], s)
	}
	id, err := o.idAfter(c, s.LastID)
	if err != nil {
		return err
	}
	s.Add(id, o.pairs, c.Config)
	c.Keys.Changed(args[1], "xadd")
	o.trim.apply(c, args[1], s)
	replyStreamID(c, id)
	return nil
}

func xtrim(c *Ctx, args [][]byte) error {
	var o streamTrimOptions
	for rest := args[2:]; len(rest) > 0; {
		taken, err := o.parse(rest)
		if err != nil {
			return err
		}
		if taken == 0 {
			return errSyntax
		}
		rest = rest[taken:]
	}
	if err := o.finish(c.Config, true); err != nil {
		return err
	}
	s, err := edit[*value.Stream](c, args[1])
	if err != nil {
		return err
	}
	c.Out.Int(o.apply(c, args[1], s))
	return nil
}

func xdel(c *Ctx, args [][]byte) error {
	s, err := edit[*value.Stream](c, args[1])
	if s == nil {
		c.Out.Int(0)
		return err
	}
	deleted, err := countStreamIDs(args[2:], s.Delete)
	if deleted > 0 {
		c.Keys.Changed(args[1], "xdel")
	}
	c.Out.Int(deleted)
	return err
}

// countStreamIDs calls act for each ID in args, if all are valid, and counts where it succeeds.
func countStreamIDs(args [][]byte, act func(value.StreamID) bool) (count int, err error) {
	ids, err := parseStreamIDs(make([]value.StreamID, 0, 16), args)
	if err != nil {
		return 0, err
	}
	for _, id := range ids {
		if act(id) {
			count++
		}
	}
	return count, nil
}

func xlen(c *Ctx, args [][]byte) error {
	s, err := read[*value.Stream](c, args[1])
	if s == nil {
		c.Out.Int(0)
		return err
	}
	c.Out.Int(s.Len())
	return nil
}

func xrange(c *Ctx, key, start, end []byte, options [][]byte, reverse bool) error {
	first, last, err := parseStreamRange(start, end)
	if err != nil {
		return err
	}
	count, counted := int64(0), len(options) > 0
	for ; len(options) > 0; options = options[2:] {
		if len(options) < 2 || !is(options[0], "count") {
			return errSyntax
		}
		if count, err = parseInt(options[1]); err != nil {
			return err
		}
	}
	s, err := read[*value.Stream](c, key)
	switch {
	case s == nil:
		c.Out.Array(0)
	case counted && count <= 0:
		c.Out.NullArray()
	default:
		replyStreamRange(c, s, first, last, count, reverse)
	}
	return err
}

// parseXsetidOptions returns -1 for entriesAdded, and zero for maxDeleted, if they are not given.
func parseXsetidOptions(id value.StreamID, args [][]byte) (entriesAdded int64, maxDeleted value.StreamID, err error) {
	for entriesAdded = -1; len(args) > 0 && err == nil; args = args[2:] {
		switch {
		case len(args) < 2:
			return 0, maxDeleted, errSyntax
		case is(args[0], "entriesadded"):
			entriesAdded, err = parseStreamCount(args[1], 0, "ERR entries_added must be positive")
		case is(args[0], "maxdeletedid"):
			if maxDeleted, err = parseStreamID(args[1]); err == nil && id.Less(maxDeleted) {
				err = resp.Error("ERR The ID specified in XSETID is smaller than the provided max_deleted_entry_id")
			}
		default:
			err = errSyntax
		}
	}
	return entriesAdded, maxDeleted, err
}

func xsetid(c *Ctx, args [][]byte) error {
	id, err := parseStreamID(args[2])
	if err != nil {
		return err
	}
	entriesAdded, maxDeleted, err := parseXsetidOptions(id, args[3:])
	if err != nil {
		return err
	}
	s, err := edit[*value.Stream](c, args[1])
	switch {
	case err != nil:
		return err
	case s == nil:
		return errNoSuchKey
	case id.Less(s.MaxDeletedID):
		return resp.Error("ERR The ID specified in XSETID is smaller than current max_deleted_entry_id")
	case id.Less(s.Last().ID):
		return resp.Error("ERR The ID specified in XSETID is smaller than the target stream top item")
	case entriesAdded >= 0 && entriesAdded < int64(s.Len()):
		return resp.Error("ERR The entries_added specified in XSETID is smaller than the target stream length")
	}
	s.LastID = id
	if entriesAdded >= 0 {
		s.EntriesAdded = entriesAdded
	}
	if !maxDeleted.IsZero() {
		s.MaxDeletedID = maxDeleted
	}
	c.Keys.Amended(args[1], "xsetid")
	c.Out.OK()
	return nil
}
