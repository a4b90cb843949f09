package commands

import (
	"bytes"
	"math"

	"github.com/flotilla-kv/flotilla/fsm/resp"
	"github.com/flotilla-kv/flotilla/fsm/spec"
	"github.com/flotilla-kv/flotilla/fsm/value"
)

const errStreamID resp.Error = "ERR Invalid stream ID specified as stream command argument"

const (
	// maxStreamIDBytes is the length of the longest ID that Redis reads, padding included.
	maxStreamIDBytes = 127
	// maxConsumerNameBytes bounds the cost of finding a consumer, which is paid for each entry.
	maxConsumerNameBytes = value.MaxConsumerNameBytes
)

func checkConsumerName(name []byte) error {
	if len(name) > maxConsumerNameBytes {
		return resp.Error("ERR the consumer name is longer than 4096 bytes")
	}
	return nil
}

// parseStreamNumber reads half an ID, which Redis does as it reads a cursor.
func parseStreamNumber(text []byte) (uint64, bool) {
	if n, ok := resp.ParseInt(text); ok {
		return uint64(n), n >= 0
	}
	n, err := ParseCursor(text)
	return n, err == nil
}

// parseStreamIDWith reads "ms-seq", or "ms", which stands for "ms-missingSeq".
func parseStreamIDWith(arg []byte, missingSeq uint64) (value.StreamID, error) {
	id := value.StreamID{Seq: missingSeq}
	if len(arg) > maxStreamIDBytes {
		return id, errStreamID
	}
	ms, seq, hasSeq := bytes.Cut(arg, []byte("-"))
	var ok bool
	if id.Ms, ok = parseStreamNumber(ms); ok && hasSeq {
		id.Seq, ok = parseStreamNumber(seq)
	}
	if !ok {
		return id, errStreamID
	}
	return id, nil
}

func parseStreamID(arg []byte) (value.StreamID, error) { return parseStreamIDWith(arg, 0) }

// parseStreamIDs appends the IDs in args to ids, up to the first argument that is none.
func parseStreamIDs(ids []value.StreamID, args [][]byte) ([]value.StreamID, error) {
	for _, arg := range args {
		id, err := parseStreamID(arg)
		if err != nil {
			return ids, err
		}
		ids = append(ids, id)
	}
	return ids, nil
}

// parseStreamBound is parseStreamIDWith, but also takes "-" and "+".
func parseStreamBound(arg []byte, missingSeq uint64) (value.StreamID, error) {
	switch string(arg) {
	case "-":
		return value.StreamID{}, nil
	case "+":
		return value.MaxStreamID, nil
	}
	return parseStreamIDWith(arg, missingSeq)
}

// parseStreamEdge reads one end of a range. After "(" it is exclusive, and inward moves it.
func parseStreamEdge(arg []byte, missingSeq uint64, inward func(value.StreamID) (value.StreamID, bool), invalid resp.Error) (value.StreamID, error) {
	if len(arg) == 0 || arg[0] != '(' {
		return parseStreamBound(arg, missingSeq)
	}
	id, err := parseStreamIDWith(arg[1:], missingSeq)
	if err != nil {
		return id, err
	}
	id, ok := inward(id)
	if !ok {
		return id, invalid
	}
	return id, nil
}

func parseStreamStart(arg []byte) (value.StreamID, error) {
	return parseStreamEdge(arg, 0, value.StreamID.Next, "ERR invalid start ID for the interval")
}

// parseStreamRange returns the first and last ID that a range includes.
func parseStreamRange(start, end []byte) (first, last value.StreamID, err error) {
	if first, err = parseStreamStart(start); err == nil {
		last, err = parseStreamEdge(end, math.MaxUint64, value.StreamID.Prev, "ERR invalid end ID for the interval")
	}
	return first, last, err
}

// parseStreamInt reads any integer, and answers anything else with invalid.
func parseStreamInt(arg []byte, invalid resp.Error) (int64, error) {
	n, err := parseAtLeast(arg, math.MinInt64, invalid)
	return int64(n), err
}

// parseStreamCount reads an integer, and answers one below least with tooSmall.
func parseStreamCount(arg []byte, least int64, tooSmall resp.Error) (int64, error) {
	n, err := parseInt(arg)
	if err == nil && n < least {
		return 0, tooSmall
	}
	return n, err
}

// errNoGroupOrKey is the error of a command that does not tell a missing key from a missing group.
func errNoGroupOrKey(key, group []byte, suffix string) error {
	return resp.Error("NOGROUP No such key " + spec.Quote(key, len(key)) + " or consumer group " + spec.Quote(group, len(group)) + suffix)
}

func errNoGroup(key, group []byte) error {
	return resp.Error("NOGROUP No such consumer group " + spec.Quote(group, len(group)) + " for key name " + spec.Quote(key, len(key)))
}

func replyStreamID(c *Ctx, id value.StreamID) {
	c.spend(1, printSteps)
	var scratch [41]byte
	c.Out.Bulk(id.Append(scratch[:0]))
}

// replyStreamEntry writes an entry, or null for the zero entry.
func replyStreamEntry(c *Ctx, e value.StreamEntry) {
	if e.ID.IsZero() {
		c.Out.Null()
		return
	}
	c.spend(2*e.Pairs, elementSteps)
	c.Out.Array(2)
	replyStreamID(c, e.ID)
	c.Out.Array(2 * e.Pairs)
	var scratch [20]byte
	for range 2 * e.Pairs {
		c.Out.Bulk(e.Next(scratch[:0]))
	}
}

// replyStreamRange writes an array of the entries from first to last, or of the first count
// of them if that is above zero.
func replyStreamRange(c *Ctx, s *value.Stream, first, last value.StreamID, count int64, reverse bool) {
	mark, written := c.Out.Mark(), 0
	write := func(e value.StreamEntry) bool {
		replyStreamEntry(c, e)
		written++
		return int64(written) != count
	}
	if reverse {
		s.Descend(first, last)(write)
	} else {
		s.Ascend(first, last)(write)
	}
	c.Out.Insert(mark, (*resp.Writer).Array, written)
}
