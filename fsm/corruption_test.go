package fsm_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"math"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/fsm"
	"github.com/flotilla-kv/flotilla/fsm/codec"
	"github.com/flotilla-kv/flotilla/fsm/commands"
	"github.com/flotilla-kv/flotilla/fsm/fsmtest"
	"github.com/flotilla-kv/flotilla/fsm/value"
)

var sampleHeader = fsm.Header{Now: 1_700_000_000_000, Seed: 7, MaxBytes: math.MaxInt64}

// sampleLines make a key of each type.
var sampleLines = []string{
	"SET int 12 PX 5000", "INCRBYFLOAT text 3", "SETRANGE sparse 20000 abc", "SET moved v", "MOVE moved 3",
	"RPUSH list a 1 b", "SADD ints 1 2 70000", "SADD set a b", "SADD bigset " + strings.Repeat("m", 65),
	"HSET hash f v g w", "HPEXPIRE hash 5000 FIELDS 1 f", "HSET bighash f " + strings.Repeat("v", 65),
	"ZADD zset 1 a 2.5 b", "ZADD bigzset 1 " + strings.Repeat("m", 65),
	"XADD stream 1-1 f v", "XGROUP CREATE stream g 0", "XREADGROUP GROUP g c STREAMS stream >",
	"BF.RESERVE bloom 0.1 10", "BF.ADD bloom a",
}

// sampleEntry returns an entry with every kind of operation, and the lengths at which one ends.
func sampleEntry(t testing.TB) (encoded []byte, boundaries []int) {
	watching := transaction(t, "SET a 1", "INCR a")
	watching.Watches = []fsm.Watch{{Key: []byte("a"), DB: 2}}
	var e fsm.Entry
	for _, add := range []func(){
		func() { e.Begin(sampleHeader) },
		func() {
			e.AddWaiter(command(t, "BLPOP l 0"), &commands.Wait{Keys: fsmtest.Args("l"), Type: value.TypeList})
		},
		func() { e.AddRequest(watching) },
		func() { e.AddRequest(command(t, "RPUSH l x")) },
		func() { e.AddExpiry(300) },
	} {
		add()
		boundaries = append(boundaries, len(e.Buf))
	}
	return e.Buf, boundaries
}

// sampleSnapshot returns a snapshot's header frame, which is long, and all that follows it.
func sampleSnapshot(t testing.TB) (header, records []byte) {
	s := fsmtest.New(t)
	for _, line := range sampleLines {
		s.Run(command(t, line))
	}
	var snapshot bytes.Buffer
	require.NoError(t, s.State.Save(&snapshot))
	header = snapshot.Next(4 + int(binary.LittleEndian.Uint32(snapshot.Bytes())))
	return header, snapshot.Bytes()
}

func applyToEmpty(t testing.TB, entry []byte) error {
	outcome, err := new(fsm.Applier).Apply(fsmtest.New(t).State, entry, false)
	require.Empty(t, outcome.Panics)
	return err
}

func TestAnEntryCutInsideAnOperationIsAnError(t *testing.T) {
	entry, boundaries := sampleEntry(t)
	for n := range len(entry) + 1 {
		assert.Equal(t, slices.Contains(boundaries, n), applyToEmpty(t, entry[:n]) == nil, "cut to %d bytes", n)
	}
}

func TestAnEntryThatThisReleaseCouldNotHaveWrittenIsAnError(t *testing.T) {
	for name, spoil := range map[string]func(*fsm.Request){
		"unknown command": func(r *fsm.Request) { r.Cmds[0].Args = fsmtest.Args("NOSUCH") },
		"wrong arity":     func(r *fsm.Request) { r.Cmds[0].Args = fsmtest.Args("GET") },
		"no arguments":    func(r *fsm.Request) { r.Cmds[0].Args = nil },
		"database":        func(r *fsm.Request) { r.Cmds[0].DB = 16 },
		"slot":            func(r *fsm.Request) { r.Slot = 16384 },
	} {
		r := command(t, "GET k")
		spoil(r)
		assert.ErrorIs(t, applyToEmpty(t, entryOf(sampleHeader, r)), codec.ErrCorrupt, name)
	}
	entry := entryOf(sampleHeader)
	assert.ErrorIs(t, applyToEmpty(t, append(entry, 0xee)), codec.ErrCorrupt)
	entry[0]++
	assert.ErrorContains(t, applyToEmpty(t, entry), "this release applies version")
}

func TestATruncatedSnapshotIsAnError(t *testing.T) {
	header, records := sampleSnapshot(t)
	snapshot := slices.Concat(header, records)
	for _, frameEnd := range []int{0, len(header), len(snapshot)} {
		for n := max(frameEnd-8, 0); n < min(frameEnd+8, len(snapshot)); n++ {
			_, err := fsm.Load(bytes.NewReader(snapshot[:n]))
			require.ErrorIs(t, err, io.ErrUnexpectedEOF, "cut to %d bytes", n)
		}
	}
}

func TestASnapshotWithAForeignHeaderIsAnError(t *testing.T) {
	header, records := sampleSnapshot(t)
	load := func(fields []byte) error {
		frame := append(binary.LittleEndian.AppendUint32(nil, uint32(len(fields))), fields...)
		_, err := fsm.Load(bytes.NewReader(append(frame, records...)))
		return err
	}
	fields := header[4:]
	require.NoError(t, load(fields))
	assert.ErrorIs(t, load(fields[:len(fields)-1]), codec.ErrCorrupt)
	assert.ErrorIs(t, load(slices.Concat(fields, []byte{0})), codec.ErrCorrupt)
	fields[0]++
	assert.ErrorContains(t, load(fields), "this release reads version")
}

func TestLoadReportsAFailingReader(t *testing.T) {
	header, _ := sampleSnapshot(t)
	failure := errors.New("input/output error")
	_, err := fsm.Load(io.MultiReader(bytes.NewReader(header), iotest.ErrReader(failure)))
	assert.ErrorIs(t, err, failure)
}
