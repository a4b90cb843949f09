package compat

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/fsm"
	"github.com/flotilla-kv/flotilla/fsm/fsmtest"
	"github.com/flotilla-kv/flotilla/fsm/keyspace"
	"github.com/flotilla-kv/flotilla/slots"
	"github.com/flotilla-kv/flotilla/test/workload"
)

// A slot move copies keys once and then replays commands, so it is only right if every command
// does to the copy what it did to the original.
func TestSlotsMovedUnderWritesArriveAsTheyLeft(t *testing.T) {
	forEachMix(t, func(t *testing.T, families []*workload.Family, count int) {
		rng := rand.New(rand.NewPCG(*seed, 2))
		source, target := fsmtest.New(t), fsmtest.New(t)
		target.State = fsm.New(1, uint64(source.State.Keys().Config.Seed), nil)
		stream := workload.NewStream(workload.Options{Seed: *seed, Families: families, NowMs: func() int64 { return source.Now }})
		for id := uint64(1); id <= uint64(count/250); id++ {
			moveEverything(t, id, source, target, func() []byte { return writeSome(source, stream, rng) })
			source, target = target, source
			source.Now = target.Now
		}
	})
}

// writeSome runs commands in one entry, and returns what that captured.
func writeSome(store *fsmtest.Store, stream *workload.Stream, rng *rand.Rand) []byte {
	store.Now += rng.Int64N(200)
	outcome := store.Apply(func(e *fsm.Entry) {
		e.AddExpiry(rng.IntN(3))
		for range 10 {
			for _, step := range stream.Next() {
				store.DB = uint8(step.DB)
				if request, err := store.Request(step.Command.Bytes()); err == nil {
					if request.Slot == fsm.NoSlot {
						request.Slot = 0
					}
					e.AddRequest(request)
				}
			}
		}
	})
	return slices.Concat(outcome.Captured...)
}

func moveEverything(t *testing.T, id uint64, source, target *fsmtest.Store, write func() []byte) {
	move := fsm.Move{ID: id, Slots: slots.Split(1)}
	step := func(store *fsmtest.Store, kind fsm.StepKind, data []byte) fsm.Outcome {
		if kind == fsm.Copy || kind == fsm.Replay {
			move.Seq++
		}
		outcome := store.Apply(func(e *fsm.Entry) { e.AddStep(&fsm.Step{Kind: kind, Move: move, Data: data}) })
		require.Equal(t, fsm.Done, outcome.Results[0].Fate, "step %d of move %d", kind, id)
		return outcome
	}
	exported := step(source, fsm.Export, nil).Exported
	move.Attempt = source.State.Move().Attempt
	var captured [][]byte
	for range 25 {
		captured = append(captured, write())
	}
	step(target, fsm.Stage, nil)
	require.NoError(t, exported.Export(move.Slots, func(batch []byte) error {
		step(target, fsm.Copy, bytes.Clone(batch))
		return nil
	}))
	target.Reload()
	for _, data := range captured {
		step(target, fsm.Replay, data)
	}
	step(source, fsm.Freeze, nil)
	want := contents(source)
	step(source, fsm.Release, nil)
	move = source.State.Move()
	step(target, fsm.Accept, nil)

	require.Equal(t, want, contents(target))
	require.Zero(t, source.State.Keys().Bytes())
	target.Reload()
}

// contents returns every key that is left once all that is due has expired, in the order of a scan.
func contents(store *fsmtest.Store) (all []string) {
	keys := store.State.Keys().Clone()
	var tx keyspace.Tx
	tx.BeginWrite(keys, store.State.Now())
	tx.ExpireDue(1 << 30)
	for tx.DB = 0; tx.DB < keyspace.Databases; tx.DB++ {
		tx.Each(func(key []byte, _ *keyspace.Item) {
			all = append(all, string([]byte{tx.DB})+string(key)+string(keys.Content(tx.DB, key)))
		})
	}
	return all
}
