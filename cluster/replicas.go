package cluster

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/flotilla-kv/flotilla/cluster/control"
	"github.com/flotilla-kv/flotilla/cluster/group"
	"github.com/flotilla-kv/flotilla/cluster/peer"
	"github.com/flotilla-kv/flotilla/cluster/shard"
	"github.com/flotilla-kv/flotilla/failpoint"
	"github.com/flotilla-kv/flotilla/fsm"
	"github.com/flotilla-kv/flotilla/fsm/value"
	"github.com/flotilla-kv/flotilla/node/settings"
	"github.com/flotilla-kv/flotilla/persistence"
)

const (
	tendInterval = 100 * time.Millisecond
	// failedSnapshotPause keeps a disk that is full from being tried ten times a second.
	failedSnapshotPause = 5 * time.Second
)

// A replica is one that this node runs.
type replica struct {
	group   *group.Group
	shard   *shard.Shard // Nil for the control group.
	storage *persistence.Replica
	leader  atomic.Pointer[peer.NodeID]
	goal    atomic.Uint64 // The index that CaughtUp waits for, or zero.
	saved   atomic.Int64  // How many of its changes a snapshot is known to hold.
	stale   atomic.Bool   // It is to be closed, and started again from its files.
	closed  sync.Once
}

func (r *replica) changes() int64 {
	if r.shard == nil {
		return 0
	}
	return r.shard.Changes()
}

func (r *replica) close() {
	r.closed.Do(func() {
		if r.shard != nil {
			r.shard.Close()
		} else {
			r.group.Close()
		}
	})
}

func (c *Cluster) followStates(ctx context.Context) {
	for {
		select {
		case <-c.adopted:
			failpoint.Reach("state@" + c.network.SelfAddr())
			if err := c.follow(c.state.Load()); err != nil {
				c.cfg.Failed(err)
			}
		case <-ctx.Done():
			return
		}
	}
}

// reopen has a replica closed and started again, and does not wait for that.
func (c *Cluster) reopen(r *replica) {
	r.stale.Store(true)
	c.adopted.Ring()
}

// closeStale takes the replicas that are to start again out of the layout, and closes them.
func (c *Cluster) closeStale() {
	old := c.Layout()
	kept := maps.Clone(old.replicas)
	if maps.DeleteFunc(kept, func(_ uint64, r *replica) bool { return r.stale.Load() }); len(kept) == len(old.replicas) {
		return
	}
	c.mu.Lock()
	c.setLayout(old.State, kept)
	c.mu.Unlock()
	for number, r := range old.replicas {
		if kept[number] == nil {
			r.close()
		}
	}
}

// follow starts the replicas that a state places on this node, and deletes those that it no
// longer does.
func (c *Cluster) follow(state *control.State) error {
	addrs := map[peer.NodeID]string{}
	for _, node := range state.Nodes {
		addrs[node.ID] = node.Addr
	}
	c.network.SetPeers(addrs)

	// The layout comes after this, so CONFIG SET returns only once the log is synced as it should be.
	values := c.Settings()
	c.store.SetGrowth(values.SnapshotBytes, values.SnapshotPercent)
	if err := c.store.AllowUnsynced(values.Fsync != settings.FsyncAlways); err != nil {
		return err
	}

	old := c.Layout()
	c.closeStale()
	running := c.Layout().replicas
	replicas := map[uint64]*replica{}
	var mu sync.Mutex
	var starts errgroup.Group
	place := func(g *control.Group, s *control.Shard) {
		if placed := g.On(c.self); placed != nil {
			starts.Go(func() (err error) {
				r := running[placed.Number]
				if r == nil {
					if r, err = c.startReplica(state, g, s); err != nil {
						return fmt.Errorf("data folder %s: replica %d: %w", c.cfg.Folder.Path(), placed.Number, err)
					}
				}
				mu.Lock()
				defer mu.Unlock()
				replicas[placed.Number] = r
				return nil
			})
		}
	}
	place(&state.Control, nil)
	for i := range state.Shards {
		place(&state.Shards[i].Group, &state.Shards[i])
	}
	err := starts.Wait()
	c.mu.Lock()
	c.setLayout(state, replicas)
	c.mu.Unlock()

	for number, r := range old.replicas {
		if replicas[number] == nil && !slices.Contains(replicaNumbers(state, c.self), number) {
			r.close()
			if err := c.store.Remove(number); err != nil {
				c.log.Warn("cannot delete a replica's snapshot", "replica", number, "error", err)
			}
		}
	}
	return err
}

// startReplica starts this node's replica of g, which is the control group if s is nil.
func (c *Cluster) startReplica(state *control.State, g *control.Group, s *control.Shard) (r *replica, err error) {
	r, self := &replica{}, g.On(c.self).Member
	if r.storage, err = c.store.Replica(self.Number); err != nil {
		return nil, err
	}
	cfg := group.Config{Self: self, Storage: r.storage, Founders: g.Founders, Failed: c.cfg.Failed}
	cfg.Diverged = func() { c.reopen(r) }
	if s == nil {
		cfg.Machine, cfg.Log = controlMachine{c}, c.log.With("group", "control")
		cfg.OnLeader = func(leader group.Member, _ uint64) { r.leader.Store(&leader.Node) }
		r.group, err = c.host.Start(cfg)
		return r, err
	}
	id := s.ID
	cfg.Log, cfg.Committed = c.log.With("shard", id), c.cfg.Committed
	cfg.OnLeader = func(leader group.Member, term uint64) {
		if leader == self { // A follower hears from a leader before that is ready. See Redirect.
			c.gossip.SetLeader(id, peer.Leader{Node: leader.Node, Term: term})
			c.counted.elections.Add(1)
			cfg.Log.Info("leading", "term", term)
		}
	}
	r.shard, err = shard.Start(c.host, shard.Config{
		Group: cfg, State: fsm.New(id, state.Seed, s.FirstSlots),
		Memory:   &c.memory,
		Listener: c.cfg.Listener, ScriptLog: c.ScriptLog, Timed: c.cfg.Timed, Changed: c.network.Changed.Raise,
		Thresholds: func() value.Config { return c.Settings().Thresholds() },
		Accepted:   func(m fsm.Move) { c.noteHandover(handover{Move: m.ID, To: id, Slots: m.Slots}) },
	})
	if err != nil {
		return nil, err
	}
	r.group = r.shard.Group
	return r, nil
}

// tendMembers has the groups that this node leads take on the members that they should have.
func (c *Cluster) tendMembers(ctx context.Context) {
	every(ctx, tendInterval, func() {
		layout := c.Layout()
		var changes sync.WaitGroup
		for g := range layout.State.Groups() {
			if r := layout.replicaOf(g, c.self); r != nil {
				if _, leading := r.group.Leading(); leading {
					changes.Go(func() {
						if err := r.group.Converge(ctx, g.Seats(), layout.State.NextReplica); err != nil {
							c.log.Debug("cannot change a group's members yet", "error", err)
						}
					})
				}
			}
		}
		changes.Wait()
	})
}
