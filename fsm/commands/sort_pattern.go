package commands

import (
	"bytes"

	"github.com/flotilla-kv/flotilla/fsm/resp"
	"github.com/flotilla-kv/flotilla/fsm/value"
	"github.com/flotilla-kv/flotilla/slots"
)

// A sortPattern is the argument of SORT's BY or GET: "#", or "prefix*suffix[->field]".
// Any other finds nothing.
type sortPattern struct {
	prefix, suffix, field []byte
	self                  bool
	hasStar               bool
}

func parseSortPattern(arg []byte) sortPattern {
	p := sortPattern{self: string(arg) == "#"}
	p.prefix, p.suffix, p.hasStar = bytes.Cut(arg, []byte("*"))
	if suffix, field, _ := bytes.Cut(p.suffix, []byte("->")); len(field) > 0 {
		p.suffix, p.field = suffix, field
	}
	return p
}

// checkSortSlot refuses a pattern unless all the keys that it can form are in key's slot. So it
// must have a whole hash tag before any character that is special in a glob, or none of those.
func checkSortSlot(c *Ctx, option string, pattern, key []byte) error {
	fixed, certain := pattern, true
	if special := bytes.IndexAny(pattern, `*?[\`); special >= 0 {
		fixed = pattern[:special]
		_, tag, _ := bytes.Cut(fixed, []byte("{"))
		certain = bytes.IndexByte(tag, '}') > 0
	}
	if c.AnySlot || (certain && slots.Of(fixed) == slots.Of(key)) {
		return nil
	}
	return resp.Error("ERR " + option + " option of SORT denied in Cluster mode when keys formed by the pattern may be in different slots.")
}

// lookUp returns the string or hash field that the pattern names for elem.
func (p *sortPattern) lookUp(c *Ctx, elem []byte) (result []byte, found bool, err error) {
	if p.self {
		return elem, true, c.Charge(len(elem), 1)
	}
	if !p.hasStar {
		return nil, false, nil
	}
	if err := c.Charge(sortLookupSteps+len(p.prefix)+len(elem)+len(p.suffix)+len(p.field), 1); err != nil {
		return nil, false, err
	}
	// A key that turns out to have expired is kept in the list of changes, so each needs its own.
	it, found := c.Keys.Read(bytes.Join([][]byte{p.prefix, elem, p.suffix}, nil))
	switch hash, isHash := it.Object.(*value.Hash); {
	case isHash && p.field != nil:
		var field value.Field
		field, found = hash.Get(p.field)
		result = field.Value
	case found && p.field == nil && it.Type() == value.TypeString:
		result = bytesOf(it)
	default:
		return nil, false, nil
	}
	// It is a copy because looking up another key may expire it, and move its neighbours.
	return bytes.Clone(result), found, c.Charge(len(result), 1)
}
