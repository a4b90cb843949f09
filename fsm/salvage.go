package fsm

import (
	"github.com/flotilla-kv/flotilla/fsm/keyspace"
	"github.com/flotilla-kv/flotilla/slots"
)

// Salvage makes the shard own some more slots, with what keys holds of them, outside any log.
// The keys are from's own or its staged ones, and neither state may apply entries afterwards.
func (s *State) Salvage(from *State, keys *keyspace.Keyspace, ranges slots.Ranges) {
	s.keys.Absorb(keys, ranges, from.keys.Version())
	s.owned.Add(ranges...)
	s.now, s.accepted = max(s.now, from.now), s.keys.Version()
}
