package fsm_test

import (
	"bytes"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/fsm"
	"github.com/flotilla-kv/flotilla/fsm/fsmtest"
	"github.com/flotilla-kv/flotilla/slots"
)

// A moveRig moves the slot of the key "a" from a shard that owns all to one that owns none.
type moveRig struct {
	*testing.T
	source, target *fsmtest.Store
	move           fsm.Move
}

func newMoveRig(t *testing.T) *moveRig {
	slot := slots.Of([]byte("a"))
	rig := &moveRig{T: t, source: fsmtest.New(t), target: fsmtest.New(t), move: fsm.Move{ID: 5, Slots: slots.Ranges{{slot, slot}}}}
	rig.target.State = fsm.New(1, uint64(rig.source.State.Keys().Config.Seed), nil)
	return rig
}

func (rig *moveRig) try(store *fsmtest.Store, kind fsm.StepKind, move fsm.Move, data []byte) fsm.Outcome {
	return store.Apply(func(e *fsm.Entry) { e.AddStep(&fsm.Step{Kind: kind, Move: move, Data: data}) })
}

func (rig *moveRig) expect(fate fsm.Fate, store *fsmtest.Store, kind fsm.StepKind, move fsm.Move) {
	rig.Helper()
	require.Equal(rig, fate, rig.try(store, kind, move, nil).Results[0].Fate, "step %d", kind)
}

func (rig *moveRig) send(kind fsm.StepKind, data []byte) {
	rig.move.Seq++
	require.Equal(rig, fsm.Done, rig.try(rig.target, kind, rig.move, data).Results[0].Fate)
}

// copy starts an attempt, and stages the keys.
func (rig *moveRig) copy() {
	exported := rig.try(rig.source, fsm.Export, rig.move, nil).Exported
	rig.move = rig.source.State.Move()
	rig.expect(fsm.Done, rig.target, fsm.Stage, rig.move)
	require.NoError(rig, exported.Export(rig.move.Slots, func(batch []byte) error {
		rig.send(fsm.Copy, bytes.Clone(batch))
		return nil
	}))
}

func (rig *moveRig) handOver() {
	rig.expect(fsm.Done, rig.source, fsm.Freeze, rig.move)
	rig.expect(fsm.Done, rig.source, fsm.Release, rig.move)
	rig.expect(fsm.Done, rig.target, fsm.Accept, rig.source.State.Move())
}

// logged runs a command in an entry, under the slot of its first key.
func (rig *moveRig) logged(store *fsmtest.Store, args ...string) fsm.Outcome {
	request, err := store.Request(fsmtest.Args(args...))
	require.NoError(rig, err)
	if len(args) > 1 {
		request.Slot = slots.Of([]byte(args[1]))
	}
	return store.Apply(func(e *fsm.Entry) { e.AddRequest(request) })
}

func (rig *moveRig) fate(store *fsmtest.Store, args ...string) fsm.Fate {
	return rig.logged(store, args...).Results[0].Fate
}

func TestASlotIsNeverServedByBothShards(t *testing.T) {
	rig := newMoveRig(t)
	rig.source.Do("SET", "a", "1")
	rig.copy()
	require.Equal(t, fsm.WrongSlot, rig.fate(rig.target, "GET", "a"))
	rig.expect(fsm.Refused, rig.source, fsm.Release, rig.move) // Not without the freeze.

	rig.expect(fsm.Done, rig.source, fsm.Freeze, rig.move)
	for _, held := range [][]string{{"SET", "a", "2"}, {"GET", "a"}, {"FLUSHALL"}} {
		require.Equal(t, fsm.Frozen, rig.fate(rig.source, held...), held)
	}
	require.Equal(t, fsm.Done, rig.fate(rig.source, "SET", "b", "1"), "other slots go on")

	rig.handOver()
	require.Equal(t, fsm.WrongSlot, rig.fate(rig.source, "GET", "a"))
	require.Equal(t, "$1\r\n1\r\n", string(rig.logged(rig.target, "GET", "a").Results[0].Reply))
	require.Equal(t, ":1\r\n", rig.source.Do("DBSIZE"))
}

func TestStepsOfAnEarlierAttemptAreRefused(t *testing.T) {
	rig := newMoveRig(t)
	rig.source.Do("SET", "a", "1")
	rig.copy()
	stale := rig.move
	rig.expect(fsm.Done, rig.source, fsm.Freeze, stale)

	rig.source.Reload() // As a new leader has it.
	rig.copy()
	require.Equal(t, fsm.Done, rig.fate(rig.source, "GET", "a"), "a new attempt thaws the slots")
	rig.expect(fsm.Refused, rig.source, fsm.Freeze, stale)
	rig.expect(fsm.Done, rig.source, fsm.Freeze, rig.move)
	rig.expect(fsm.Refused, rig.source, fsm.Release, stale)
	for _, kind := range []fsm.StepKind{fsm.Stage, fsm.Replay, fsm.Accept} {
		rig.expect(fsm.Refused, rig.target, kind, stale)
	}
	rig.handOver()
}

