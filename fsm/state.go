// Package fsm is a shard's state machine: the datastore that its Raft group replicates.
//
// The same entries give the same state and the same replies, whether a replica replayed
// them or restored a snapshot. So nothing here or below reads a clock, a socket, a file or
// a global random number: time and randomness arrive in each entry's Header.
package fsm

import (
	"maps"

	"github.com/flotilla-kv/flotilla/fsm/keyspace"
	"github.com/flotilla-kv/flotilla/fsm/table"
	"github.com/flotilla-kv/flotilla/fsm/value"
	"github.com/flotilla-kv/flotilla/slots"
)

// A State is the content of one shard. Apply and Clone need it to themselves; all other
// methods, and Readers, may run together.
type State struct {
	shard   uint32
	now     int64 // The latest time of any entry. It never goes back.
	owned   slots.Set
	keys    *keyspace.Keyspace
	scripts keptScripts

	move     Move
	moving   slots.Set          // The slots of move.
	staged   *keyspace.Keyspace // Set while the move is Staging.
	accepted uint64             // The version at which slots last arrived. An older WATCH cannot be trusted.
}

// New returns the state of a shard before its first entry.
func New(shard uint32, seed uint64, owned slots.Ranges) *State {
	s := &State{shard: shard, keys: keyspace.New(value.DefaultConfig(table.Seed(seed))), scripts: keptScripts{}}
	s.owned.Add(owned...)
	return s
}

// Clone returns an independent copy, quickly however many keys there are.
func (s *State) Clone() *State {
	clone := *s
	clone.keys, clone.scripts = s.keys.Clone(), maps.Clone(s.scripts)
	if s.staged != nil {
		clone.staged = s.staged.Clone()
	}
	return &clone
}

// Now returns the log's time in Unix milliseconds.
func (s *State) Now() int64 { return s.now }

// Owned returns the slots that the shard serves.
func (s *State) Owned() slots.Ranges { return s.owned.Ranges() }

// Owns reports whether the shard serves a slot.
func (s *State) Owns(slot uint16) bool { return s.owned.Has(slot) }

// Whole reports whether the shard owns every slot, and is not about to give any away.
func (s *State) Whole() bool {
	return s.owned == everySlot && s.move.Phase != Exporting && s.move.Phase != Freezing
}

var everySlot = *allSlots.Set()

// Keys returns the keyspace, for reading its statistics.
func (s *State) Keys() *keyspace.Keyspace { return s.keys }

// Warm fetches into the processor's cache the keys of the first keyspace.WarmKeys requests,
// which makes running them much quicker. A command's first argument is nearly always its key.
func (s *State) Warm(requests []Request) {
	if len(requests) < 2 {
		return
	}
	var warmer keyspace.Warmer
	for i := range min(len(requests), keyspace.WarmKeys) {
		if r := &requests[i]; r.Slot != NoSlot && len(r.Cmds) > 0 && len(r.Cmds[0].Args) > 1 {
			cmd, first := &r.Cmds[0], 1
			if cmd.Script != nil && len(cmd.Args) > 3 {
				first = 3
			}
			warmer.Add(cmd.DB, r.Slot, cmd.Args[first])
		}
	}
	warmer.Warm(s.keys)
}

func (s *State) version() Version { return Version{Shard: s.shard, Requests: s.keys.Version()} }
