package shard

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/flotilla-kv/flotilla/fsm/keyspace"
)

func TestShardsShareWhatTheSmallOnesLeave(t *testing.T) {
	assert.EqualValues(t, 90, fairShare(90, nil))
	assert.EqualValues(t, 85, fairShare(90, []int64{5, 0}))
	assert.EqualValues(t, 40, fairShare(90, []int64{80, 10}))
	assert.EqualValues(t, 30, fairShare(90, []int64{45, 45}))
}

type fixedMemory struct {
	budget   int64
	eviction keyspace.Eviction
	shards   []*Shard
}

func (m *fixedMemory) Budget() int64               { return m.budget }
func (m *fixedMemory) Limit() int64                { return m.budget }
func (m *fixedMemory) Shards() []*Shard            { return m.shards }
func (m *fixedMemory) Eviction() keyspace.Eviction { return m.eviction }

// On a node that is over its limit, noeviction leaves a shard no room at all. A leader that went
// on heeding that under another policy would evict everything.
func TestRoomThatWasReportedUnderAnotherPolicyIsNotHeeded(t *testing.T) {
	memory := &fixedMemory{budget: 90}
	for range 3 {
		s := &Shard{cfg: Config{Memory: memory}}
		s.bytes.Store(60)
		memory.shards = append(memory.shards, s)
	}
	s := memory.shards[0]
	s.peerQuota.Store(&peerQuota{bytes: s.localQuota(), basis: s.quotaBasis()})
	assert.Negative(t, s.quota())
	memory.eviction.Rule = keyspace.LeastRecent
	assert.EqualValues(t, 30, s.quota())
}
