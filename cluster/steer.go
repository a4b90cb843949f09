package cluster

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/flotilla-kv/flotilla/cluster/control"
	"github.com/flotilla-kv/flotilla/cluster/group"
	"github.com/flotilla-kv/flotilla/cluster/peer"
)

const (
	planInterval     = 250 * time.Millisecond
	busyPlanInterval = 50 * time.Millisecond // While a job is running.
	reportTimeout    = 500 * time.Millisecond
	leadTimeout      = 2 * time.Second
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

// controlLeader returns the node that was last known to lead the control group, or "".
func (c *Cluster) controlLeader() peer.NodeID {
	if r := c.controlReplica(); r != nil {
		if leader := r.leader.Load(); leader != nil {
			return *leader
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
	// Followers learn that an entry is committed from the next one, so send that at once.
	_ = g.Propose(term, group.NewEntry(0))
	return next, nil
}

// commit makes a state that the planner derived the next, unless another has come between.
func (c *Cluster) commit(planned *control.State) error {
	_, err := c.change(func(next *control.State) error {
		if next.Version != planned.Version {
			return errStale
		}
		*next = *planned
		return nil
	})
	return err
}

// steer carries out the planner's steps while this node leads the control group.
func (c *Cluster) steer(ctx context.Context) {
	var last time.Time
	every(ctx, busyPlanInterval, func() {
		c.planning.Lock()
		defer c.planning.Unlock()
		state := c.state.Load()
		if g, _ := c.leadingControl(); g == nil || (!state.Busy() && time.Since(last) < planInterval) {
			return
		}
		last = time.Now()
		plan := control.MakePlan(state, c.observe(ctx, state))
		if plan.Next != nil {
			if err := c.commit(plan.Next); err != nil {
				c.log.Debug("cannot change the cluster's state", "error", err)
				return
			}
			c.logChanges(state, plan.Next)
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

// logChanges logs what an operator would want to find afterwards.
func (c *Cluster) logChanges(before, after *control.State) {
	for _, node := range before.Nodes {
		if after.Node(node.ID) == nil {
			c.log.Info("a node has left the cluster, and its copies are elsewhere", "node", node.ID.Short(), "addr", node.Addr)
		}
	}
	for _, job := range after.Jobs {
		if job.State.Final() && slices.ContainsFunc(before.Jobs, func(was control.Job) bool { return was.ID == job.ID && !was.State.Final() }) {
			c.log.Info("a job has ended", "job", job.ID, "summary", job.Summary, "state", job.State)
		}
	}
}

func (c *Cluster) requestHandover(ctx context.Context, h control.Handover) error {
	ctx, cancel := context.WithTimeout(ctx, leadTimeout)
	defer cancel()
	_, err := call(ctx, c, h.From, peer.KindLead, c.serveHandover, h)
	return err
}

func (c *Cluster) serveHandover(ctx context.Context, h control.Handover) (struct{}, error) {
	if route := c.Layout().Route(h.Shard); route != nil && route.Local != nil {
		return struct{}{}, route.Local.Group.HandOver(ctx, h.To)
	}
	return struct{}{}, group.ErrNotLeader
}
