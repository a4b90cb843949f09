package cluster

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/flotilla-kv/flotilla/cluster/control"
	"github.com/flotilla-kv/flotilla/cluster/group"
	"github.com/flotilla-kv/flotilla/cluster/peer"
)

const (
	planInterval  = 250 * time.Millisecond
	reportTimeout = 500 * time.Millisecond
	leadTimeout   = 2 * time.Second
)

var (
	errNotControlLeader = errors.New("this node does not lead the control group")
	errStale            = errors.New("the cluster's state has changed meanwhile")
)

// controlReplica returns this node's replica of the control group, or nil.
func (c *Cluster) controlReplica() *replica {
	if !c.running.Load() {
		return nil
	}
	layout := c.Layout()
	return layout.replicaOf(&layout.State.Control, c.self)
}

// leadingControl returns the control group and the term, if this node leads it.
func (c *Cluster) leadingControl() (*group.Group, uint64) {
	if r := c.controlReplica(); r != nil {
		if term, leading := r.group.Leading(); leading {
			return r.group, term
		}
	}
	return nil, 0
}

// controlLeaderAddr returns the address of another node that leads the control group, or "".
func (c *Cluster) controlLeaderAddr() string {
	if r := c.controlReplica(); r != nil {
		if leader := r.leader.Load(); leader != nil && *leader != c.self {
			return c.network.AddrOf(*leader)
		}
	}
	return ""
}

// change has edit make the next state, and returns that once it is committed.
func (c *Cluster) change(edit func(next *control.State) error) (*control.State, error) {
	c.changing.Lock()
	defer c.changing.Unlock()
	g, term := c.leadingControl()
	if g == nil {
		return nil, errNotControlLeader
	}
	next := c.state.Load().Next()
	if err := edit(next); err != nil {
		return nil, err
	}
	encoded := next.Encode()
	if err := g.Propose(term, append(group.NewEntry(len(encoded)), encoded...)); err != nil {
		return nil, err
	}
	// An earlier proposal whose fate was unknown may have taken the version first.
	if adopted := c.state.Load(); string(adopted.Encode()) != string(encoded) {
		return nil, errStale
	}
	return next, nil
}

// steer carries out the planner's steps while this node leads the control group.
func (c *Cluster) steer(ctx context.Context) {
	every(ctx, planInterval, func() {
		if g, _ := c.leadingControl(); g == nil {
			return
		}
		state := c.state.Load()
		plan := control.MakePlan(state, c.observe(ctx, state))
		if plan.Next != nil {
			_, err := c.change(func(next *control.State) error {
				if next.Version != plan.Next.Version {
					return errStale
				}
				*next = *plan.Next
				return nil
			})
			if err != nil {
				c.log.Debug("cannot change the cluster's state", "error", err)
			}
		}
		var handovers sync.WaitGroup
		for _, h := range plan.Handovers {
			handovers.Go(func() {
				if err := c.requestHandover(ctx, h); err != nil {
					c.log.Debug("cannot move a leader", "shard", h.Shard, "error", err)
				}
			})
		}
		handovers.Wait()
	})
}

func (c *Cluster) requestHandover(ctx context.Context, h control.Handover) (err error) {
	ctx, cancel := context.WithTimeout(ctx, leadTimeout)
	defer cancel()
	if h.From == c.self {
		_, err = c.serveHandover(ctx, h)
	} else {
		_, err = peer.CallJSON[struct{}](ctx, c.network.Link(h.From), peer.KindLead, h)
	}
	return err
}

func (c *Cluster) serveHandover(ctx context.Context, h control.Handover) (struct{}, error) {
	for _, route := range c.Layout().Routes {
		if route.ID == h.Shard && route.Local != nil {
			return struct{}{}, route.Local.Group.HandOver(ctx, h.To)
		}
	}
	return struct{}{}, group.ErrNotLeader
}

// observe asks every node for its report.
func (c *Cluster) observe(ctx context.Context, state *control.State) *control.Observed {
	ctx, cancel := context.WithTimeout(ctx, reportTimeout)
	defer cancel()
	observed := &control.Observed{
		Reports: map[peer.NodeID]control.Report{c.self: c.report()},
		DeadFor: map[peer.NodeID]time.Duration{},
	}
	var mu sync.Mutex
	var calls sync.WaitGroup
	for _, node := range state.Nodes {
		if dead := c.gossip.DeadFor(node.ID); dead > 0 {
			observed.DeadFor[node.ID] = dead
		}
		calls.Go(func() {
			if report, err := peer.CallJSON[control.Report](ctx, c.network.Link(node.ID), peer.KindReport, struct{}{}); err == nil {
				mu.Lock()
				defer mu.Unlock()
				observed.Reports[node.ID] = report
			}
		})
	}
	calls.Wait()
	return observed
}

func (c *Cluster) report() control.Report {
	layout := c.Layout()
	report := control.Report{
		Addr: c.network.SelfAddr(), Version: layout.State.Version, Retiring: c.host.Retiring(),
		Replicas: map[uint64]control.ReplicaReport{},
	}
	for number, r := range layout.replicas {
		entry := control.ReplicaReport{Status: r.group.Status()}
		if r.shard != nil {
			entry.Keys, entry.Bytes = r.shard.Keys(), r.shard.Bytes()
		}
		report.Replicas[number] = entry
	}
	return report
}
