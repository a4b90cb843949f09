package commands

import (
	"bytes"
	"math"

	"github.com/flotilla-kv/flotilla/fsm/resp"
	"github.com/flotilla-kv/flotilla/fsm/value"
)

const (
	errBitfieldType     resp.Error = "ERR Invalid bitfield type. Use something like i16 u8. Note that u64 is not supported but i64 is."
	errBitfieldOverflow resp.Error = "ERR Invalid OVERFLOW type specified"
	errBitfieldReadOnly resp.Error = "ERR BITFIELD_RO only supports the GET subcommand"
)

type bitfieldVerb uint8

const (
	bitfieldGet bitfieldVerb = iota
	bitfieldSet
	bitfieldIncrBy
)

// A bitfieldOverflow says what becomes of a result that its field cannot hold.
type bitfieldOverflow uint8

const (
	bitfieldWrap bitfieldOverflow = iota
	bitfieldSaturate
	bitfieldFail
)

// A bitfieldOp is one GET, SET or INCRBY.
type bitfieldOp struct {
	offset, width int
	operand       int64
	signed        bool
	verb          bitfieldVerb
	overflow      bitfieldOverflow
}

func bitfield(c *Ctx, args [][]byte) error   { return runBitfield(c, args, false) }
func bitfieldRO(c *Ctx, args [][]byte) error { return runBitfield(c, args, true) }

func runBitfield(c *Ctx, args [][]byte, readOnly bool) error {
	var scratch [8]bitfieldOp
	ops, err := parseBitfieldOps(scratch[:0], args[2:])
	if err != nil {
		return err
	}
	writtenBits := 0
	for _, op := range ops {
		if op.verb != bitfieldGet {
			writtenBits = max(writtenBits, op.offset+op.width)
		}
	}
	runAll := func(s *value.String, grown bool) (changed bool) {
		c.Out.Array(len(ops))
		for _, op := range ops {
			changed = op.run(s, grown, c.Out) || changed
		}
		return changed
	}
	switch {
	case writtenBits > 0 && readOnly:
		return errBitfieldReadOnly
	case writtenBits > bitmapMaxBits:
		return errBitOffset
	case writtenBits > 0:
		return editBitmap(c, args[1], writtenBits, runAll)
	}
	s, err := readBitmap(c, args[1])
	if err == nil {
		runAll(s, false)
	}
	return err
}

func parseBitfieldOps(ops []bitfieldOp, args [][]byte) (_ []bitfieldOp, err error) {
	overflow := bitfieldWrap
	for len(args) > 0 {
		op, words := bitfieldOp{overflow: overflow}, 4
		switch {
		case is(args[0], "get") && len(args) >= 3:
			op.verb, words = bitfieldGet, 3
		case is(args[0], "set") && len(args) >= 4:
			op.verb = bitfieldSet
		case is(args[0], "incrby") && len(args) >= 4:
			op.verb = bitfieldIncrBy
		case is(args[0], "overflow") && len(args) >= 2:
			if overflow, err = parseBitfieldOverflow(args[1]); err != nil {
				return nil, err
			}
			args = args[2:]
			continue
		default:
			return nil, errSyntax
		}
		if err := op.parse(args[1:words]); err != nil {
			return nil, err
		}
		ops, args = append(ops, op), args[words:]
	}
	return ops, nil
}

func parseBitfieldOverflow(arg []byte) (bitfieldOverflow, error) {
	switch {
	case is(arg, "wrap"):
		return bitfieldWrap, nil
	case is(arg, "sat"):
		return bitfieldSaturate, nil
	case is(arg, "fail"):
		return bitfieldFail, nil
	}
	return 0, errBitfieldOverflow
}

// parse reads "encoding offset [operand]".
func (op *bitfieldOp) parse(args [][]byte) (err error) {
	encoding := args[0]
	if len(encoding) == 0 || encoding[0] != 'i' && encoding[0] != 'u' {
		return errBitfieldType
	}
	op.signed = encoding[0] == 'i'
	width, ok := resp.ParseInt(encoding[1:])
	if !ok || width < 1 || width > 64 || width == 64 && !op.signed {
		return errBitfieldType
	}
	op.width = int(width)
	if index, inFields := bytes.CutPrefix(args[1], []byte("#")); inFields {
		op.offset, err = parseBitOffset(index, op.width)
	} else {
		op.offset, err = parseBitOffset(args[1], 1)
	}
	if err == nil && len(args) > 2 {
		op.operand, err = parseInt(args[2])
	}
	return err
}

// run writes the operation's reply, and reports whether it changed s, or wrote to one that has grown.
func (op *bitfieldOp) run(s *value.String, grown bool, out *resp.Writer) bool {
	old := op.wrap(int64(s.Field(op.offset, op.width)))
	if op.verb == bitfieldGet {
		out.Int64(old)
		return false
	}
	result, overflowed := op.saturated(old)
	switch {
	case overflowed && op.overflow == bitfieldFail:
		out.Null()
		return false
	case overflowed && op.overflow == bitfieldWrap && op.verb == bitfieldSet:
		result = op.operand
	case overflowed && op.overflow == bitfieldWrap:
		result = op.wrap(old + op.operand)
	}
	if op.verb == bitfieldSet {
		out.Int64(old)
	} else {
		out.Int64(result)
	}
	return s.SetField(op.offset, op.width, uint64(result)) || grown
}

// wrap returns the number that the field holds when it is given the low bits of n.
func (op *bitfieldOp) wrap(n int64) int64 {
	spare := 64 - op.width
	if op.signed {
		return n << spare >> spare
	}
	return int64(uint64(n) << spare >> spare)
}

// saturated returns the result of a SET or INCRBY, or the limit of the field that it passes.
func (op *bitfieldOp) saturated(old int64) (result int64, overflowed bool) {
	low, high := int64(0), int64(uint64(math.MaxUint64)>>(64-op.width))
	if op.signed {
		high = math.MaxInt64 >> (64 - op.width)
		low = -high - 1
	}
	result = op.operand
	if op.verb == bitfieldIncrBy {
		var err error
		if result, err = addInts(old, op.operand); err != nil && op.operand > 0 {
			return high, true
		} else if err != nil {
			return low, true
		}
	} else if op.width < 64 && result < 0 && (!op.signed || high-result < 0) {
		// Redis takes these for too large: any negative number in an unsigned field, and one
		// whose distance from the top of a signed field overflows.
		return high, true
	}
	return min(max(result, low), high), result < low || result > high
}
