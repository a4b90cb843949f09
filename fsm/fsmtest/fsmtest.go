// Package fsmtest drives a state machine in process, as a shard's leader would.
package fsmtest

import (
	"bytes"
	"math"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/fsm"
	"github.com/flotilla-kv/flotilla/fsm/resp"
	"github.com/flotilla-kv/flotilla/fsm/spec"
	"github.com/flotilla-kv/flotilla/fsm/value"
	"github.com/flotilla-kv/flotilla/slots"
)

// A Store is one shard that owns every slot, with one client.
type Store struct {
	State *fsm.State
	Now   int64 // The time of the next command, in Unix milliseconds.
	DB    uint8
	Proto resp.Proto

	t       testing.TB
	applier fsm.Applier
	reader  fsm.Reader
	seed    uint64
}

// New returns an empty store at a fixed time.
func New(t testing.TB) *Store {
	return &Store{State: fsm.New(0, 42, slots.Split(1)), Now: 1_700_000_000_000, Proto: resp.RESP2, t: t}
}

// Request makes the request for one command. The error is the reply if there is none.
func (s *Store) Request(args [][]byte) (*fsm.Request, error) {
	command, err := spec.Resolve(args)
	if err != nil {
		return nil, err
	}
	r := &fsm.Request{Cmds: []fsm.Cmd{{Spec: command, Args: args, DB: s.DB}}, Slot: fsm.NoSlot, Proto: s.Proto}
	if command.RunsScript() {
		s.routeScript(r)
	}
	return r, nil
}

// routeScript finds a script and its slot, as a connection does. There is no catalog, so only EVAL finds one.
func (s *Store) routeScript(r *fsm.Request) {
	cmd := &r.Cmds[0]
	if fsm.SourceOf(cmd.Spec) == fsm.ByText {
		cmd.Script, _ = fsm.Compile(cmd.Args[1], false)
	}
	if keys := cmd.Spec.AppendKeys(nil, cmd.Args); len(keys) > 0 {
		r.Slot = slots.Of(keys[0])
		return
	}
	trial := fsm.Trial{Now: s.Now, Whole: s.State.Whole()}
	trial.Run(*r)
	r.Slot = trial.Slot
}

// Apply applies one entry, whose operations fill adds. A handler's panic fails the test.
func (s *Store) Apply(fill func(*fsm.Entry)) fsm.Outcome {
	var entry fsm.Entry
	s.seed += 1 << 32
	entry.Begin(fsm.Header{Now: s.Now, Seed: s.seed, MaxBytes: math.MaxInt64})
	fill(&entry)
	outcome, err := s.applier.Apply(s.State, entry.Buf, true)
	if err != nil || len(outcome.Panics) > 0 {
		s.t.Fatal(err, outcome.Panics)
	}
	return outcome
}

// Run runs a request: outside the log if it can be, and otherwise in an entry of its own.
func (s *Store) Run(r *fsm.Request) fsm.Result {
	if r.ReadOnly() || r.HasShortcut() {
		s.seed++
		if result, _ := s.reader.Read(s.State, r, s.Now, s.seed, nil); result.Fate != fsm.NeedsLog {
			return result
		}
	}
	return s.Apply(func(e *fsm.Entry) { e.AddRequest(r) }).Results[0]
}

// DoBytes runs one command and returns its encoded reply. One that blocks times out at once.
func (s *Store) DoBytes(args [][]byte) []byte {
	out := resp.Writer{Proto: s.Proto}
	r, err := s.Request(args)
	if err != nil {
		out.Error(err)
		return out.Buf
	}
	result := s.Run(r)
	if result.Fate == fsm.Blocked {
		out.NullArray()
		return out.Buf
	}
	return result.Reply
}

// Do is DoBytes for strings.
func (s *Store) Do(args ...string) string { return string(s.DoBytes(Args(args...))) }

// SetThresholds changes the sizes up to which collections are compact.
func (s *Store) SetThresholds(cfg value.Config) {
	s.Apply(func(e *fsm.Entry) { e.AddThresholds(&cfg) })
}

// Reload replaces the state by what a snapshot of it restores, which must equal it.
func (s *Store) Reload() {
	var snapshot bytes.Buffer
	require.NoError(s.t, s.State.Save(&snapshot))
	restored, err := fsm.Load(&snapshot)
	require.NoError(s.t, err)
	require.Equal(s.t, s.State.Digest(), restored.Digest())
	require.Equal(s.t, s.State.Keys().Bytes(), restored.Keys().Bytes())
	s.State = restored
}

// Args converts a command line.
func Args(args ...string) [][]byte { return resp.Args(args...) }
