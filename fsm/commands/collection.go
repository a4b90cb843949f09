package commands

import "github.com/flotilla-kv/flotilla/fsm/value"

// A collection is a pointer to a value that has named elements.
type collection interface {
	comparable
	value.Value
	Len() int
	Compact() bool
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
