package cluster

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/flotilla-kv/flotilla/cluster/control"
)

// seekInterval is how often a node that has lost touch looks for its cluster.
const seekInterval = 500 * time.Millisecond

// Removed is closed once an operator has removed this node, which should then stop.
func (c *Cluster) Removed() <-chan struct{} { return c.removed }

func (c *Cluster) checkNotRemoved(state *control.State) error {
	if slices.Contains(state.Removed, c.self) {
		return fmt.Errorf("data folder %s is of a node that was removed from its cluster; delete the folder to join as a new node", c.cfg.Folder.Path())
	}
	return nil
}

// keepInTouch finds the cluster again when addresses have changed, or when the control group
// has stopped talking to this node. That happens once it has been replaced or removed.
func (c *Cluster) keepInTouch(ctx context.Context) {
	every(ctx, seekInterval, func() {
		state := c.state.Load()
		if slices.ContainsFunc(state.Nodes, func(n control.Node) bool { return !c.network.Reachable(n.ID) }) {
			greetings, _ := c.greetAll(ctx, c.started.Join)
			c.learnAddresses(greetings)
		}
		if r := c.controlReplica(); r != nil && !r.group.LeaderLost() {
			return
		}
		addrs := slices.Clone(c.started.Join)
		for _, node := range state.Nodes {
			if node.ID != c.self && c.network.Reachable(node.ID) {
				addrs = append(addrs, c.AddrOf(&node))
			}
		}
		for _, addr := range slices.Backward(addrs) {
			// A member is just given the state. One that was replaced is admitted again, with no copies.
			if latest, err := c.join(ctx, addr); err == nil && latest.Cluster == state.Cluster && latest.Version > state.Version {
				if err := c.adopt(latest); err != nil {
					c.cfg.Failed(err)
				}
				return
			}
		}
	})
}

func (c *Cluster) learnAddresses(greetings []greeting) {
	for _, g := range greetings {
		if g.Cluster == c.state.Load().Cluster && !c.network.Reachable(g.Node.ID) {
			c.network.Learn(g.Node.ID, g.Node.Addr)
		}
	}
}
