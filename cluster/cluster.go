// Package cluster makes a node part of a cluster. It founds or joins one, runs the replicas
// that the control group places here, and knows where every slot is served.
package cluster

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"

	"github.com/flotilla-kv/flotilla/cluster/control"
	"github.com/flotilla-kv/flotilla/cluster/group"
	"github.com/flotilla-kv/flotilla/cluster/peer"
	"github.com/flotilla-kv/flotilla/cluster/shard"
	"github.com/flotilla-kv/flotilla/cluster/signal"
	"github.com/flotilla-kv/flotilla/fsm/acl"
	"github.com/flotilla-kv/flotilla/node/settings"
	"github.com/flotilla-kv/flotilla/persistence"
)

// retireTimeout is how long a stopping node tries to hand over what it leads.
const retireTimeout = 2 * time.Second

// Config describes a node's part in its cluster.
type Config struct {
	Folder  *persistence.Folder
	Network *peer.Network
	// Settings holds the values that the node was started with. The cluster keeps it up to date.
	Settings *settings.Current
	// Given are the changeable settings that the node's file and flags give.
	Given settings.Texts
	// Listener hears the effects of requests.
	Listener shard.Listener
	// Enforce is told of new users, which are in force once it returns.
	Enforce func(acl.Users)
	// Timed is told how long each sync of the log, snapshot and step of expiry took.
	Timed func(event string, took time.Duration)
	// Committed, unless it is nil, is told how long each entry of a shard took to commit.
	Committed func(took time.Duration)
	// Failed is told when the node cannot go on, and need not return. After an error that wraps
	// persistence.ErrDamaged, the node sets all its data aside and rebuilds from its peers.
	Failed func(error)
	Log    *slog.Logger
}

// A Cluster is this node's view of its cluster, and its share of the work.
type Cluster struct {
	cfg     Config
	started *settings.Values
	self    peer.NodeID
	network *peer.Network
	log     *slog.Logger
	store   *persistence.Store
	host    *group.Host
	gossip  *peer.Gossip
	ctx     context.Context // Ends when the cluster is closed.
	stop    context.CancelFunc
	tasks   sync.WaitGroup

	state       atomic.Pointer[control.State] // The latest that is in the folder.
	users       atomic.Pointer[acl.Users]
	storedUsers acl.Stored // What users were made from. Guarded by adopting.
	adopting    sync.Mutex
	adopted     signal.Bell
	planning    sync.Mutex // Held while a plan is made and carried out, so that two never move one leader.
	changing    sync.Mutex // Held from reading the state to proposing the next.

	layout     atomic.Pointer[Layout] // What is running. It follows state.
	running    atomic.Bool
	founder    founder
	saving     saving
	shortages  shortages
	memory     memory
	forwarding forwarding
	scripting  *scripting
	removed    chan struct{}
	pace       *rate.Limiter
	counted    counters
	// goalVersion is the version of the state that CaughtUp waits for, or zero.
	goalVersion atomic.Uint64
	backups     *semaphore.Weighted
	sections    *semaphore.Weighted

	mu        sync.Mutex          // Also held while layout is replaced.
	movers    map[uint64]*mover   // By move.
	handovers map[uint64]handover // By move.
}

