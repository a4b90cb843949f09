package hub

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/flotilla-kv/flotilla/cluster/peer"
	"github.com/flotilla-kv/flotilla/fsm"
	"github.com/flotilla-kv/flotilla/fsm/commands"
	"github.com/flotilla-kv/flotilla/fsm/keyspace"
	"github.com/flotilla-kv/flotilla/node/settings"
	"github.com/flotilla-kv/flotilla/slots"
)

// idleHub returns a hub that has no peers, and is not Run.
func idleHub() *Hub {
	current := &settings.Current{}
	current.Store(settings.Defaults())
	return New(&peer.Network{}, current)
}

func TestTheRelayDropsWhatAShardSendsPastItsBacklog(t *testing.T) {
	h := idleHub()
	outcome := fsm.Outcome{Messages: []commands.Message{{Payload: make([]byte, maxBacklogBytes/4)}}}
	for range 6 {
		h.Hear(outcome, nil)
	}
	assert.Len(t, h.relay.frames, 3)
}

func TestHearingCostsNoAllocationWhileNobodyListens(t *testing.T) {
	h, outcome := idleHub(), fsm.Outcome{Changes: []keyspace.Change{{Key: []byte("k"), Event: "set"}}}
	assert.Zero(t, testing.AllocsPerRun(10, func() { h.Hear(outcome, nil) }))
}

type invalidations [][]string

func (got *invalidations) Invalidate(keys []string) { *got = append(*got, keys) }

func TestLosingSlotsEmptiesOnlyTheCachesThatMayHoldTheirKeys(t *testing.T) {
	h := idleHub()
	var holder, bystander, broadcast invalidations
	h.Track(h.OpenCache(&holder, false), [][]byte{[]byte("a")})
	h.Track(h.OpenCache(&bystander, false), [][]byte{[]byte("b")})
	h.ConfigureCache(h.OpenCache(&broadcast, false), 0, []string{"x"})
	slot := slots.Of([]byte("a"))
	h.Lost(slots.Ranges{{slot, slot}})
	assert.Equal(t, invalidations{nil}, holder)
	assert.Equal(t, invalidations{nil}, broadcast)
	assert.Empty(t, bystander)
}
