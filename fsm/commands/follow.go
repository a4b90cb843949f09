package commands

import (
	"bytes"
	"math"
	"slices"

	"github.com/flotilla-kv/flotilla/fsm/codec"
	"github.com/flotilla-kv/flotilla/fsm/dump"
	"github.com/flotilla-kv/flotilla/fsm/keyspace"
	"github.com/flotilla-kv/flotilla/fsm/resp"
	"github.com/flotilla-kv/flotilla/fsm/spec"
	"github.com/flotilla-kv/flotilla/fsm/value"
	"github.com/flotilla-kv/flotilla/slots"
)

// FLOTILLA APPLY lets an import that follows a Redis send a change again without its being
// applied twice. Each slot counts its steps in an ordinary key, which changes in the same
// request as the data, and so outlasts failovers and slot moves.

func init() {
	register(map[string]Handler{"flotilla|apply": followStep, "flotilla|endapply": followEnd})
}

const (
	errFollowLost resp.Error = "ERR another import has taken the slot over, or the slot has been flushed"
	errFollowGap  resp.Error = "ERR an earlier step of the import is missing"
	errFollowWhat resp.Error = "ERR a step must be a write to keys of its own slot"
)

// A marker is what a slot knows of the import.
type marker struct {
	run, next int64
	sound     int64 // No step from this one on has failed.
}

// inFirstDB makes 0 the request's database until the result is called.
func inFirstDB(c *Ctx) (restore func()) {
	current := c.Keys.DB
	c.Keys.DB = 0
	return func() { c.Keys.DB = current }
}

func loadMarker(c *Ctx, key []byte) marker {
	defer inFirstDB(c)()
	it, _ := c.Keys.Get(key)
	r := codec.NewReader(it.Packed)
	if m := (marker{run: r.Int(), next: r.Int(), sound: r.Int()}); r.Err() == nil {
		return m
	}
	return marker{}
}

func (m marker) save(c *Ctx, key []byte) {
	defer inFirstDB(c)()
	var w codec.Writer
	w.Int(m.run)
	w.Int(m.next)
	w.Int(m.sound)
	c.Keys.Put(key, keyspace.Item{Packed: w.Buf, ExpireAt: int64(dump.KeyHold)}, noEvent)
}

// followStep runs "FLOTILLA APPLY marker run step command arg...". Step 0 of a higher run takes
// the slot over. A command that fails still counts as a step, and its error starts with FAILED.
func followStep(c *Ctx, args [][]byte) error {
	key := args[2]
	run, runErr := parseInt(args[3])
	step, stepErr := parseInt(args[4])
	if runErr != nil || stepErr != nil || run <= 0 || step < 0 {
		return errSyntax
	}
	handler, err := followHandler(slots.Of(key), args[5:])
	if err != nil {
		return err
	}
	m := loadMarker(c, key)
	if step == 0 && run > m.run {
		m = marker{run: run}
	}
	switch {
	case run != m.run:
		return errFollowLost
	case step > m.next:
		return errFollowGap
	case step < m.sound:
		return resp.Error("FAILED this step or a later one, when it was first sent")
	case step < m.next:
		c.Out.OK()
		return nil
	}
	m.next++
	c.CanBlock = false
	start, dropped := c.Out.Mark(), c.Out.Dropped()
	err = handler(c, args[5:])
	c.Keys.Settle()
	if err != nil {
		m.sound, err = m.next, resp.Error("FAILED "+err.Error())
	} else if !dropped {
		c.Out.Truncate(start)
		c.Out.OK()
	}
	m.save(c, key)
	return err
}

// followHandler returns what runs a step's command. FLUSHDB and FLUSHALL cover only the slot.
func followHandler(slot uint16, args [][]byte) (Handler, error) {
	command, err := spec.Resolve(args)
	if err != nil {
		return nil, err
	}
	if command.Name == "flushdb" || command.Name == "flushall" {
		return func(c *Ctx, _ [][]byte) error {
			only := c.Keys.DB
			eachKeyOfSlot(c, slot, func(*keyspace.Item) bool { return command.Name == "flushall" || c.Keys.DB == only },
				func(key []byte) { c.Keys.Delete(key, noEvent) })
			return nil
		}, nil
	}
	foreign := slices.ContainsFunc(command.AppendKeys(nil, args), func(key []byte) bool { return slots.Of(key) != slot })
	nested := command.Name == "flotilla|apply" || command.Name == "flotilla|endapply"
	if foreign || nested || command.Scope != spec.ScopeSlot || !command.Has(spec.Write) || Of(command) == nil {
		return nil, errFollowWhat
	}
	return Of(command), nil
}

// eachKeyOfSlot calls change, in every database, for the keys of a slot that pick picks.
func eachKeyOfSlot(c *Ctx, slot uint16, pick func(*keyspace.Item) bool, change func(key []byte)) {
	defer inFirstDB(c)()
	for ; c.Keys.DB < keyspace.Databases; c.Keys.DB++ {
		var picked [][]byte
		c.spend(c.Keys.SlotLen(slot), databaseKeySteps)
		c.Keys.Scan(keyspace.CursorAt(slot), slot, math.MaxInt, func(key []byte, it *keyspace.Item) {
			if pick(it) {
				picked = append(picked, bytes.Clone(key))
			}
		})
		for _, key := range picked {
			change(key)
			c.Keys.Settle()
		}
	}
}

// followEnd runs "FLOTILLA ENDAPPLY marker run". It lets the slot's held deadlines count again,
// and removes the marker. It does nothing in a slot that a higher run has taken over.
func followEnd(c *Ctx, args [][]byte) error {
	run, err := parseInt(args[3])
	if err != nil {
		return err
	}
	if loadMarker(c, args[2]).run > run {
		return errFollowLost
	}
	defer inFirstDB(c)()
	c.Keys.Delete(args[2], noEvent)
	mayBeHeld := func(it *keyspace.Item) bool { return it.ExpireAt > int64(dump.KeyHold) || it.Type() == value.TypeHash }
	eachKeyOfSlot(c, slots.Of(args[2]), mayBeHeld, func(key []byte) { releaseDeadlines(c, key) })
	c.Out.OK()
	return nil
}

func releaseDeadlines(c *Ctx, key []byte) {
	it, _ := c.Keys.Edit(key)
	var held []value.Field
	if hash, ok := it.Object.(*value.Hash); ok {
		for field := range hash.All() {
			if deadline, wasHeld := dump.FieldHold.Release(field.Deadline); wasHeld {
				held = append(held, value.Field{Name: bytes.Clone(field.Name), Value: bytes.Clone(field.Value), Deadline: deadline})
			}
		}
		for _, field := range held {
			hash.Put(field, c.Config)
		}
	}
	var wasHeld bool
	if it.ExpireAt, wasHeld = dump.KeyHold.Release(it.ExpireAt); wasHeld || len(held) > 0 {
		c.Keys.Put(key, it, noEvent)
	}
}
