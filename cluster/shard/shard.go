// Package shard runs requests on one replica of one shard. It packs the writes of all
// connections into entries, confirms reads, keeps blocked requests and drives expiry.
// It knows no single command.
package shard

import (
	"context"
	"io"
	"log/slog"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/flotilla-kv/flotilla/cluster/group"
	"github.com/flotilla-kv/flotilla/cluster/signal"
	"github.com/flotilla-kv/flotilla/fsm"
	"github.com/flotilla-kv/flotilla/fsm/commands"
	"github.com/flotilla-kv/flotilla/fsm/keyspace"
	"github.com/flotilla-kv/flotilla/fsm/value"
	"github.com/flotilla-kv/flotilla/slots"
)

const (
	steerInterval = time.Second
	// maxReadBytes is how many bytes of replies one Read gathers, so that they can be sent
	// before more are made.
	maxReadBytes = 1 << 20
	// A snapshot is due once replaying the log would take maxReplaySteps more than taking one.
	maxReplaySteps    = 16 * commands.MaxSteps
	snapshotByteSteps = 16
)

// Config describes a shard's replica.
type Config struct {
	// Group is the replica's configuration, without a Machine.
	Group group.Config
	// State is the shard's state before its first entry.
	State *fsm.State
	// Memory says how much data the node may hold, and what to do beyond that.
	Memory Memory
	// Thresholds returns the encodings' limits that the shard should have. Its seed is ignored.
	Thresholds func() value.Config
	// Listener hears the effects of requests.
	Listener Listener
	// ScriptLog is given the lines that scripts log, where their requests are answered.
	ScriptLog func(level int, text []byte)
	// Timed is told how long some kinds of work took.
	Timed func(event string, took time.Duration)
	// Changed is called when Ready may have changed.
	Changed func()
	// Accepted is told of a move that has brought slots to the shard, also again after a restart.
	Accepted func(fsm.Move)
}

// A Shard is this node's replica of a shard.
type Shard struct {
	Group *group.Group

	cfg   Config
	log   *slog.Logger
	clock clock
	term  atomic.Uint64 // The term that the clock has been set for.
	stop  context.CancelFunc
	tasks sync.WaitGroup

	stateMu     sync.RWMutex
	state       *fsm.State
	applier     fsm.Applier
	keys        atomic.Int64 // These follow the state, for those who cannot wait for its lock.
	volatile    atomic.Int64
	bytes       atomic.Int64
	changes     atomic.Int64
	staged      atomic.Int64
	earliest    atomic.Int64
	logTime     atomic.Int64
	lastEntry   clock         // Runs on from logTime.
	index       atomic.Uint64 // Of the last entry that reached the state.
	unsaved     atomic.Int64  // The steps that entries have used since the last snapshot.
	thresholds  atomic.Pointer[value.Config]
	move        atomic.Pointer[fsm.Move]
	export      *Export // The one that is capturing, or nil. Guarded by stateMu.
	checkpoints checkpoints

	inFlight *proposal // Set by the proposer before it proposes, and read by Apply.
	expiry   expiry

	evictor   evictor
	tracked   atomic.Pointer[keyspace.Eviction] // What the state records uses for.
	peerQuota atomic.Pointer[peerQuota]

	guests     bySession[guest]
	forwarders bySession[Forwarder] // Those that watch this replica's log.

	intake  // Its mu also guards what follows.
	steps   []*stepCall
	waiters waiters
}

// Start opens a shard's replica.
func Start(host *group.Host, cfg Config) (*Shard, error) {
	s := &Shard{cfg: cfg, log: cfg.Group.Log, state: cfg.State, intake: intake{work: signal.NewBell()}}
	s.applier = s.newApplier()
	s.cfg.State = nil // A restored snapshot must not leave the old state alive.
	s.noteState()
	cfg.Group.Machine, cfg.Group.Room = machine{s}, s.localQuota
	var err error
	if s.Group, err = host.Start(cfg.Group); err != nil {
		return nil, err
	}
	var ctx context.Context
	ctx, s.stop = context.WithCancel(context.Background())
	s.tasks.Go(func() { s.followLeadership(ctx) })
	s.tasks.Go(func() { s.proposeAll(ctx) })
	return s, nil
}

// Close stops the replica. Every request that it holds is completed.
func (s *Shard) Close() {
	s.stop()
	s.Group.Close()
	s.tasks.Wait()
}

// Ready reports whether this replica leads, and can take requests.
func (s *Shard) Ready() bool {
	term, leading := s.Group.Leading()
	return leading && term == s.term.Load()
}

// followLeadership sets the clock at the start of each term that this replica leads, and
// steers it while that lasts. It also reports each such term's end.
func (s *Shard) followLeadership(ctx context.Context) {
	var served uint64 // The term in which this replica has been ready, until its end is reported.
	var won uint64    // The last term that it has won, and when.
	var wonAt time.Time
	for {
		changed, pause := s.Group.Changed.Next(), steerInterval
		term, leading := s.Group.Leading()
		if leading && term != won {
			won, wonAt = term, time.Now()
		}
		if served != 0 && (!leading || term != served) { // No signal tells of an end between two waits.
			served = 0
			s.cfg.Listener.Lost(s.Owned())
			s.cfg.Changed()
		}
		if leading {
			basis := s.quotaBasis()
			if s.setClock(term, wonAt) {
				pause = s.hearQuotas(basis)
				if served = term; s.term.Swap(term) != term {
					s.cfg.Changed()
				}
			} else {
				pause /= 50
			}
		}
		s.work.Ring()
		select {
		case <-time.After(pause):
		case <-changed:
			s.cfg.Changed()
		case <-ctx.Done():
			return
		}
	}
}

