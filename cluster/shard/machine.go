package shard

import (
	"io"

	"github.com/flotilla-kv/flotilla/cluster/group"
	"github.com/flotilla-kv/flotilla/fsm"
)

// machine is the shard as its group sees it.
type machine struct{ *Shard }

func (m machine) Apply(entry group.Entry) error {
	m.applier.Want(m.cfg.Listener.Wanted())
	m.followPolicy()
	m.stateMu.Lock()
	if m.applier.ScriptLog = nil; entry.Proposed {
		m.applier.ScriptLog = m.cfg.ScriptLog
	}
	outcome, err := m.applier.Apply(m.state, entry.Data, entry.Proposed)
	m.index.Store(entry.Index)
	m.changes.Add(int64(len(outcome.Changes)))

	m.unsaved.Add(int64(outcome.Steps))
	m.noteState()
	m.noteCaptured(&outcome)
	m.stateMu.Unlock()
	if err != nil {
		return err
	}
	if outcome.Checkpoint != nil {
		m.checkpoints.add(outcome.Checkpoint)
	}
	for _, cause := range outcome.Panics {
		m.log.Error("a command panicked; this is a bug", "index", entry.Index, "panic", cause)
	}
	m.announce(&outcome, entry.Proposed)
	if entry.Proposed {
		m.complete(m.inFlight, entry.Index, &outcome)
	}
	for _, a := range outcome.Awaited {
		if f := m.forwarders.get(a.Session); f != nil && a.End <= len(outcome.Results) {
			f.deliver(a.Seq, entry.Index, outcome.Results[a.First:a.End], false)
		}
	}
	return nil
}

func (s *Shard) newApplier() fsm.Applier {
	return fsm.Applier{Awaits: s.awaits, Meter: &stopwatch{timed: s.cfg.Timed}}
}

func (s *Shard) awaits(origin fsm.Origin) bool {
	f := s.forwarders.get(origin.Session)
	return f != nil && f.awaits(origin.Seq)
}

func (m machine) Snapshot() func(io.Writer) error {
	m.stateMu.Lock()
	defer m.stateMu.Unlock()
	m.unsaved.Store(0)
	clone := m.state.Clone()
	clone.Keys().Dispose()
	return clone.Save
}

func (m machine) Restore(r io.Reader) error {
	state, err := fsm.Load(r)
	if err != nil {
		return err
	}
	m.stateMu.Lock()
	defer m.stateMu.Unlock()
	m.endExport()
	for _, f := range m.forwarders.takeAll() { // The snapshot may hold their requests.
		f.End()
	}
	m.state, m.applier = state, m.newApplier()
	m.tracked.Store(nil)
	m.noteState()
	return nil
}
