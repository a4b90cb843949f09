package cluster

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/flotilla-kv/flotilla/client/api"
	"github.com/flotilla-kv/flotilla/cluster/control"
	"github.com/flotilla-kv/flotilla/cluster/group"
	"github.com/flotilla-kv/flotilla/cluster/peer"
)

const (
	// leaderlessTimeout is how long an admin call waits for the leader that it needs.
	leaderlessTimeout = 3 * time.Second
	leaderlessPause   = 50 * time.Millisecond
)

// ErrChangeUnknown means that a change may or may not have been started.
var ErrChangeUnknown = errors.New("the change may or may not have been started; see `flotilla cluster jobs`")

// A verdict is the control leader's answer to a change.
type verdict struct {
	Plan    api.Plan `json:"plan"`
	Version uint64   `json:"version"` // Of the first state that shows the change.
	Refusal string   `json:"refusal,omitempty"`
	Again   bool     `json:"again,omitempty"` // Nothing was done, but another try may work.
}

// Change has the control group's leader plan an operator's change and, unless it is a dry
// run, start it.
func (c *Cluster) Change(ctx context.Context, change api.Change) (api.Plan, error) {
	var v verdict
	err := c.whileLeaderless(ctx, func() (again bool, err error) {
		leader := c.controlLeader()
		if !c.network.Reachable(leader) {
			return true, errors.New("the control group has no leader, which takes a majority of its voters")
		}
		if v, err = call(ctx, c, leader, peer.KindChange, c.serveChange, change); err != nil {
			return change.DryRun, ErrChangeUnknown
		} else if v.Refusal != "" {
			return v.Again, errors.New(v.Refusal)
		}
		return false, nil
	})
	if err == nil { // So that this node's next status shows the job.
		_ = c.whileLeaderless(ctx, func() (bool, error) { return c.Layout().State.Version < v.Version, nil })
	}
	return v.Plan, err
}

func (c *Cluster) serveChange(ctx context.Context, change api.Change) (verdict, error) {
	if g, _ := c.leadingControl(); g == nil {
		return verdict{Refusal: errNotControlLeader.Error(), Again: true}, nil
	}
	c.planning.Lock()
	defer c.planning.Unlock()
	state := c.state.Load()
	plan, steps, err := control.Submit(state, c.observe(ctx, state), change, time.Now())
	v := verdict{Plan: plan}
	if err == nil && !change.DryRun && steps.Next != nil {
		if v.Version, err = steps.Next.Version, c.commit(steps.Next); errors.Is(err, group.ErrUnknown) {
			return v, err
		}
		v.Again = err != nil
	}
	if err == nil && !change.DryRun {
		for _, h := range steps.Handovers {
			err = errors.Join(err, c.handOver(ctx, h))
		}
	}
	if err != nil {
		v.Refusal = err.Error()
	}
	return v, nil
}

// handOver returns once a shard has the leader that an operator asked for.
func (c *Cluster) handOver(ctx context.Context, h control.Handover) error {
	if err := c.requestHandover(ctx, h); err != nil {
		return fmt.Errorf("shard %d was not handed over: %w", h.Shard, err)
	}
	return c.whileLeaderless(ctx, func() (bool, error) {
		state := c.state.Load()
		if route := c.Layout().Route(h.Shard); route != nil {
			if leader, _ := c.observe(ctx, state).LeaderOf(&route.Group); leader.Node == h.To {
				return false, nil
			}
		}
		return true, fmt.Errorf("%s did not win shard %d's election", c.network.AddrOf(h.To), h.Shard)
	})
}

// whileLeaderless calls try until that says not to, or for as long as an election may take.
// It returns the last error.
func (c *Cluster) whileLeaderless(ctx context.Context, try func() (again bool, err error)) error {
	for deadline := time.Now().Add(leaderlessTimeout); ; {
		changed := c.Changed()
		again, err := try()
		if !again || time.Now().After(deadline) {
			return err
		}
		select {
		case <-changed:
		case <-time.After(leaderlessPause):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// call has a node run the handler serve, which it has registered for kind. It may be this node.
func call[Request, Reply any](ctx context.Context, c *Cluster, node peer.NodeID, kind peer.Kind,
	serve func(context.Context, Request) (Reply, error), request Request,
) (Reply, error) {
	if node == c.self {
		return serve(ctx, request)
	}
	return peer.CallJSON[Reply](ctx, c.network.Link(node), kind, request)
}
