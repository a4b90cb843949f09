package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/flotilla-kv/flotilla/cluster/control"
	"github.com/flotilla-kv/flotilla/cluster/peer"
	"github.com/flotilla-kv/flotilla/persistence"
)

const (
	askInterval   = 200 * time.Millisecond
	pruneInterval = time.Second
)

// An absence describes a damaged node, as far as it knows itself, to the peers that it asks
// whether they can do without its data.
type absence struct {
	Node    peer.NodeID `json:"node,omitempty"`
	Version uint64      `json:"version,omitempty"` // Of its state.
}

// SetAside is Start for a node whose data is damaged. It waits until every group has a majority
// without the node, and then leaves the folder ready for a new node to join in its place.
// Until then these files may be the last that hold some acknowledged write, and it changes none.
func SetAside(ctx context.Context, cfg Config, damage string) error {
	c, dir := &Cluster{network: cfg.Network}, cfg.Folder.Path()
	advice := fmt.Sprintf("`flotilla data check %s` says what is wrong, and if the other copies are lost for good, "+
		"`flotilla data recover %[1]s` starts a new cluster from what is left", dir)
	state, err := control.Decode(cfg.Folder.Cluster())
	if err != nil {
		state = &control.State{}
	}
	self, rejoin := cfg.Network.Self(), persistence.Rejoin{Cluster: state.Cluster, Addrs: slices.Clone(cfg.Settings.Load().Join)}
	for _, node := range state.Nodes {
		if node.ID != self {
			rejoin.Addrs = append(rejoin.Addrs, node.Addr)
		}
	}
	alone := fmt.Errorf("%s; there is no other node to rebuild from: %s", damage, advice)
	if len(state.Nodes) == 1 {
		return alone
	}
	cfg.Log.Error("this node's data is damaged, so it neither serves nor votes", "damage", damage)

	ask := knock{Cluster: state.Cluster, Without: &absence{Node: self, Version: state.Version}}
	started, logged := time.Now(), ""
	for ticks := time.Tick(askInterval); ; {
		rejoin.Addrs = slices.DeleteFunc(append(rejoin.Addrs, cfg.Network.Caller()), func(addr string) bool {
			return addr == "" || addr == cfg.Network.SelfAddr()
		})
		slices.Sort(rejoin.Addrs)
		if rejoin.Addrs = slices.Compact(rejoin.Addrs); len(rejoin.Addrs) == 0 && time.Since(started) > quietWait {
			return alone
		}
		var objection error
		if rejoin.Cluster, objection = c.askToBeSpared(ctx, rejoin.Addrs, ask); objection == nil {
			break
		} else if objection.Error() != logged && ctx.Err() == nil {
			logged = objection.Error()
			cfg.Log.Warn("keeping the damaged files until the cluster can do without them", "reason", logged, "advice", advice)
		}
		select {
		case <-ticks:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	aside, err := cfg.Folder.SetAside(rejoin)
	if err == nil {
		cfg.Log.Warn("set the damaged files aside, to rebuild from the peers as a new node", "folder", aside)
	}
	return err
}

// askToBeSpared returns the cluster of the first node that agrees, or else an objection.
func (c *Cluster) askToBeSpared(ctx context.Context, addrs []string, ask knock) (cluster string, objection error) {
	for _, addr := range addrs {
		if g, err := c.greet(ctx, addr, ask); err == nil && g.Spared {
			return g.Cluster, nil
		} else if err == nil && objection == nil {
			objection = fmt.Errorf("%s says: %s", addr, g.Error)
		}
	}
	return "", cmp.Or(objection, errors.New("no other node answers"))
}

// canSpare returns nil if the control group, which must admit a damaged node's successor, and
// each shard that the node has a copy of, are led and have a majority up without it.
func (c *Cluster) canSpare(cluster string, gone *absence) error {
	state := c.state.Load()
	switch {
	case !c.running.Load():
		return errors.New("it is starting")
	case cluster != "" && cluster != state.Cluster:
		return errors.New("it belongs to another cluster")
	case state.Version < gone.Version:
		return errors.New("it has an older layout of the cluster")
	case slices.Contains(state.Removed, gone.Node):
		return errors.New("this node was removed; delete its folder to join as a new node")
	}
	observed := c.observe(c.ctx, state)
	delete(observed.Reports, gone.Node)
	if !hasMajority(observed, &state.Control) {
		return errors.New("the control group has no majority without this node")
	}
	for i := range state.Shards {
		if s := &state.Shards[i]; (gone.Node == "" || s.On(gone.Node) != nil) && !hasMajority(observed, &s.Group) {
			return fmt.Errorf("shard %d has no majority without this node", s.ID)
		}
	}
	return nil
}

func hasMajority(observed *control.Observed, g *control.Group) bool {
	leader, _ := observed.LeaderOf(g)
	margin := 0
	for _, seat := range leader.Seats {
		if _, runs := observed.Reports[seat.Node].Replicas[seat.Number]; seat.Voter && runs {
			margin++
		} else if seat.Voter {
			margin--
		}
	}
	return margin > 0
}

// pruneDamaged deletes all but the latest folders of damaged files, once the cluster is healthy.
func (c *Cluster) pruneDamaged(ctx context.Context) {
	folders := c.cfg.Folder.Damaged()
	if len(folders) <= persistence.KeptDamaged {
		return
	}
	ctx, done := context.WithCancel(ctx)
	defer done()
	every(ctx, pruneInterval, func() {
		if !c.Status(ctx).Healthy {
			return
		}
		for _, folder := range folders[:len(folders)-persistence.KeptDamaged] {
			if err := os.RemoveAll(folder); err != nil {
				c.log.Warn("cannot delete old damaged files", "error", err)
			}
		}
		done()
	})
}