// Start returns once the node belongs to a cluster and has loaded its replicas. For a founder
// that is when all the others are up, so it may wait until ctx ends.
func Start(ctx context.Context, cfg Config) (*Cluster, error) {
	c := &Cluster{
		cfg: cfg, started: cfg.Settings.Load(), self: cfg.Network.Self(), network: cfg.Network, log: cfg.Log, adopted: signal.NewBell(),
		removed: make(chan struct{}), pace: rate.NewLimiter(rate.Inf, 0), movers: map[uint64]*mover{}, handovers: map[uint64]handover{},
	}
	c.ctx, c.stop = context.WithCancel(context.Background())
	c.scripting, c.saving.Last, c.memory.c = newScripting(), time.Now(), c
	c.backups, c.sections = semaphore.NewWeighted(maxBackups), semaphore.NewWeighted(maxSections)
	c.forwarding.current = map[uint32]*shard.Forwarder{}
	setPace(c.pace, c.started.ReshardRate)
	c.layout.Store(&Layout{State: &control.State{}})
	if err := c.findCluster(ctx); err != nil {
		return nil, err
	}
	c.logOverridden()
	if err := c.open(); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

func (c *Cluster) open() (err error) {
	state := c.state.Load()
	c.store, err = c.cfg.Folder.OpenStore(replicaNumbers(state, c.self), persistence.Options{
		SnapshotBytes: c.Settings().SnapshotBytes, Failed: c.cfg.Failed,
		Synced: func(took time.Duration) { c.cfg.Timed("log-fsync", took) },
	})
	if err != nil {
		return err
	}
	c.host = group.NewHost(c.network)
	peer.HandleJSON(c.network, peer.KindReport, c.serveReport)
	peer.HandleJSON(c.network, peer.KindLead, c.serveHandover)
	peer.HandleJSON(c.network, peer.KindChange, c.serveChange)
	peer.HandleJSON(c.network, peer.KindDigest, c.serveDigest)
	peer.HandleJSON(c.network, peer.KindAmend, c.serveAmend)
	peer.HandleJSON(c.network, peer.KindAwait, c.serveAwait)
	peer.HandleJSON(c.network, peer.KindMoved, c.serveMoved)
	peer.HandleJSON(c.network, peer.KindEdit, c.serveEdit)
	peer.HandleJSON(c.network, peer.KindAwaitEdit, c.serveAwaitEdit)
	c.network.Handle(peer.KindStep, c.serveStep)
	peer.HandleJSON(c.network, peer.KindFence, c.serveFence)
	peer.HandleJSON(c.network, peer.KindFacts, c.serveFacts)
	c.network.HandleStream(peer.StreamForward, c.serveForwarded)
	c.network.HandleStream(peer.StreamBackup, c.serveSection)
	peer.HandleJSON(c.network, peer.KindShortage, c.shortages.note)
	c.network.Open(state.Cluster)
	if c.gossip, err = c.network.StartGossip(); err != nil {
		return err
	}
	if err := c.follow(state); err != nil {
		return err
	}

	for _, task := range []func(context.Context){
		c.followStates, c.tendMembers, c.tendStorage, c.tendMoves, c.tendCatalog, c.steer, c.keepInTouch,
		c.tendRoom, c.tendBudget, c.shedLeadership, c.pruneDamaged, c.syncEverySecond,
	} {
		c.tasks.Go(func() { task(c.ctx) })
	}
	c.running.Store(true)
	return nil
}

// Retire hands over all that this node leads, so that stopping it causes no election. It reports
// whether another node has taken over a shard, which clients then have yet to learn.
func (c *Cluster) Retire() (handedOver bool) {
	served := slices.DeleteFunc(slices.Clone(c.Layout().Routes), func(r Route) bool { return !r.Ready() })
	c.host.Retire()
	ctx, cancel := context.WithTimeout(context.Background(), retireTimeout)
	defer cancel()
	var handovers sync.WaitGroup
	for _, r := range c.Layout().replicas {
		handovers.Go(func() { r.group.StepDown(ctx, func(group.Member) bool { return true }) })
	}
	handovers.Wait()
	return slices.ContainsFunc(served, func(r Route) bool { return !r.Ready() })
}

// Close stops the node's replicas.
func (c *Cluster) Close() {
	c.running.Store(false)
	c.stop()
	// A snapshot that is being written ends when its group does.
	c.Layout().close()
	c.tasks.Wait()
	c.Layout().close()
	if c.gossip != nil {
		c.gossip.Close()
	}
	if c.store != nil {
		if err := c.store.Close(); err != nil {
			c.log.Error("cannot close the data folder", "error", err)
		}
	}
}

// Self returns this node's id.
func (c *Cluster) Self() peer.NodeID { return c.self }

// Network returns the node's links to the others.
func (c *Cluster) Network() *peer.Network { return c.network }

// Changed returns a channel that is closed when a route or a setting may have changed.
func (c *Cluster) Changed() <-chan struct{} { return c.network.Changed.Next() }

// LogBytes returns the size of the node's log on disk.
func (c *Cluster) LogBytes() int64 { return c.store.LogBytes() }

// every calls f at an interval until ctx ends.
func every(ctx context.Context, interval time.Duration, f func()) {
	for ticks := time.Tick(interval); ctx.Err() == nil; {
		select {
		case <-ticks:
			f()
		case <-ctx.Done():
		}
	}
}
