package cluster

import (
	"github.com/flotilla-kv/flotilla/cluster/control"
	"github.com/flotilla-kv/flotilla/cluster/peer"
	"github.com/flotilla-kv/flotilla/cluster/shard"
	"github.com/flotilla-kv/flotilla/slots"
)

// A Layout is a state of the cluster, with the replicas that this node runs for it.
// It never changes.
type Layout struct {
	State *control.State
	// Routes has one for each shard, in the order of their ids.
	Routes []Route

	bySlot   [slots.Count]uint16
	replicas map[uint64]*replica
	local    []*shard.Shard
}

// A Route is the way to a shard.
type Route struct {
	*control.Shard
	// Local is this node's replica, or nil.
	Local *shard.Shard
}

func newLayout(state *control.State, self peer.NodeID, replicas map[uint64]*replica) *Layout {
	l := &Layout{State: state, replicas: replicas}
	for i := range state.Shards {
		route := Route{Shard: &state.Shards[i]}
		if r := l.replicaOf(&route.Group, self); r != nil {
			route.Local, l.local = r.shard, append(l.local, r.shard)
		}
		l.Routes = append(l.Routes, route)
		for _, r := range route.Slots {
			for slot := r[0]; slot <= r[1]; slot++ {
				l.bySlot[slot] = uint16(i)
			}
		}
	}
	return l
}

func (l *Layout) replicaOf(g *control.Group, self peer.NodeID) *replica {
	if placed := g.On(self); placed != nil {
		return l.replicas[placed.Number]
	}
	return nil
}

func (l *Layout) close() {
	for _, r := range l.replicas {
		r.close()
	}
}

// RouteOf returns the route to the shard that owns a slot.
func (l *Layout) RouteOf(slot uint16) *Route { return &l.Routes[l.bySlot[slot]] }

// Layout returns the current layout.
func (c *Cluster) Layout() *Layout { return c.layout.Load() }

// Ready reports whether this node can serve the shard's requests now.
func (r *Route) Ready() bool { return r.Local != nil && r.Local.Ready() }

// Leader returns the node that clients are told leads a shard, and whether that is more than
// a guess. During an election it is the last leader, so that no slot is ever unassigned.
func (c *Cluster) Leader(r *Route) (node peer.NodeID, known bool) {
	if hint := c.gossip.Leader(r.ID); r.On(hint.Node) != nil {
		return hint.Node, true
	}
	return r.Replicas[0].Node, false
}

// Redirect returns the address of another node that leads a shard, or "" if there is none
// that is worth sending a client to.
func (c *Cluster) Redirect(r *Route) string {
	leader, known := c.Leader(r)
	if !known || leader == c.self || !c.network.Reachable(leader) || (r.Local != nil && r.Local.Group.LeaderLost()) {
		return ""
	}
	return c.network.AddrOf(leader)
}

// Led returns the routes of the shards that clients are told this node leads.
func (c *Cluster) Led() []*Route {
	var led []*Route
	layout := c.Layout()
	for i := range layout.Routes {
		if leader, _ := c.Leader(&layout.Routes[i]); leader == c.self {
			led = append(led, &layout.Routes[i])
		}
	}
	return led
}

// A Master is a node as Redis clients see it: it owns the slots of all the shards it leads.
// They cannot cope with an address that is master of some slots and replica of others.
type Master struct {
	ID    peer.NodeID
	Addr  string
	Slots slots.Ranges
	Up    bool
}

// Masters returns the nodes that are up or still hold slots, and whether every shard's leader
// is known.
func (c *Cluster) Masters() (masters []Master, known bool) {
	layout, held := c.Layout(), map[peer.NodeID]*slots.Set{}
	known = true
	for i := range layout.Routes {
		leader, leaderKnown := c.Leader(&layout.Routes[i])
		if known = known && leaderKnown; held[leader] == nil {
			held[leader] = &slots.Set{}
		}
		held[leader].Add(layout.Routes[i].Slots...)
	}
	for _, node := range layout.State.Nodes {
		m := Master{ID: node.ID, Addr: c.addrOf(&node), Up: c.network.Reachable(node.ID)}
		if set := held[node.ID]; set != nil {
			m.Slots = set.Ranges()
		}
		if m.Up || m.Slots != nil {
			masters = append(masters, m)
		}
	}
	return masters, known
}

func (c *Cluster) addrOf(node *control.Node) string {
	if addr := c.network.AddrOf(node.ID); addr != "" {
		return addr
	}
	return node.Addr
}
