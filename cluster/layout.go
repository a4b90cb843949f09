package cluster

import (
	"cmp"
	"maps"
	"slices"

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
	// Slots are the shard's as far as this node knows, which may be ahead of the state.
	Slots slots.Ranges
	// Local is this node's replica, or nil.
	Local *shard.Shard
}

// A handover is a move that this node knows to be over before the control group does. Clients
// must not wait for that: it takes a while, and the control group may be down.
type handover struct {
	to    uint32
	slots slots.Ranges
}

func (c *Cluster) noteHandover(move uint64, h handover) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.handovers[move] = h
	if layout := c.Layout(); layout.Routes != nil {
		c.setLayout(layout.State, layout.replicas)
	}
}

// setLayout makes and announces a new layout. The caller holds c.mu.
func (c *Cluster) setLayout(state *control.State, replicas map[uint64]*replica) {
	maps.DeleteFunc(c.handovers, func(move uint64, _ handover) bool { return move < state.NextMove && runningJob(state, move) == nil })
	moves := slices.Sorted(maps.Keys(c.handovers))
	l := &Layout{State: state, replicas: replicas}
	for i := range state.Shards {
		route := Route{Shard: &state.Shards[i], Slots: state.Shards[i].Slots}
		if r := l.replicaOf(&route.Group, c.self); r != nil {
			route.Local, l.local = r.shard, append(l.local, r.shard)
		}
		for _, move := range moves {
			if h := c.handovers[move]; h.to == route.ID {
				route.Slots = route.Slots.With(h.slots)
			} else {
				route.Slots = route.Slots.Without(h.slots)
			}
		}
		l.Routes = append(l.Routes, route)
		for _, r := range route.Slots {
			for slot := r[0]; slot <= r[1]; slot++ {
				l.bySlot[slot] = uint16(i)
			}
		}
	}
	c.layout.Store(l)
	c.network.Changed.Raise()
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

// Route returns the route to the shard with an id, or nil.
func (l *Layout) Route(id uint32) *Route {
	if i, found := slices.BinarySearchFunc(l.Routes, id, func(r Route, id uint32) int { return cmp.Compare(r.ID, id) }); found {
		return &l.Routes[i]
	}
	return nil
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

// Term returns the latest term in which a shard is known to have had a leader.
func (c *Cluster) Term(r *Route) uint64 { return c.gossip.Leader(r.ID).Term }

// Redirect returns the address of another node that leads a shard, or "" if there is none
// that is worth sending a client to.
func (c *Cluster) Redirect(r *Route) string {
	hint := c.gossip.Leader(r.ID)
	if r.On(hint.Node) == nil || hint.Node == c.self || !c.network.Reachable(hint.Node) {
		return ""
	}
	// In a later term this replica may be the next leader, and the last would send clients back.
	if r.Local != nil && (r.Local.Group.Term() > hint.Term || r.Local.Group.LeaderLost()) {
		return ""
	}
	if c.mayHaveAccepted(r) {
		return ""
	}
	return c.network.AddrOf(hint.Node)
}

// mayHaveAccepted reports whether slots of a shard are moving to one that is electing a leader,
// with a replica here. That replica may lead next without having applied the handover yet, and
// the source would send clients straight back.
func (c *Cluster) mayHaveAccepted(source *Route) bool {
	layout := c.Layout()
	for _, move := range layout.State.RunningMoves() {
		target := layout.Route(move.To)
		if move.From == source.ID && target != nil && target.Local != nil && target.Local.Group.Term() > c.gossip.Leader(target.ID).Term {
			return true
		}
	}
	return false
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
