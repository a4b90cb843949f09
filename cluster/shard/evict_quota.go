package shard

import (
	"math"
	"slices"
	"time"

	"github.com/flotilla-kv/flotilla/fsm/keyspace"
)

// Memory tells a shard about its node's memory.
type Memory interface {
	// Budget returns how many bytes of data all the node's replicas may hold.
	Budget() int64
	// Limit returns the setting that the budget follows from.
	Limit() int64
	// Shards returns the node's replicas.
	Shards() []*Shard
	// Eviction returns the settings of eviction.
	Eviction() keyspace.Eviction
}

// quota returns how much data the shard may hold: what the tightest of its voters has room for.
func (s *Shard) quota() int64 {
	quota := s.localQuota()
	if heard := s.peerQuota.Load(); heard != nil && heard.basis == s.quotaBasis() {
		return min(quota, heard.bytes)
	}
	return quota
}

// A quotaBasis is the settings that a quota follows from.
type quotaBasis struct {
	limit  int64
	policy keyspace.Policy
}

func (s *Shard) quotaBasis() quotaBasis {
	return quotaBasis{s.cfg.Memory.Limit(), s.cfg.Memory.Eviction().Policy}
}

// A peerQuota is the least that the other voters have room for. CONFIG SET changes their basis
// with this node's, so it is void from then until they can be taken to have heard of that.
type peerQuota struct {
	bytes     int64
	basis     quotaBasis
	voidUntil time.Time
}

// hearQuotas follows a round of Clocks that began under basis. It returns how soon the next is
// due, which is sooner while another node's room may run out.
func (s *Shard) hearQuotas(basis quotaBasis) time.Duration {
	heard := peerQuota{bytes: s.Group.LeastRoom(), basis: basis}
	if last := s.peerQuota.Load(); last != nil && last.basis != basis {
		heard.voidUntil = time.Now().Add(steerInterval)
	} else if last != nil {
		heard.voidUntil = last.voidUntil
	}
	near := s.Bytes() > heard.bytes/2
	if time.Now().Before(heard.voidUntil) {
		heard.bytes = math.MaxInt64
	}
	if s.peerQuota.Store(&heard); near {
		return steerInterval / 10
	}
	return steerInterval
}

// localQuota returns how much of the node's budget the shard may have. Data that cannot be evicted
// takes what it needs. The shards that can evict share the rest.
func (s *Shard) localQuota() int64 {
	var room [16]int64
	budget, policy, rivals := s.cfg.Memory.Budget(), s.cfg.Memory.Eviction().Policy, room[:0]
	for _, other := range s.cfg.Memory.Shards() {
		switch {
		case other == s:
		case other.canEvict(policy):
			rivals = append(rivals, other.Bytes())
		default:
			budget -= other.Bytes()
		}
	}
	if policy.Volatile && !s.canEvict(policy) {
		return budget
	}
	return fairShare(budget, rivals)
}

func (s *Shard) canEvict(policy keyspace.Policy) bool {
	return policy.Rule != keyspace.NoEviction && (!policy.Volatile || s.volatile.Load() > 0)
}

// fairShare returns an equal share of budget, and of what rivals leave unused of theirs.
func fairShare(budget int64, rivals []int64) int64 {
	slices.Sort(rivals)
	for ; len(rivals) > 0 && rivals[0] < budget/int64(len(rivals)+1); rivals = rivals[1:] {
		budget -= rivals[0]
	}
	return budget / int64(len(rivals)+1)
}