func TestARepeatedStepIsAppliedOnceAndAGapIsRefused(t *testing.T) {
	rig := newMoveRig(t)
	rig.copy()
	captured := slices.Concat(rig.logged(rig.source, "INCR", "a").Captured...)
	require.Empty(t, rig.logged(rig.source, "INCR", "b").Captured)
	rig.send(fsm.Replay, captured)
	require.Equal(t, fsm.Done, rig.try(rig.target, fsm.Replay, rig.move, captured).Results[0].Fate)
	ahead := rig.move
	ahead.Seq += 2
	rig.expect(fsm.Refused, rig.target, fsm.Replay, ahead)

	rig.handOver()
	rig.expect(fsm.Done, rig.target, fsm.Accept, rig.source.State.Move())
	require.Equal(t, "$1\r\n1\r\n", rig.target.Do("GET", "a"))
}

func TestThereIsNoWayBackAfterRelease(t *testing.T) {
	rig := newMoveRig(t)
	rig.copy()
	rig.handOver()
	for _, kind := range []fsm.StepKind{fsm.Abort, fsm.Export, fsm.Thaw} {
		rig.expect(fsm.Refused, rig.source, kind, rig.move)
	}
	rig.expect(fsm.Refused, rig.target, fsm.Abort, rig.move)
}

func TestAbortLeavesTheSourceAsItWasAndEndsTheMove(t *testing.T) {
	rig := newMoveRig(t)
	rig.source.Do("SET", "a", "1")
	rig.copy()
	rig.expect(fsm.Done, rig.source, fsm.Freeze, rig.move)
	rig.expect(fsm.Done, rig.source, fsm.Abort, rig.move)
	rig.expect(fsm.Done, rig.target, fsm.Abort, rig.move)

	require.Equal(t, ":2\r\n", string(rig.logged(rig.source, "INCR", "a").Results[0].Reply))
	require.Nil(t, rig.target.State.Staged())
	rig.expect(fsm.Refused, rig.source, fsm.Export, rig.move)
	rig.expect(fsm.Refused, rig.source, fsm.Release, rig.move)
	rig.expect(fsm.Refused, rig.target, fsm.Stage, rig.move)
}

func TestStagedKeysFollowTheSourcesFlushAndClockOnly(t *testing.T) {
	rig := newMoveRig(t)
	rig.source.Do("SET", "a", "flushed")
	rig.copy()
	rig.send(fsm.Replay, slices.Concat(rig.logged(rig.source, "FLUSHDB").Captured...))
	rig.send(fsm.Replay, slices.Concat(rig.logged(rig.source, "SET", "{a}kept", "1", "PX", "500").Captured...))
	rig.send(fsm.Replay, slices.Concat(rig.logged(rig.source, "SET", "{a}brief", "1", "PX", "100").Captured...))
	rig.target.Do("FLUSHALL")

	rig.source.Now += 200
	require.Equal(t, "$-1\r\n", rig.source.Do("GET", "{a}brief"))
	rig.handOver()
	require.Equal(t, "*1\r\n$7\r\n{a}kept\r\n", rig.target.Do("KEYS", "*"), "an expired key does not come back on a slower clock")
}

func TestWatchFromBeforeAMoveAborts(t *testing.T) {
	rig := newMoveRig(t)
	for range 10 {
		rig.source.Do("INCR", "a")
	}
	before := rig.logged(rig.target, "DBSIZE").Results[0].Version
	rig.copy()
	rig.handOver()
	after := rig.logged(rig.target, "GET", "a").Results[0].Version
	for since, reply := range map[fsm.Version]string{before: "*-1\r\n", after: "*0\r\n"} {
		exec := &fsm.Request{Transaction: true, Slot: rig.move.Slots[0][0], Watches: []fsm.Watch{{Key: []byte("{a}absent"), Since: since}, {Key: []byte("a"), Since: since}}}
		require.Equal(t, reply, string(rig.target.Run(exec).Reply))
	}
}

func TestCorruptRecordsEndTheAttemptAndNotTheReplica(t *testing.T) {
	rig := newMoveRig(t)
	rig.copy()
	rig.move.Seq++
	require.Equal(t, fsm.Refused, rig.try(rig.target, fsm.Copy, rig.move, []byte("junk")).Results[0].Fate)
	rig.expect(fsm.Refused, rig.target, fsm.Accept, rig.move)
	rig.target.Reload()
	rig.copy()
	rig.handOver()
}
