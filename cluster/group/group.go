// Package group runs one replica of one Raft group, for a shard or for the control group.
// It proposes entries and learns their fate, confirms leadership for reads, and guards
// against the places where hashicorp/raft promises less than Flotilla does.
package group

import (
	"context"
	"io"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"

	"github.com/flotilla-kv/flotilla/cluster/signal"
	"github.com/flotilla-kv/flotilla/persistence"
)

// raftTimeout is Raft's heartbeat, election and lease timeout. Elections do not wait for it:
// see elect.go. It is long so that a busy machine does not cause any.
const raftTimeout = time.Second

// A Machine is what a group replicates. Its methods are called from one goroutine.
type Machine interface {
	// Apply applies a committed entry. An error stops the node.
	Apply(Entry) error
	// Snapshot returns at once with a function that saves the present state, and that will
	// run beside later calls.
	Snapshot() (save func(io.Writer) error)
	// Restore replaces the state by a saved one.
	Restore(io.Reader) error
}

// An Entry is what Propose was given, once it is committed.
type Entry struct {
	Index uint64
	Data  []byte
	// Proposed is set if this replica's Propose is waiting for the entry.
	Proposed bool
}

// Config describes a replica.
type Config struct {
	Self    Member
	Storage *persistence.Replica
	Machine Machine
	// Founders are the group's first voters. Every one of them must be given the same list.
	Founders []Member
	// OnLeader is told of each term's leader that the replica hears from. It must not block.
	OnLeader func(leader Member, term uint64)
	// Committed, unless it is nil, is told how long each proposal that succeeds has taken.
	Committed func(time.Duration)
	// Room, if set, returns how large the machine may grow on this node. It must not block. See LeastRoom.
	Room func() int64
	// Failed is told when the replica cannot go on.
	Failed func(error)
	// Diverged is told when the replica has applied unsynced entries that its group has lost.
	// It must then be closed and started again. Diverged must not block.
	Diverged func()
	Log      *slog.Logger
}

// A Group is this node's replica of a Raft group.
type Group struct {
	// Changed is raised when the replica starts or stops leading, or hears of a new leader.
	Changed signal.Broadcast

	cfg       Config
	self      Member
	host      *Host
	raft      *raft.Raft
	started   chan struct{} // Closed once raft is set. Raft's goroutines start before that.
	transport *transport
	log       watchedLog
	ctx       context.Context
	stop      context.CancelFunc
	tasks     sync.WaitGroup

	applied      atomic.Uint64
	appliedTerm  atomic.Uint64
	restoredTerm atomic.Uint64    // That of the last snapshot restored.
	firm         atomic.Uint64    // The last index applied that no power loss can undo.
	progressed   signal.Broadcast // Raised when an entry has been applied, or a leader's call answered.
	rounds       signal.Rounds[confirmation]
	readyTerm    atomic.Uint64 // The last term in which this replica applied its own marker.
	proposing    sync.Mutex    // Held for each proposal, and for a handover.
	receiving    sync.Mutex    // Held from checking a leader's request until Raft has answered it.
	diverged     bool          // Guarded by receiving.
	contact      contact
	rooms        rooms
	pace         pace
	preferred    atomic.Uint64 // The number of the voter that last answered a round first.

	campaigned atomic.Pointer[time.Time] // When watchLeader last started an election.

	mu       sync.Mutex
	proposal *proposal
	matched  map[Member]progress
	changing int // Changes of membership that are not known to be committed.
}

// progress is how much of the log a follower has acknowledged to the leader of a term.
type progress struct{ term, index uint64 }

// Start opens a replica, restoring its latest snapshot.
func (h *Host) Start(cfg Config) (*Group, error) {
	g := &Group{cfg: cfg, self: cfg.Self, host: h, matched: map[Member]progress{}, started: make(chan struct{})}
	g.ctx, g.stop = context.WithCancel(context.Background())
	g.transport = newTransport(g)
	g.log.Log, g.log.leading = cfg.Storage.Log, func() bool { <-g.started; return g.raft.State() == raft.Leader }
	g.contact.start()
	if err := g.bootstrap(); err != nil {
		return nil, err
	}
	var err error
	g.raft, err = raft.NewRaft(g.raftConfig(), raftFSM{g}, &g.log, cfg.Storage.Votes, cfg.Storage.Snapshots, g.transport)
	if err != nil {
		return nil, err
	}
	close(g.started)
	g.tasks.Go(g.markTerms)
	g.tasks.Go(g.watchLeader)
	h.add(g)
	return g, nil
}

func (g *Group) raftConfig() *raft.Config {
	c := raft.DefaultConfig()
	c.LocalID = g.self.id()
	c.HeartbeatTimeout, c.ElectionTimeout, c.LeaderLeaseTimeout = raftTimeout, raftTimeout, raftTimeout
	c.CommitTimeout = raftTimeout / 10
	c.MaxAppendEntries = maxAppendEntries
	c.ShutdownOnRemove = false
	// The store decides, by bytes, when to snapshot and how much log to keep.
	c.SnapshotInterval, c.SnapshotThreshold, c.TrailingLogs = time.Hour, 1<<63, 0
	c.NoLegacyTelemetry = true
	c.Logger = newRaftLogger(g.cfg.Log)
	return c
}

// bootstrap gives a founder its first entry. Unlike Raft's own, it survives a crash halfway.
func (g *Group) bootstrap() error {
	var first raft.Configuration
	founder := false
	for _, m := range g.cfg.Founders {
		first.Servers = append(first.Servers, raft.Server{ID: m.id(), Address: raft.ServerAddress(m.id())})
		founder = founder || m == g.self
	}
	if _, last := g.lastEntry(); !founder || last > 0 {
		return nil
	}
	if err := g.cfg.Storage.Votes.RaiseTerm(1); err != nil {
		return err
	}
	return g.cfg.Storage.Log.StoreLog(&raft.Log{Index: 1, Term: 1, Type: raft.LogConfiguration, Data: raft.EncodeConfiguration(first)})
}

