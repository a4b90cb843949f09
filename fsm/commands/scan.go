package commands

import (
	"bytes"
	"strconv"

	"github.com/flotilla-kv/flotilla/fsm/glob"
	"github.com/flotilla-kv/flotilla/fsm/resp"
)

// scanOptions are the options of SCAN, HSCAN, SSCAN and ZSCAN.
type scanOptions struct {
	pattern  []byte // Nil matches everything.
	count    int
	typeName []byte // Nil for any type.
	noValues bool
}

// ParseCursor is as lax as C's strtoull, but refuses a well-formed negative integer.
func ParseCursor(arg []byte) (uint64, error) {
	digits, negative := cutSign(bytes.TrimLeft(arg, " \t\n\v\f\r"))
	cursor, err := strconv.ParseUint(string(digits), 10, 64)
	if _, isInt := resp.ParseInt(arg); err != nil || (isInt && negative) {
		return 0, resp.Error("ERR invalid cursor")
	}
	if negative {
		cursor = -cursor
	}
	return cursor, nil
}

// parseScanOptions reads the arguments after the cursor of the named command.
func parseScanOptions(command string, args [][]byte) (scanOptions, error) {
	options := scanOptions{count: 10}
	for len(args) > 0 {
		switch {
		case is(args[0], "novalues") && command != "hscan":
			return options, resp.Error("ERR NOVALUES option can only be used in HSCAN")
		case is(args[0], "novalues"):
			options.noValues, args = true, args[1:]
			continue
		case len(args) < 2:
			return options, errSyntax
		case is(args[0], "match"):
			if options.pattern = args[1]; string(args[1]) == "*" {
				options.pattern = nil
			}
		case is(args[0], "type") && command == "scan":
			options.typeName = args[1]
		case is(args[0], "count"):
			count, err := parseInt(args[1])
			if err != nil {
				return options, err
			}
			if options.count = int(count); count < 1 {
				return options, errSyntax
			}
		default:
			return options, errSyntax
		}
		args = args[2:]
	}
	return options, nil
}

// A matcher matches many texts against one pattern, within the request's budget.
type matcher struct {
	c       *Ctx
	pattern []byte // Nil matches everything.
	err     error  // Set once the budget is spent. Nothing matches after that.
}

func (m *matcher) matches(text []byte) bool {
	if m.pattern == nil || m.err != nil {
		return m.err == nil
	}
	matched, used := glob.MatchWithin(m.pattern, text, m.c.Budget)
	m.err = m.c.Charge(used, 1)
	return matched && m.err == nil
}

// replyScan writes a scan's reply. Step writes the elements, and returns their number and
// the next cursor.
func replyScan(c *Ctx, step func() (written int, next uint64)) {
	c.Out.Array(2)
	mark := c.Out.Mark()
	written, next := step()
	c.Out.Insert(mark, (*resp.Writer).Array, written)
	c.Out.Insert(mark, func(w *resp.Writer, cursor int) { w.BulkInt(int64(cursor)) }, int(next))
}

// A scanPage is one call of HSCAN or its kin: what it asks for, and its reply so far.
type scanPage struct {
	matcher
	cursor   uint64
	count    int
	noValues bool
	written  int
}

func (p *scanPage) add(element []byte) {
	p.c.Out.Bulk(element)
	p.written++
}

// scanElements runs a command of the form "key cursor [option...]". Scan fills the page from
// a key that exists, and returns the next cursor.
func scanElements[V collection](c *Ctx, command string, args [][]byte, scan func(V, *scanPage) uint64) error {
	cursor, err := ParseCursor(args[2])
	if err != nil {
		return err
	}
	var absent V
	object, err := read[V](c, args[1])
	if object == absent {
		replyScan(c, func() (int, uint64) { return 0, 0 })
		return err
	}
	options, err := parseScanOptions(command, args[3:])
	if err != nil {
		return err
	}
	if object.Compact() {
		options.count = object.Len()
	}
	page := scanPage{matcher: matcher{c: c, pattern: options.pattern}, cursor: cursor, count: options.count, noValues: options.noValues}
	replyScan(c, func() (int, uint64) {
		next := scan(object, &page)
		return page.written, next
	})
	c.spend(min(options.count, object.Len()), printSteps)
	return page.err
}