// setClock steers the clock by those of the voters, and reports whether it is fit to serve by.
func (s *Shard) setClock(term uint64, wonAt time.Time) bool {
	clocks, majority, err := s.Group.Clocks()
	if err != nil || len(clocks) < majority {
		return false
	}
	now, starting := time.Now(), term != s.term.Load()
	if starting {
		s.clock.resume(&s.lastEntry, clocks, now)
	}
	s.clock.steer(clocks, majority, now)
	return !starting || now.Sub(wonAt) > doubtPatience || !s.clock.inDoubt(clocks, majority, now)
}

// Writes reports whether a batch should go to Submit rather than Read. It should not if all its
// writes have shortcuts, and would change nothing as things stand. Read checks that again.
func (s *Shard) Writes(b *Batch) bool {
	for i := range b.Requests {
		r := &b.Requests[i]
		if r.ReadOnly() {
			continue
		} else if !r.HasShortcut() {
			return true
		}
		s.stateMu.RLock()
		result, _ := b.reader.Read(s.state, r, 0, 0, b.scratch[:0])
		s.stateMu.RUnlock()
		if result.Fate != fsm.Done {
			return true
		}
	}
	return false
}

// Read runs requests outside the log, after confirming that this replica leads.
// It gives results to as many of the batch's requests as it can, at least one. Those from
// the first that needs the log on, if there is one, go through the log.
func (s *Shard) Read(b *Batch) {
	if s.confirm() == 0 {
		b.fail(fsm.NotLeader)
	} else if s.readAt(b, s.clock.now()) {
		s.Submit(b)
		b.Wait()
	}
}

// confirm returns a term in which this replica led at some moment after the call, or zero.
func (s *Shard) confirm() uint64 {
	if term, err := s.Group.Confirm(); err == nil && term == s.term.Load() {
		return term
	}
	return 0
}

// readAt gives results to the first of a batch's requests, and reports whether it stopped at
// one that needs the log.
func (s *Shard) readAt(b *Batch, now int64) (needsLog bool) {
	b.emptyReplies()
	var notices []keyspace.Notice
	var watch stopwatch
	b.reader.ScriptLog = s.cfg.ScriptLog
	b.reader.Want(s.cfg.Listener.Wanted())
	s.followPolicy()
	b.reader.BeginTurn()
	defer AdmitScripts(b.Requests...)()
	s.stateMu.RLock()
	for i := 0; i < len(b.Requests) && len(b.replies) < maxReadBytes && !needsLog && !b.reader.TurnIsOver(); i++ {
		if i%keyspace.WarmKeys == 0 {
			s.state.Warm(b.Requests[i:])
			watch.Start()
		}
		var result fsm.Result
		result, b.replies = b.reader.Read(s.state, &b.Requests[i], now, rand.Uint64(), b.replies)
		if needsLog = result.Fate == fsm.NeedsLog; !needsLog {
			hits, misses := b.reader.Lookups()
			watch.Ran(&result, hits, misses)
			b.Results, notices = append(b.Results, result), append(notices, b.reader.Notices()...)
		}
		if result.Fate == fsm.WrongSlot && b.Requests[i].Spans { // What follows must not overtake it.
			break
		}
	}
	s.stateMu.RUnlock()
	s.announceReads(notices)
	return needsLog
}

// Stats are the figures of a replica's data.
type Stats struct {
	Databases [keyspace.Databases]keyspace.Stats
	Expired   int64
	Evicted   int64
}

// Stats returns the figures of the data as this replica has it.
func (s *Shard) Stats() Stats {
	s.stateMu.RLock()
	defer s.stateMu.RUnlock()
	stats := Stats{Expired: s.state.Keys().Expired(), Evicted: s.state.Keys().Evicted()}
	for db := range stats.Databases {
		stats.Databases[db] = s.state.Keys().Stats(uint8(db))
	}
	return stats
}

// Bytes estimates the memory that the data takes.
func (s *Shard) Bytes() int64 { return s.bytes.Load() }

// Changes counts the changes to keys that the replica has applied since it started.
func (s *Shard) Changes() int64 { return s.changes.Load() }

// SlowToReplay reports whether the log, however short, holds enough work to call for a snapshot.
func (s *Shard) SlowToReplay() bool {
	return s.unsaved.Load() > maxReplaySteps+snapshotByteSteps*s.Bytes()
}

// StagedBytes is Bytes for the keys that a move is gathering here.
func (s *Shard) StagedBytes() int64 { return s.staged.Load() }

// Owned returns the slots that this replica's log has the shard own.
func (s *Shard) Owned() slots.Ranges {
	s.stateMu.RLock()
	defer s.stateMu.RUnlock()
	return s.state.Owned()
}

// Keys returns the number of keys in all databases.
func (s *Shard) Keys() int { return int(s.keys.Load()) }

func (s *Shard) noteState() {
	s.keys.Store(int64(s.state.Keys().Len()))
	s.volatile.Store(int64(s.state.Keys().Evictable(true)))
	s.bytes.Store(int64(s.state.Keys().Bytes()))
	if staged := s.state.Staged(); staged != nil {
		s.staged.Store(int64(staged.Bytes()))
	} else {
		s.staged.Store(0)
	}
	s.earliest.Store(s.state.Keys().Earliest())
	s.logTime.Store(s.state.Now())
	s.lastEntry.reset(s.state.Now(), time.Now())
	if known := s.thresholds.Load(); known == nil || *known != s.state.Keys().Config {
		s.thresholds.Store(new(s.state.Keys().Config))
	}
	if move, known := s.state.Move(), s.move.Load(); known == nil || move.ID != known.ID || move.Phase != known.Phase {
		s.noteMove(move)
	}
}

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
