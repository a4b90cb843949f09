package cluster

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/flotilla-kv/flotilla/cluster/control"
	"github.com/flotilla-kv/flotilla/cluster/group"
	"github.com/flotilla-kv/flotilla/cluster/peer"
	"github.com/flotilla-kv/flotilla/cluster/signal"
	"github.com/flotilla-kv/flotilla/fsm/resp"
)

// amendTimeout bounds each half of an amendment: committing it, and hearing that it is in force.
const amendTimeout = 10 * time.Second

const (
	errAmendUnknown resp.Error = "UNCERTAIN the change may or may not have been made"
	errAmendDown    resp.Error = "CLUSTERDOWN the control group has no leader, which takes a majority of its voters"
)

type amendRequest struct {
	control.Amendment
	// From brings the sender's report, which a leader cannot yet ask a node that has just started for.
	From   peer.NodeID    `json:"from"`
	Report control.Report `json:"report"`
}

// Amend has the control group's leader edit the state, and returns once every live node has the
// result in force. Its errors are replies for a client: after all but UNCERTAIN, nothing has changed.
func (c *Cluster) Amend(ctx context.Context, a control.Amendment) error {
	version, err := submit(ctx, c, peer.KindAmend, c.serveAmend, amendRequest{Amendment: a, From: c.self, Report: c.report()})
	if err != nil {
		return err
	}
	return onEveryLiveNode(ctx, c, peer.KindAwait, c.serveAwait, version)
}

// submit has the control group's leader run serve, which is registered for kind, and returns a
// committed version that shows the change.
func submit[Request any](ctx context.Context, c *Cluster, kind peer.Kind,
	serve func(context.Context, Request) (verdict, error), request Request,
) (uint64, error) {
	calling, cancel := context.WithTimeout(ctx, amendTimeout)
	defer cancel()
	var v verdict
	err := c.whileLeaderless(ctx, func() (again bool, err error) {
		leader := c.controlLeader()
		if !c.network.Reachable(leader) {
			return true, errAmendDown
		}
		switch v, err = call(calling, c, leader, kind, serve, request); {
		case err != nil:
			return false, errAmendUnknown
		case v.Again:
			return true, errAmendDown
		case v.Refusal != "":
			return false, resp.Error(v.Refusal)
		}
		return false, nil
	})
	if errors.Is(err, context.Canceled) {
		err = errAmendDown
	}
	return v.Version, err
}

func (c *Cluster) serveAmend(ctx context.Context, request amendRequest) (verdict, error) {
	c.planning.Lock()
	defer c.planning.Unlock()
	g, _ := c.leadingControl()
	if g == nil {
		return verdict{Again: true}, nil
	}
	// A deposed leader could find nothing to change in a state that is no longer the latest.
	if _, err := g.Confirm(); err != nil {
		return verdict{Again: true}, nil //nolint:nilerr // An error would mean an unknown outcome.
	}
	state := c.state.Load()
	observed := c.observe(ctx, state)
	observed.Reports[request.From] = request.Report
	next, err := control.Amend(state, observed, request.Amendment)
	if err != nil {
		return verdict{Refusal: err.Error()}, nil //nolint:nilerr // As above.
	} else if next == nil {
		return verdict{Version: state.Version}, nil
	}
	if err = c.commit(next); errors.Is(err, group.ErrUnknown) {
		return verdict{}, err
	}
	return verdict{Version: next.Version, Again: err != nil}, nil
}

// serveAwait returns once this node acts on a version of the state, or a later one.
func (c *Cluster) serveAwait(ctx context.Context, version uint64) (struct{}, error) {
	ctx, cancel := context.WithTimeout(ctx, amendTimeout)
	defer cancel()
	for {
		changed := c.Changed()
		if c.Layout().State.Version >= version {
			return struct{}{}, nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return struct{}{}, ctx.Err()
		}
	}
}

// onEveryLiveNode calls each node, this one included, until it has answered without an error or is
// found to be down. The handler serve, registered for kind, waits for a committed change to be in force.
func onEveryLiveNode[Request any](ctx context.Context, c *Cluster, kind peer.Kind,
	serve func(context.Context, Request) (struct{}, error), request Request,
) error {
	ctx, cancel := context.WithTimeout(ctx, amendTimeout)
	defer cancel()
	var calls errgroup.Group
	for _, node := range c.state.Load().Nodes {
		calls.Go(func() error {
			for {
				if _, err := call(ctx, c, node.ID, kind, serve, request); err == nil || !c.isLive(ctx, &node) {
					return nil
				}
				if signal.Sleep(ctx, leaderlessPause) != nil {
					return resp.Error(fmt.Sprintf("UNCERTAIN the change is stored, but %s has not confirmed that it is in force", c.AddrOf(&node)))
				}
			}
		})
	}
	return calls.Wait()
}

// isLive reports whether a node may be serving clients. One without a link has either just
// started or just stopped, and gossip takes seconds to tell which, so it is asked.
func (c *Cluster) isLive(ctx context.Context, node *control.Node) bool {
	if c.network.Reachable(node.ID) {
		return true
	}
	if c.gossip.DeadFor(node.ID) > 0 {
		return false
	}
	g, err := c.greet(ctx, c.AddrOf(node), knock{})
	return err == nil && g.Node.ID == node.ID && g.Running
}
