package commands

import (
	"slices"

	"github.com/flotilla-kv/flotilla/fsm/keyspace"
	"github.com/flotilla-kv/flotilla/fsm/resp"
	"github.com/flotilla-kv/flotilla/fsm/value"
)

func init() {
	register(map[string]Handler{
		"setbit":      setbit,
		"getbit":      getbit,
		"bitcount":    bitcount,
		"bitpos":      bitpos,
		"bitop":       bitop,
		"bitfield":    bitfield,
		"bitfield_ro": bitfieldRO,
	})
}

const (
	errBitOffset resp.Error = "ERR bit offset is not an integer or out of range"

	bitmapMaxBits = 8 * value.MaxStringBytes
	// bitmapBitsPerStep is what scanning gets through in one step of the budget: a word.
	bitmapBitsPerStep = 64
)

// absentBitmap stands for a key that does not exist.
var absentBitmap = &value.String{}

// readBitmap returns key's string, not to be changed, or absentBitmap.
func readBitmap(c *Ctx, key []byte) (*value.String, error) {
	it, found, err := readString(c, key)
	switch {
	case !found:
		return absentBitmap, err
	case it.Object == nil:
		return value.NewString(it.Packed), nil
	}
	return it.Object.(*value.String), nil
}

// editBitmap lets change work on key's string, made or extended to hold so many bits. Change
// is told whether the string has grown, and reports whether to announce a write.
func editBitmap(c *Ctx, key []byte, bits int, change func(s *value.String, grown bool) bool) error {
	it, _, err := peekString(c, key)
	if err != nil {
		return err
	}
	growth := max(0, (bits+7)/8-stringLen(&it))
	if err := c.Charge(growth, 1); err != nil {
		return err
	}

	changeString(c, key, &it, func(s *value.String) (string, bool) {
		s.Extend(s.Len() + growth)
		if change(s, growth > 0) {
			return "setbit", true
		}
		return noEvent, growth > 0 || it.Encoding() != s.Encoding()
	})
	return nil
}

// parseBitOffset reads a number of units, each of so many bits, and returns it in bits.
func parseBitOffset(arg []byte, unit int) (int, error) {
	n, ok := resp.ParseInt(arg)
	if !ok || n < 0 || n > (bitmapMaxBits-1)/int64(unit) {
		return 0, errBitOffset
	}
	return int(n) * unit, nil
}

func setbit(c *Ctx, args [][]byte) error {
	offset, err := parseBitOffset(args[2], 1)
	if err != nil {
		return err
	}
	bit := is(args[3], "1")
	if !bit && !is(args[3], "0") {
		return resp.Error("ERR bit is not an integer or out of range")
	}
	return editBitmap(c, args[1], offset+1, func(s *value.String, grown bool) bool {
		old := s.Bit(offset)
		if old != bit {
			s.FlipBit(offset)
		}
		c.Out.Flag(old)
		return old != bit || grown
	})
}

func getbit(c *Ctx, args [][]byte) error {
	offset, err := parseBitOffset(args[2], 1)
	if err != nil {
		return err
	}
	s, err := readBitmap(c, args[1])
	if err != nil {
		return err
	}
	c.Out.Flag(s.Bit(offset))
	return nil
}

// A bitRange is the inclusive range of BITCOUNT or BITPOS. Negative positions count from the end.
type bitRange struct {
	first, last int64
	unit        int64 // In bits.
}

// parseBitRange reads "[start [end [BYTE|BIT]]]".
func parseBitRange(args [][]byte) (r bitRange, err error) {
	r = bitRange{first: 0, last: -1, unit: 8}
	if len(args) > 3 {
		return r, errSyntax
	}
	if len(args) > 0 {
		r.first, err = parseInt(args[0])
	}
	if len(args) > 1 && err == nil {
		r.last, err = parseInt(args[1])
	}
	if len(args) > 2 && err == nil {
		r.unit, err = parseBitUnit(args[2])
	}
	return r, err
}

