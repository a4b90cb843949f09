package fsm

import (
	"math/rand/v2"

	"github.com/flotilla-kv/flotilla/fsm/codec"
	"github.com/flotilla-kv/flotilla/fsm/commands"
	"github.com/flotilla-kv/flotilla/fsm/dump"
	"github.com/flotilla-kv/flotilla/fsm/keyspace"
	"github.com/flotilla-kv/flotilla/fsm/spec"
	"github.com/flotilla-kv/flotilla/slots"
)

// The leader picks victims by its own record of uses, and names them in an entry:
//
//	eviction = Volatile  Exhausted  count  (DB bytes(key))...

// maxOverdraftBytes is how far one entry may take the data past its limit, on the promise of
// later evictions. A few short commands can ask for more than the machine has.
const maxOverdraftBytes = 64 << 20

// An Eviction makes room for the rest of its entry. Unless it is Exhausted, the entry's writes
// may go past MaxBytes for as long as there are keys that a later one could evict.
type Eviction struct {
	Victims   []keyspace.Victim
	Volatile  bool // Only keys with a TTL are evicted.
	Exhausted bool // All the keys that are left must be spared.
}

// AddEviction adds an eviction. It must come before the entry's waiters and requests.
func (e *Entry) AddEviction(eviction *Eviction) {
	e.Byte(opEvict)
	e.Bool(eviction.Volatile)
	e.Bool(eviction.Exhausted)
	e.Len(len(eviction.Victims))
	for _, victim := range eviction.Victims {
		e.Byte(victim.DB)
		e.Bytes([]byte(victim.Key))
	}
}

// BeginPicking starts a round of p that spares frozen slots, and values that are being loaded.
func (s *State) BeginPicking(p *keyspace.Picker, now int64, rng *rand.Rand) {
	spared := keyspace.Spared{Volatile: dump.IsStaging}
	if s.move.Phase == Freezing {
		spared.Slots = &s.moving
	}
	p.Begin(s.keys, now, rng, spared)
}

// An overdraft lets an entry's writes go past MaxBytes.
type overdraft struct {
	upTo     int64
	volatile bool
}

func (x *executor) isFull(s *State) bool {
	bytes := int64(s.keys.Bytes())
	return bytes > x.maxBytes && (bytes > x.overdraft.upTo || s.keys.Evictable(x.overdraft.volatile) == 0)
}

var delCommand, _ = spec.Resolve([][]byte{[]byte("del"), nil})

func (a *Applier) applyEviction(r *codec.Reader) {
	s, tx := a.state, &a.ctx.Keys
	volatile, exhausted := r.Bool(), r.Bool()
	tx.BeginWrite(s.keys, s.now)
	for range r.Count() {
		db, key := uint8(r.Below(keyspace.Databases)), r.Bytes()
		slot := slots.Of(key)
		if r.Err() != nil || s.frozen(&Request{Slot: slot}) {
			continue
		}
		// An entry whose fate the leader did not know may have taken the victim's TTL away.
		tx.DB = db
		if it, _ := tx.Get(key); volatile && it.ExpireAt == 0 {
			continue
		}
		if tx.Evict(key) && a.capturing {
			a.capture(s, slot, &Cmd{Spec: delCommand, Args: [][]byte{[]byte("del"), key}, DB: db}, 0, commands.MaxSteps)
		}
	}
	if !exhausted { // The data may be far above a limit that has just been lowered.
		a.overdraft = overdraft{max(a.maxBytes, int64(s.keys.Bytes())) + maxOverdraftBytes, volatile}
	}
}

// inspects is set, by ID, for the commands that look at keys without that counting as a use.
var inspects = func() []bool {
	set := make([]bool, len(spec.All()))
	for _, command := range spec.All() {
		switch command.Name {
		case "exists", "type", "ttl", "pttl", "expiretime", "pexpiretime", "memory|usage":
			set[command.ID] = true
		default:
			set[command.ID] = command.Parent != nil && command.Parent.Name == "object"
		}
	}
	return set
}()

// appendUsed appends the keys that count as used by one of the request's commands.
func (r *Request) appendUsed(keys [][]byte, cmd *Cmd) [][]byte {
	if inspects[cmd.Spec.ID] || (r.NoTouch && cmd.Spec.Name != "touch") {
		return keys
	}
	return cmd.Spec.AppendKeys(keys, cmd.Args)
}

// touch records the uses of a command that is about to run. A script's are those of its commands.
func (x *executor) touch(r *Request, cmd *Cmd, seed uint64) {
	var room [8][]byte
	x.ctx.Keys.DB = cmd.DB
	for i, key := range r.appendUsed(room[:0], cmd) {
		x.ctx.Keys.Touch(key, seed+uint64(i)<<20)
	}
}

// AppendUses appends the request's uses of keys. A script's are the keys that it declares.
func (r *Request) AppendUses(uses []keyspace.Use, hash func([]byte) uint32) []keyspace.Use {
	var room [8][]byte
	for i := range r.Cmds {
		for _, key := range r.appendUsed(room[:0], &r.Cmds[i]) {
			uses = append(uses, keyspace.Use{Hash: hash(key), Slot: slots.Of(key), DB: r.Cmds[i].DB})
		}
	}
	return uses
}

// AsksUsage reports whether the request's reply comes from a replica's record of uses.
func (r *Request) AsksUsage() bool {
	for i := range r.Cmds {
		if asksUsage(r.Cmds[i].Spec) {
			return true
		}
	}
	return false
}

// A script may not call these, as replicas would give it different replies.
func asksUsage(c *spec.Command) bool { return c.Name == "object|freq" || c.Name == "object|idletime" }