// lastEntry returns the term and index that the replica's log, or else its snapshot, ends at.
func (g *Group) lastEntry() (term, index uint64) {
	snapshot := g.cfg.Storage.Snapshots.Latest()
	var entry raft.Log
	if last, _ := g.cfg.Storage.Log.LastIndex(); last > snapshot.Index && g.cfg.Storage.Log.GetLog(last, &entry) == nil {
		return entry.Term, entry.Index
	}
	return snapshot.Term, snapshot.Index
}

// Close stops the replica. A proposal in flight gets ErrUnknown.
func (g *Group) Close() {
	g.host.remove(g)
	g.stop()
	_ = g.raft.Shutdown().Error()
	g.tasks.Wait()
}

// Leading returns the term in which this replica leads, if it does and has applied every
// entry of the terms before. Only Confirm can tell whether that is still so.
func (g *Group) Leading() (term uint64, ok bool) {
	term = g.readyTerm.Load()
	return term, g.leads(term) && !g.log.hung()
}

func (g *Group) leads(term uint64) bool {
	return g.raft.State() == raft.Leader && g.raft.CurrentTerm() == term
}

// Term returns the replica's current term.
func (g *Group) Term() uint64 { return g.raft.CurrentTerm() }

// Applied returns the index of the last entry applied. Raft's own only means queued.
func (g *Group) Applied() uint64 { return g.applied.Load() }

// markTerms proposes an empty entry whenever this replica wins an election. Raft's own
// no-op never reaches the machine, so this is how to know that the earlier terms have.
func (g *Group) markTerms() {
	for {
		select {
		case <-g.raft.LeaderCh():
		case <-g.ctx.Done():
			return
		}
		g.Changed.Raise()
		for g.ctx.Err() == nil && g.raft.State() == raft.Leader {
			if _, ready := g.Leading(); ready {
				break
			}
			if term := g.raft.CurrentTerm(); g.Propose(term, NewEntry(0)) == nil {
				g.readyTerm.Store(term)
				g.noteLeader(g.self, term)
				// Followers learn of a commit from the next entry, and may have requests to settle.
				_ = g.Propose(term, NewEntry(0))
			}
		}
	}
}

func (g *Group) noteLeader(leader Member, term uint64) {
	g.cfg.OnLeader(leader, term)
	g.Changed.Raise()
}

// Unsaved reports whether anything has been applied since the last snapshot.
func (g *Group) Unsaved() bool { return g.Applied() > g.cfg.Storage.Snapshots.Latest().Index }

// Snapshot saves a snapshot, if anything has been applied since the last.
func (g *Group) Snapshot() error {
	if !g.Unsaved() {
		return nil
	}
	return g.raft.Snapshot().Error()
}

// A Status is a replica's account of itself and, if it leads, of its group.
type Status struct {
	Number  uint64 `json:"number"`
	Term    uint64 `json:"term"`
	Applied uint64 `json:"applied"`
	Leading bool   `json:"leading"`
	// Seats is the committed membership. It is nil unless the replica leads and is sure of it.
	Seats []SeatStatus `json:"seats,omitempty"`
}

// A SeatStatus is a member as its leader sees it.
type SeatStatus struct {
	Seat
	Match    uint64 `json:"match"` // The last index that it is known to hold.
	CaughtUp bool   `json:"caught_up"`
}

// Lag returns how many entries up to an index the member is not known to hold.
func (s SeatStatus) Lag(index uint64) uint64 { return index - min(s.Match, index) }

// Status returns the replica's status.
func (g *Group) Status() Status {
	status := Status{Number: g.self.Number, Term: g.raft.CurrentTerm(), Applied: g.Applied()}
	g.mu.Lock()
	defer g.mu.Unlock()
	seats := g.seats()
	if _, status.Leading = g.Leading(); !status.Leading || g.changing > 0 {
		return status
	}
	for _, seat := range seats {
		match := g.matchOf(seat.Member, status.Term)
		status.Seats = append(status.Seats, SeatStatus{seat, match, match > 0 && match+caughtUpEntries >= status.Applied})
	}
	return status
}

// matchOf returns the last index that a member holds. The caller holds g.mu.
func (g *Group) matchOf(m Member, term uint64) uint64 {
	if m == g.self {
		return g.raft.LastIndex()
	}
	if p := g.matched[m]; p.term == term {
		return p.index
	}
	return 0
}

func (g *Group) noteMatch(m Member, term, index uint64) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if term >= g.matched[m].term {
		g.matched[m] = progress{term, index}
	}
}

// holders returns how many of some members are known to hold an index on disk.
func (g *Group) holders(members []Member, term, index uint64) (count int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, m := range members {
		if g.matchOf(m, term) >= index {
			count++
		}
	}
	return count
}

// Copies returns how many other voters are known to hold a committed index on disk.
func (g *Group) Copies(index uint64) int {
	g.Hurry()
	others, majority := g.voters()
	return max(g.holders(others, g.raft.CurrentTerm(), index), majority)
}

// RetainForFollowers asks the store to keep the log that reachable followers still need.
// Without it, one that is installing a snapshot would find that it needs the next one too.
func (g *Group) RetainForFollowers() {
	var oldest uint64
	for _, seat := range g.Status().Seats {
		if g.host.network.Reachable(seat.Node) && (oldest == 0 || seat.Match < oldest) {
			oldest = max(seat.Match, 1)
		}
	}
	g.cfg.Storage.Log.Retain(oldest)
}
