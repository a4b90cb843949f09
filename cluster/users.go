package cluster

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/flotilla-kv/flotilla/cluster/control"
	"github.com/flotilla-kv/flotilla/cluster/signal"
	"github.com/flotilla-kv/flotilla/fsm/acl"
)

// Users returns the users that are in force. The pointer is another only if they are.
func (c *Cluster) Users() *acl.Users { return c.users.Load() }

// setUsers puts users in force. It fails if they would leave this node open to the network.
func (c *Cluster) setUsers(stored acl.Stored) error {
	if c.Users() != nil && slices.EqualFunc(stored, c.storedUsers, slices.Equal) {
		return nil
	}
	users, err := stored.Load()
	if err != nil {
		return fmt.Errorf("reading the cluster's users: %w", err)
	}
	if name, open := users.Open(); open && c.started.Exposed() {
		return fmt.Errorf("--bind %s lets other machines in, and the user %s has no password: "+
			"set requirepass, or have ACL users with passwords and the default user off", c.started.Bind, name)
	}
	c.storedUsers = stored
	c.users.Store(&users)
	c.cfg.Enforce(users)
	return nil
}

// catchUpWithUsers adopts the latest state that the greetings show, as a password may have been
// changed while this node was down. If the cluster has passwords, it goes on asking until it has
// heard from a node that is running, or from a majority.
func (c *Cluster) catchUpWithUsers(ctx context.Context, greetings []greeting) error {
	logged := false
	for started := time.Now(); ; {
		for _, g := range greetings {
			if g.State != nil && g.State.Cluster == c.state.Load().Cluster {
				if err := c.adopt(g.State); err != nil {
					return err
				}
			}
		}
		if len(c.storedUsers) == 0 || c.heardEnough(greetings) {
			return nil
		}
		if !logged && time.Since(started) > quietWait {
			logged = true
			c.log.Warn("waiting for other nodes, to learn whether the passwords have changed")
		}
		if err := signal.Sleep(ctx, greetInterval); err != nil {
			return err
		}
		greetings = c.greetKnown(ctx)
	}
}

func (c *Cluster) heardEnough(greetings []greeting) bool {
	state := c.state.Load()
	var nodes, voters, allVoters int
	for _, node := range state.Nodes {
		i := slices.IndexFunc(greetings, func(g greeting) bool { return g.Node.ID == node.ID && g.Cluster == state.Cluster })
		if i >= 0 && greetings[i].Running {
			return true
		}
		heard, seat := i >= 0 || node.ID == c.self, state.Control.On(node.ID)
		if heard {
			nodes++
		}
		if seat != nil && seat.Role == control.Voter {
			if allVoters++; heard {
				voters++
			}
		}
	}
	return nodes > len(state.Nodes)/2 || voters > allVoters/2
}

// greetKnown greets the nodes on the list and in the state, and asks for any later state.
func (c *Cluster) greetKnown(ctx context.Context) []greeting {
	state, addrs := c.state.Load(), slices.Clone(c.started.Join)
	for _, node := range state.Nodes {
		if node.ID != c.self && !slices.Contains(addrs, node.Addr) {
			addrs = append(addrs, node.Addr)
		}
	}
	greetings, _ := c.knockAll(ctx, addrs, knock{Cluster: state.Cluster, After: state.Version})
	return greetings
}
