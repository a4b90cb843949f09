package shard

import (
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/flotilla-kv/flotilla/fsm"
	"github.com/flotilla-kv/flotilla/fsm/codec"
	"github.com/flotilla-kv/flotilla/fsm/keyspace"
	"github.com/flotilla-kv/flotilla/slots"
)

// A follower tells the leader of the keys that it has read once it has maxUnsentUses of them, before
// its next writes, or after usesDelay.
const (
	maxUnsentUses = 512
	usesDelay     = 20 * time.Millisecond
)

// followPolicy has the state record uses as the settings ask, and returns those. The caller does
// not hold stateMu.
func (s *Shard) followPolicy() keyspace.Eviction {
	wanted := s.cfg.Memory.Eviction()
	if tracked := s.tracked.Load(); tracked == nil || *tracked != wanted {
		s.stateMu.Lock()
		defer s.stateMu.Unlock()
		s.state.Keys().Track(wanted, time.Now().UnixMilli())
		s.tracked.Store(new(wanted))
	}
	return wanted
}

type unsentUses struct {
	mu   sync.Mutex
	uses []keyspace.Use
}

// noteUses remembers for the leader the keys of requests that this node's copy has answered.
func (f *Forwarder) noteUses(requests []fsm.Request) {
	if f.replica.cfg.Memory.Eviction().Rule == keyspace.NoEviction {
		return
	}
	u, seed := &f.unsent, f.replica.thresholds.Load().Seed
	u.mu.Lock()
	before := len(u.uses)
	for i := range requests {
		u.uses = requests[i].AppendUses(u.uses, seed.Hash)
	}
	after := len(u.uses)
	u.mu.Unlock()
	if after >= maxUnsentUses {
		f.sendUses()
	} else if before == 0 && after > 0 {
		time.AfterFunc(usesDelay, f.sendUses)
	}
}

func (f *Forwarder) sendUses() {
	u := &f.unsent
	u.mu.Lock()
	defer u.mu.Unlock()
	for uses := range slices.Chunk(u.uses, 4*maxUnsentUses) {
		frame := newFrame(frameUses, 0, 8*len(uses))
		for _, use := range uses {
			frame.Fixed(uint64(use.DB)<<48 | uint64(use.Slot)<<32 | uint64(use.Hash))
		}
		f.line.Send(frame)
	}
	u.uses = nil
}

func (s *Shard) hearUses(r *codec.Reader) {
	s.followPolicy()
	s.stateMu.RLock()
	defer s.stateMu.RUnlock()
	for now := s.clock.now(); r.More(); {
		n := r.Fixed()
		use := keyspace.Use{Hash: uint32(n), Slot: uint16(n>>32) % slots.Count, DB: uint8(n>>48) % keyspace.Databases}
		s.state.Keys().Touch(use, now, rand.Uint64())
	}
}

// asksUsage reports whether the batch needs the leader's record of uses, which alone is complete.
func (b *Batch) asksUsage() bool {
	for i := range b.Requests {
		if b.Requests[i].AsksUsage() {
			return true
		}
	}
	return false
}
