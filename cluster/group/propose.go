package group

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"time"

	"github.com/hashicorp/raft"

	"github.com/flotilla-kv/flotilla/cluster/signal"
	"github.com/flotilla-kv/flotilla/failpoint"
	"github.com/flotilla-kv/flotilla/fsm/codec"
)

const (
	// proposeTimeout is the longest wait for an entry's fate, and deposedTimeout the longest
	// after losing leadership, when the next leader's log has to tell it.
	proposeTimeout = 10 * time.Second
	deposedTimeout = time.Second
)

var (
	// ErrNotLeader means that nothing was applied, or ever will be. Trying again is safe.
	ErrNotLeader = errors.New("not the leader")
	// ErrUnknown means that the entry may have been applied, or may be yet.
	ErrUnknown = errors.New("the outcome is unknown")
)

// Every entry starts with an envelope: the term that it was meant for, and a random id, in
// eight bytes each. An entry that lands in another term is skipped. So once a later term's
// entry has been applied, a proposal that has not been applied never will be.
const (
	envelopeBytes = 16
	idOffset      = 8
)

// NewEntry returns a buffer to append an entry of about size bytes to, for Propose.
func NewEntry(size int) []byte { return make([]byte, envelopeBytes, envelopeBytes+size) }

// A proposal is settled by whoever takes it out of Group.proposal, so exactly once.
type proposal struct {
	term, id uint64
	fate     chan error
}

// Propose replicates an entry from NewEntry, which it keeps, and returns nil once the machine
// has applied it. Otherwise it returns ErrNotLeader or ErrUnknown, and the machine will
// never see the entry as Proposed. Proposals take turns.
func (g *Group) Propose(term uint64, entry []byte) error {
	g.proposing.Lock()
	defer g.proposing.Unlock()
	if g.ctx.Err() != nil || !g.leads(term) {
		return ErrNotLeader
	}
	p := &proposal{term: term, id: rand.Uint64()&^unsyncedBit | uint64(entry[idOffset]&unsyncedBit), fate: make(chan error, 1)}
	binary.LittleEndian.PutUint64(entry, p.term)
	binary.LittleEndian.PutUint64(entry[idOffset:], p.id)
	g.mu.Lock()
	g.proposal = p
	g.mu.Unlock()

	started, timeout := time.Now(), time.NewTimer(proposeTimeout)
	defer timeout.Stop()
	defer g.log.ifHung(func() { timeout.Reset(0) }).Stop()
	go func() { // A future may never be answered if Raft shuts down, so nobody waits for this.
		// Of Raft's errors only these two mean that the entry is not in any log.
		if err := g.raft.Apply(entry, proposeTimeout).Error(); errors.Is(err, raft.ErrNotLeader) || errors.Is(err, raft.ErrEnqueueTimeout) {
			g.settle(p, ErrNotLeader)
		} else if err != nil {
			timeout.Reset(deposedTimeout)
		}
	}()
	overdue := time.AfterFunc(g.pace.proposing(len(entry)), g.pace.wake.Raise)
	defer overdue.Stop()
	select {
	case err := <-p.fate:
		if took := time.Since(started); err == nil {
			if g.pace.committed(took); g.cfg.Committed != nil {
				g.cfg.Committed(took)
			}
		}
		return err
	case <-timeout.C:
	case <-g.ctx.Done():
	}
	g.settle(p, ErrUnknown)
	return <-p.fate
}

// take removes and returns the proposal in flight, if there is one that matches.
func (g *Group) take(matches func(*proposal) bool) *proposal {
	g.mu.Lock()
	defer g.mu.Unlock()
	p := g.proposal
	if p == nil || !matches(p) {
		return nil
	}
	g.proposal = nil
	return p
}

func (g *Group) settle(p *proposal, fate error) {
	if g.take(func(current *proposal) bool { return current == p }) != nil {
		p.fate <- fate
	}
}

// raftFSM puts the machine behind Raft's interface.
type raftFSM struct{ *Group }

func (f raftFSM) Apply(log *raft.Log) any {
	if f.ctx.Err() != nil {
		return nil
	}
	if err := f.apply(log); err != nil {
		f.stop() // Going on without the entry would part this replica from the others.
		f.cfg.Failed(fmt.Errorf("applying entry %d of replica %d: %w", log.Index, f.self.Number, err))
	}
	return nil
}

func (f raftFSM) apply(log *raft.Log) error {
	if err := f.log.settle(); err != nil {
		return err
	}
	r := codec.NewReader(log.Data)
	term, id, data := r.Fixed(), r.Fixed(), r.Rest()
	err := r.Err()
	p := f.take(func(p *proposal) bool { return p.term < log.Term || (p.term == term && p.id == id) })
	valid := term == log.Term
	proposed := p != nil && valid && p.term == term
	if err == nil && valid && len(data) > 0 {
		err = f.cfg.Machine.Apply(Entry{Index: log.Index, Data: data, Proposed: proposed})
	}
	if needsSync(log) {
		f.firm.Store(log.Index)
	}
	f.applied.Store(log.Index)
	f.appliedTerm.Store(log.Term)
	f.progressed.Raise()
	switch {
	case p == nil:
	case !proposed:
		p.fate <- ErrNotLeader
	case err != nil:
		p.fate <- ErrUnknown
	default:
		p.fate <- nil
	}
	return err
}

// StoreConfiguration makes Raft count a change of members as applied, so that it can be
// covered by a snapshot.
func (f raftFSM) StoreConfiguration(index uint64, _ raft.Configuration) {
	f.firm.Store(index)
	f.applied.Store(index)
	f.progressed.Raise()
}

func (f raftFSM) Snapshot() (raft.FSMSnapshot, error) {
	if err := f.ctx.Err(); err != nil {
		return nil, err // Apply may have skipped entries.
	}
	return snapshot{f.Group, f.Applied(), f.cfg.Machine.Snapshot()}, nil
}

func (f raftFSM) Restore(source io.ReadCloser) error {
	// The snapshot may or may not include a proposal in flight.
	if p := f.take(func(*proposal) bool { return true }); p != nil {
		p.fate <- ErrUnknown
	}
	if err := f.cfg.Machine.Restore(bufio.NewReader(source)); err != nil {
		f.stop()
		f.cfg.Failed(fmt.Errorf("restoring the snapshot of replica %d: %w", f.self.Number, err))
		return err
	}
	latest := f.cfg.Storage.Snapshots.Latest()
	f.firm.Store(latest.Index)
	f.applied.Store(latest.Index)
	f.restoredTerm.Store(latest.Term)
	return nil
}

type snapshot struct {
	group *Group
	index uint64
	save  func(io.Writer) error
}

func (s snapshot) Persist(sink raft.SnapshotSink) error {
	if err := s.group.makeFirm(s.index); err != nil {
		return err
	}
	giveWay := signal.Courtesy(s.group.Applied)
	return s.save(writerFunc(func(b []byte) (int, error) {
		if err := s.group.ctx.Err(); err != nil {
			return 0, err // Stopping does not wait for a large snapshot.
		}
		giveWay()
		defer failpoint.Reach("snapshot")
		return sink.Write(b)
	}))
}

func (snapshot) Release() {}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(b []byte) (int, error) { return f(b) }
