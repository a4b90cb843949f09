package commands

import "github.com/flotilla-kv/flotilla/fsm/value"

// A collection is a pointer to a value that has named elements.
type collection interface {
	comparable
	value.Value
	Len() int
}

// removeEach runs a command of the form "key name...", which replies with how many it removed.
func removeEach[V collection](c *Ctx, args [][]byte, remove func(V, []byte) bool, event string) error {
	var absent V
	object, err := edit[V](c, args[1])
	if object == absent {
		c.Out.Int(0)
		return err
	}
	removed := 0
	for _, name := range args[2:] {
		if remove(object, name) {
			removed++
		}
	}
	if removed > 0 {
		c.Keys.Changed(args[1], event)
	}
	c.Out.Int(removed)
	return nil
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
	if err := c.Charge(min(options.count, object.Len()), listSteps); err != nil {
		return err
	}
	page := scanPage{matcher: matcher{c: c, pattern: options.pattern}, cursor: cursor, count: options.count, noValues: options.noValues}
	replyScan(c, func() (int, uint64) {
		next := scan(object, &page)
		return page.written, next
	})
	return page.err
}
