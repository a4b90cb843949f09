package fsm_test

import (
	"bytes"
	"encoding/binary"
	"slices"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/fsm"
	"github.com/flotilla-kv/flotilla/fsm/codec"
	"github.com/flotilla-kv/flotilla/fsm/fsmtest"
	"github.com/flotilla-kv/flotilla/fsm/value"
	"github.com/flotilla-kv/flotilla/slots"
	"github.com/flotilla-kv/flotilla/test/fuzzing"
)

// generatedRequests returns a few runs of requests from each family of commands.
func generatedRequests(t testing.TB) (runs [][]fsm.Request) {
	s := fsmtest.New(t)
	for _, script := range fuzzing.Scripts(t, 2, 8, s.Now) {
		var run []fsm.Request
		for _, c := range script {
			if r, err := s.Request(c.Bytes()); err == nil {
				run = append(run, *r)
			}
		}
		runs = append(runs, run)
	}
	return runs
}

// moveEntry returns an entry that gives a slot away, and takes it back with a key in it.
func moveEntry(t testing.TB) []byte {
	source, slot := fsmtest.New(t), slots.Of([]byte("k"))
	source.Do("RPUSH", "k", "a", "b")
	ranges := slots.Ranges{{slot, slot}}
	var e fsm.Entry
	e.Begin(sampleHeader)
	e.AddThresholds(new(value.DefaultConfig(0)))
	for _, kind := range []fsm.StepKind{fsm.Export, fsm.Freeze, fsm.Release, fsm.Checkpoint} {
		e.AddStep(&fsm.Step{Kind: kind, Move: fsm.Move{ID: 1, Attempt: 1, Slots: ranges}})
	}
	back := fsm.Move{ID: 2, Slots: ranges, Seq: 1}
	e.AddStep(&fsm.Step{Kind: fsm.Stage, Move: back})
	require.NoError(t, source.State.Keys().Export(ranges, func(batch []byte) error {
		e.AddStep(&fsm.Step{Kind: fsm.Copy, Move: back, Data: batch})
		return nil
	}))
	e.AddStep(&fsm.Step{Kind: fsm.Accept, Move: back})
	e.AddOrigin(fsm.Origin{Session: 1, Seq: 2}, 1)
	e.AddRequest(command(t, "LPOP k"))
	return e.Buf
}

// Whatever an entry holds, a leader and a follower both refuse it, or both reach one state.
func FuzzApply(f *testing.F) {
	entry, _ := sampleEntry(f)
	fuzzing.AddDamaged(f, entry, 50)
	fuzzing.AddDamaged(f, moveEntry(f), 50)
	for _, line := range sampleLines {
		f.Add(entryOf(sampleHeader, command(f, line)))
	}
	for _, run := range generatedRequests(f) {
		var e fsm.Entry
		e.Begin(sampleHeader)
		for i := range run {
			e.AddRequest(&run[i])
		}
		f.Add(e.Buf)
	}
	f.Fuzz(func(t *testing.T, entry []byte) {
		leader, follower := fsmtest.New(t), fsmtest.New(t)
		outcome, err := new(fsm.Applier).Apply(leader.State, entry, true)
		require.Empty(t, outcome.Panics)
		_, followerErr := new(fsm.Applier).Apply(follower.State, entry, false)
		require.Equal(t, err, followerErr)
		if err == nil {
			follower.Reload()
			require.Equal(t, leader.State.Digest(), follower.State.Digest())
		}
	})
}

func FuzzDecodeRequests(f *testing.F) {
	watching := transaction(f, "SET a 1", "INCR a")
	watching.Watches = []fsm.Watch{{Key: []byte("a"), DB: 2, Since: fsm.Version{Shard: 1, Requests: 300}}}
	encode := func(requests []fsm.Request) []byte {
		var w codec.Writer
		fsm.EncodeRequests(&w, requests)
		return w.Buf
	}
	fuzzing.AddDamaged(f, encode([]fsm.Request{*watching}), 50)
	for _, run := range generatedRequests(f) {
		f.Add(encode(run))
	}
	f.Fuzz(func(t *testing.T, encoded []byte) {
		var requests []fsm.Request
		r := codec.NewReader(encoded)
		if fuzzing.RequireFrugal(t, len(encoded), func() { requests = fsm.DecodeRequests(r, nil) }); r.Err() != nil {
			return
		}
		encoded, size := encode(requests), 0
		r = codec.NewReader(encoded)
		require.Equal(t, requests, fsm.DecodeRequests(r, nil))
		require.NoError(t, r.Err())
		var scripts fsm.ScriptSet
		for i := range requests {
			size += requests[i].Size() + scripts.AddAll(&requests[i])
		}
		require.LessOrEqual(t, len(encoded), size, "the limit on an entry relies on Size")
	})
}

// Records carry no checksum of their own, so damage may pass for other data. Whatever loads
// must then be a state like any other: one that saves, loads again and expires.
func FuzzLoad(f *testing.F) {
	// The frame of versions is long and dull. It is left as it is, between the parts that change.
	header, rest := sampleSnapshot(f)
	end := 4 + binary.LittleEndian.Uint32(rest)
	versions, records := rest[:end], rest[end:]
	for _, damaged := range fuzzing.Damaged(records, 100) {
		f.Add(header, damaged)
	}
	staging := bytes.Clone(header)
	staging[len(staging)-1] = 1
	f.Add(staging, slices.Concat(records, versions, records))
	f.Add([]byte("\xff\xff\xff\xff\x01"), []byte{})

	f.Fuzz(func(t *testing.T, header, records []byte) {
		snapshot := slices.Concat(header, versions, records)
		s := fsmtest.New(t)
		var err error
		fuzzing.RequireFrugal(t, len(snapshot), func() { s.State, err = fsm.Load(bytes.NewReader(snapshot)) })
		inPieces, piecesErr := fsm.Load(iotest.HalfReader(bytes.NewReader(snapshot)))
		if require.Equal(t, err, piecesErr); err != nil {
			return
		}
		require.Equal(t, s.State.Digest(), inPieces.Digest())
		s.Reload()
		s.Now += 10_000
		s.Apply(func(e *fsm.Entry) { e.AddExpiry(100) })
	})
}
