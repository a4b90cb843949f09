package commands

import (
	"github.com/flotilla-kv/flotilla/fsm/keyspace"
	"github.com/flotilla-kv/flotilla/fsm/resp"
)

const (
	switchingNote = " Please note that when switching between policies at runtime LRU and LFU data will take some time to adjust."

	errNoFrequency resp.Error = "ERR An LFU maxmemory policy is not selected, access frequency not tracked." + switchingNote
	errNoIdleTime  resp.Error = "ERR An LFU maxmemory policy is selected, idle time not tracked." + switchingNote
	errNoUsage     resp.Error = "ERR The maxmemory policy is noeviction, idle time not tracked."
)

func keyFrequency(c *Ctx, args [][]byte) error {
	switch _, found := c.Keys.Read(args[2]); {
	case !found:
		c.Out.Null()
	case c.Keys.Rule() != keyspace.LeastFrequent:
		return errNoFrequency
	default:
		_, count := c.Keys.Idle(args[2])
		c.Out.Int(count)
	}
	return nil
}

func keyIdleTime(c *Ctx, args [][]byte) error {
	switch _, found := c.Keys.Read(args[2]); {
	case !found:
		c.Out.Null()
	case c.Keys.Rule() == keyspace.LeastFrequent:
		return errNoIdleTime
	case c.Keys.Rule() == keyspace.NoEviction:
		return errNoUsage
	default:
		millis, _ := c.Keys.Idle(args[2])
		c.Out.Int(int(millis / 1000))
	}
	return nil
}
