// Package shard runs requests on one replica of one shard. It packs the writes of all
// connections into entries, confirms reads, keeps blocked requests and drives expiry.
// It knows no single command.
package shard

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/flotilla-kv/flotilla/cluster/group"
	"github.com/flotilla-kv/flotilla/cluster/signal"
	"github.com/flotilla-kv/flotilla/fsm"
	"github.com/flotilla-kv/flotilla/fsm/keyspace"
	"github.com/flotilla-kv/flotilla/fsm/value"
)

const steerInterval = time.Second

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
