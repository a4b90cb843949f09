package shard

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/cluster/signal"
)

func TestAnEntryLeavesOnceTheClientsOfTheLastAreBack(t *testing.T) {
	var l lingering
	first, second, newcomer := NewBatch(), NewBatch(), NewBatch()
	require.True(t, l.arrived(first), "an idle shard waits for nobody")

	l.completed(&proposal{batches: []*Batch{first}})
	require.True(t, l.arrived(first), "nor does a lone client")

	l.completed(&proposal{batches: []*Batch{first, second}})
	require.False(t, l.arrived(newcomer))
	require.False(t, l.arrived(first))
	require.True(t, l.arrived(second))
}

func TestClientsThatDoNotComeBackAreNotWaitedForAgainSoon(t *testing.T) {
	s := &intake{work: signal.NewBell()}
	s.lingering.completed(&proposal{batches: []*Batch{NewBatch()}})
	s.linger(time.NewTimer(0), 0)
	for range lingerRest {
		s.lingering.completed(&proposal{batches: []*Batch{NewBatch()}})
		require.True(t, s.lingering.arrived(NewBatch()))
	}
}