func parseBitUnit(arg []byte) (int64, error) {
	switch {
	case is(arg, "bit"):
		return 1, nil
	case is(arg, "byte"):
		return 8, nil
	}
	return 0, errSyntax
}

// within returns the bits of s that the range covers, from start up to end.
func (r bitRange) within(s *value.String) (start, end int) {
	unit := int(r.unit)
	first, count := resolveOffsets(r.first, r.last, s.Len()*8/unit)
	return first * unit, (first + count) * unit
}

func bitcount(c *Ctx, args [][]byte) error {
	if len(args) == 3 {
		return errSyntax
	}
	r, err := parseBitRange(args[2:])
	if err != nil {
		return err
	}
	s, err := readBitmap(c, args[1])
	if err != nil {
		return err
	}
	start, end := r.within(s)
	if r.last < r.first && r.first < 0 { // Reversed, even if both lie before the string.
		end = start
	}
	if err := c.Charge((end-start)/bitmapBitsPerStep, 1); err != nil {
		return err
	}
	c.Out.Int(s.CountBits(start, end))
	return nil
}

func bitpos(c *Ctx, args [][]byte) error {
	bit, err := parseInt(args[2])
	if err != nil {
		return err
	}
	if bit != 0 && bit != 1 {
		return resp.Error("ERR The bit argument must be 1 or 0.")
	}
	// Unlike BITCOUNT, this command complains of a bad unit before a bad end.
	if len(args) == 6 {
		_, startErr := parseInt(args[3])
		if _, err := parseBitUnit(args[5]); err != nil && startErr == nil {
			return err
		}
	}
	r, err := parseBitRange(args[3:])
	if err != nil {
		return err
	}
	s, err := readBitmap(c, args[1])
	if err != nil {
		return err
	}
	start, end := r.within(s)
	found, err := findBit(c, s, bit == 1, start, end)
	if err != nil {
		return err
	}
	if endless := len(args) < 5; found < 0 && bit == 0 && (s == absentBitmap || endless && start < end) {
		found = end // The first of the zeros that follow the string.
	}
	c.Out.Int(found)
	return nil
}

// findBit is s.FindBit, paying a block at a time since the search may end early.
func findBit(c *Ctx, s *value.String, bit bool, start, end int) (int, error) {
	const stride = 8 * value.StringBlockBytes
	for start < end {
		stop := min(end, start-start%stride+stride)
		if err := c.Charge((stop-start)/bitmapBitsPerStep, 1); err != nil {
			return 0, err
		}
		if found := s.FindBit(bit, start, stop); found >= 0 {
			return found, nil
		}
		start = stop
	}
	return -1, nil
}

var bitOpNames = []string{value.BitAnd: "and", value.BitOr: "or", value.BitXor: "xor", value.BitNot: "not"}

func bitop(c *Ctx, args [][]byte) error {
	index := slices.IndexFunc(bitOpNames, func(name string) bool { return is(args[1], name) })
	if index < 0 {
		return errSyntax
	}
	op, destination, keys := value.BitOp(index), args[2], args[3:]
	if op == value.BitNot && len(keys) > 1 {
		return resp.Error("ERR BITOP NOT must be called with a single source key.")
	}
	sources, length, words := make([]*value.String, len(keys)), 0, 0
	for i, key := range keys {
		s, err := readBitmap(c, key)
		if err != nil {
			return err
		}
		sources[i], length, words = s, max(length, s.Len()), words+s.Len()/8
	}
	// Every source is asked for every block of the result, however short it is.
	const stepsPerBlock = 8
	if err := c.Charge(length+words+len(sources)*(length/value.StringBlockBytes)*stepsPerBlock, 1); err != nil {
		return err
	}
	if length == 0 {
		c.Keys.Delete(destination, "del")
	} else {
		c.Keys.Put(destination, keyspace.RawItem(value.CombineBits(op, sources), 0), "set")
	}
	c.Out.Int(length)
	return nil
}
