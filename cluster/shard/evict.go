package shard

import (
	"math"
	"math/rand/v2"
	"time"

	"github.com/flotilla-kv/flotilla/fsm"
	"github.com/flotilla-kv/flotilla/fsm/keyspace"
)

const (
	// An entry evicts what the last one added, within maxVictims and maxVictimBytes of names, and
	// up to backlogVictims more of what is owed to a limit that was lowered.
	maxVictims     = 16 << 10
	maxVictimBytes = 1 << 20
	backlogVictims = 1000
	// evictionDelay is how long an excess may wait for an entry with writes, which saves an entry.
	evictionDelay = 50 * time.Millisecond
)

// An evictor is the leader's state of eviction. It belongs to the proposer.
type evictor struct {
	picker keyspace.Picker
	rng    *rand.Rand
	// level is what the last eviction left, or the quota if that is more. Writes wait until the
	// data is back there, so they cannot outrun eviction. It is zero before the first.
	level     int64
	term      uint64
	notBefore time.Time // Of an entry that is only for eviction.
}

// untilEviction returns how long it is until an entry is needed only to evict.
func (s *Shard) untilEviction() time.Duration {
	if s.cfg.Memory.Eviction().Rule == keyspace.NoEviction || s.Bytes() <= s.quota() {
		return time.Hour
	}
	return time.Until(s.evictor.notBefore)
}

// planEviction chooses victims for the next entry. Behind means that they do not make up for
// the last entry's writes. The plan is nil under noeviction.
func (s *Shard) planEviction(term uint64, quota int64) (plan *fsm.Eviction, behind bool) {
	e, policy := &s.evictor, s.followPolicy()
	if policy.Rule == keyspace.NoEviction {
		*e = evictor{}
		return nil, false
	}
	if e.term != term {
		*e = evictor{term: term, level: math.MaxInt64, rng: rand.New(rand.NewPCG(rand.Uint64(), rand.Uint64()))}
	}
	plan = &fsm.Eviction{Volatile: policy.Volatile}
	left := s.Bytes()
	if left > quota {
		left = s.pick(plan, left, quota)
	}
	behind = !plan.Exhausted && left > max(e.level, quota)
	if !behind {
		e.level = max(left, quota)
	}
	if e.notBefore = time.Now(); left <= quota || plan.Exhausted {
		e.notBefore = e.notBefore.Add(evictionDelay)
	}
	return plan, behind
}

// pick adds victims to plan, and returns how many of the bytes they would leave.
func (s *Shard) pick(plan *fsm.Eviction, bytes, quota int64) int64 {
	e := &s.evictor
	s.stateMu.RLock()
	defer s.stateMu.RUnlock()
	s.state.BeginPicking(&e.picker, s.clock.now(), e.rng)
	defer e.picker.End()
	for names, backlog := 0, 0; bytes > quota && backlog < backlogVictims && len(plan.Victims) < maxVictims && names < maxVictimBytes; {
		victim, size, ok := e.picker.Next()
		if plan.Exhausted = !ok; !ok {
			break
		}
		if bytes <= e.level {
			backlog++
		}
		plan.Victims, bytes, names = append(plan.Victims, victim), bytes-int64(size), names+len(victim.Key)
	}
	return bytes
}

// makeRoom returns the limit and the eviction for the entry of p. What would not fit in that
// entry is evicted first, in entries of its own. It is not ok if one of those fails.
func (s *Shard) makeRoom(p *proposal, term uint64) (quota int64, plan *fsm.Eviction, ok bool) {
	for {
		quota = s.quota()
		plan, behind := s.planEviction(term, quota)
		// A key may be as large as a request, and an entry has no room for two of those.
		huge := plan != nil && len(plan.Victims) > 0 && p.size > 0 && len(plan.Victims[len(plan.Victims)-1].Key) > maxVictimBytes
		if !behind && !huge {
			return quota, plan, true
		}
		if !s.proposeEntry(&proposal{}, term, false, quota, plan) {
			return 0, nil, false
		}
	}
}
