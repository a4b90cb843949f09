package cluster

import (
	"github.com/flotilla-kv/flotilla/cluster/control"
	"github.com/flotilla-kv/flotilla/cluster/peer"
	"github.com/flotilla-kv/flotilla/slots"
)

// Leader returns the node that clients are told leads a shard, and whether that is more than
// a guess. During an election it is the last leader, so that no slot is ever unassigned.
func (c *Cluster) Leader(r *Route) (node peer.NodeID, known bool) {
	if hint := c.gossip.Leader(r.ID); r.On(hint.Node) != nil {
		return hint.Node, true
	}
	return r.Replicas[0].Node, false
}

// Term returns the latest term in which a shard is known to have had a leader.
func (c *Cluster) Term(r *Route) uint64 { return c.gossip.Leader(r.ID).Term }

// Redirect returns the address of another node that leads a shard, or "" if there is none
// that is worth sending a client to.
//
// Redirects must not go in circles, as clients follow only a few. So a leader is named only once
// it has said itself that it is ready. It has then applied every handover to its shard, and knows
// of no earlier leader, so it serves the client, holds it, or sends it on to something later.
func (c *Cluster) Redirect(r *Route) string {
	hint := c.gossip.Leader(r.ID)
	if r.On(hint.Node) == nil || hint.Node == c.self || !c.network.Reachable(hint.Node) {
		return ""
	}
	// In a later term this replica may be the next leader, and the last would send clients back.
	if r.Local != nil && (r.Local.Group.Term() > hint.Term || r.Local.Group.LeaderLost()) {
		return ""
	}
	return c.network.AddrOf(hint.Node)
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

// Masters returns the nodes that are up or still hold slots, and whether every slot's leader
// is known.
func (c *Cluster) Masters() (masters []Master, known bool) {
	layout, held := c.Layout(), map[peer.NodeID]*slots.Set{}
	known = true
	for i := range layout.Routes {
		if len(layout.Routes[i].Slots) == 0 {
			continue // A new shard's first election is no outage.
		}
		leader, leaderKnown := c.Leader(&layout.Routes[i])
		if known = known && leaderKnown; held[leader] == nil {
			held[leader] = &slots.Set{}
		}
		held[leader].Add(layout.Routes[i].Slots...)
	}
	for _, node := range layout.State.Nodes {
		m := Master{ID: node.ID, Addr: c.AddrOf(&node), Up: c.network.Reachable(node.ID)}
		if set := held[node.ID]; set != nil {
			m.Slots = set.Ranges()
		}
		if m.Up || m.Slots != nil {
			masters = append(masters, m)
		}
	}
	return masters, known
}

// AddrOf returns a node's client address.
func (c *Cluster) AddrOf(node *control.Node) string {
	if addr := c.network.AddrOf(node.ID); addr != "" {
		return addr
	}
	return node.Addr
}

// Covered returns the shards that a command for a whole node is about: all that have slots
// if its client is wide, and otherwise those that the node leads.
func (c *Cluster) Covered(wide bool) (routes []*Route) {
	if !wide {
		return c.Led()
	}
	for layout, i := c.Layout(), 0; i < len(layout.Routes); i++ {
		if len(layout.Routes[i].Slots) > 0 {
			routes = append(routes, &layout.Routes[i])
		}
	}
	return routes
}

// LiveLeader returns a shard's last known leader, and whether this node can vouch for it.
func (c *Cluster) LiveLeader(route *Route) (leader peer.Leader, alive bool) {
	if leader = c.gossip.Leader(route.ID); leader.Node != c.self {
		return leader, c.stillLeads(route, leader)
	}
	// A later term means a handover or an election, whose winner is about to be known.
	return leader, route.Local != nil && (route.Local.Group.Term() > leader.Term || route.Ready()) && route.Local.Group.ReachesMajority()
}
