package cluster

import (
	"context"
	"slices"
)

// CaughtUp reports whether every group that this node is in has a leader that answers, and this
// node's copy has applied what a leader had at some moment since the copy was started. That moment
// is the first call to find a leader, so a copy that keeps pace gets there under any load.
func (c *Cluster) CaughtUp(ctx context.Context) bool {
	layout := c.Layout()
	state := layout.State
	own := layout.replicaOf(&state.Control, c.self)
	stopped := func(number uint64) bool { return layout.replicas[number] == nil } // It is about to start again.
	if own == nil || slices.ContainsFunc(replicaNumbers(state, c.self), stopped) {
		return false
	}
	observed := c.observe(ctx, state)
	var reached []bool
	for g := range state.Groups() {
		r := layout.replicaOf(g, c.self)
		if r == nil {
			continue
		}
		leader, found := observed.LeaderOf(g)
		if found {
			r.goal.CompareAndSwap(0, leader.Applied)
		}
		if found && r == own {
			// An older layout may lack some of the node's groups.
			c.goalVersion.CompareAndSwap(0, observed.Reports[leader.Node].Version)
		}
		reached = append(reached, found && r.group.Applied() >= r.goal.Load() && !g.On(c.self).Joining)
	}
	return !slices.Contains(reached, false) && state.Version >= c.goalVersion.Load() && !c.host.Retiring()
}
