package cluster

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"

	"github.com/flotilla-kv/flotilla/cluster/control"
	"github.com/flotilla-kv/flotilla/cluster/peer"
	"github.com/flotilla-kv/flotilla/cluster/shard"
	"github.com/flotilla-kv/flotilla/failpoint"
	"github.com/flotilla-kv/flotilla/fsm/codec"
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
	Move  uint64       `json:"move"`
	To    uint32       `json:"to"`
	Slots slots.Ranges `json:"slots"`
}

// announceHandover tells every node, or those without a copy of the target would send clients by
// way of the source. One that misses it has it from the control group later.
func (c *Cluster) announceHandover(h handover) {
	message, _ := json.Marshal(h) // It holds only numbers.
	c.network.TellAll(peer.KindMoved, message)
	c.noteHandover(h)
}

func (c *Cluster) serveMoved(_ context.Context, h handover) (struct{}, error) {
	if !h.Slots.Valid() {
		return struct{}{}, codec.ErrCorrupt
	}
	c.noteHandover(h)
	return struct{}{}, nil
}

func (c *Cluster) noteHandover(h handover) {
	failpoint.Reach("handover@" + c.network.SelfAddr())
	c.mu.Lock()
	defer c.mu.Unlock()
	c.handovers[h.Move] = h
	if layout := c.Layout(); layout.Routes != nil {
		c.setLayout(layout.State, layout.replicas)
	}
}

// setLayout makes and announces a new layout. The caller holds c.mu.
func (c *Cluster) setLayout(state *control.State, replicas map[uint64]*replica) {
	maps.DeleteFunc(c.handovers, func(move uint64, _ handover) bool { return move < state.NextMove && runningJob(state, move) == nil })
	moves := slices.Sorted(maps.Keys(c.handovers))
	// News of a handover may come before the state that has its target.
	moves = slices.DeleteFunc(moves, func(move uint64) bool { return state.Shard(c.handovers[move].To) == nil })
	l := &Layout{State: state, replicas: replicas}
	for i := range state.Shards {
		route := Route{Shard: &state.Shards[i], Slots: state.Shards[i].Slots}
		if r := l.replicaOf(&route.Group, c.self); r != nil {
			route.Local, l.local = r.shard, append(l.local, r.shard)
		}
		for _, move := range moves {
			if h := c.handovers[move]; h.To == route.ID {
				route.Slots = route.Slots.With(h.Slots)
			} else {
				route.Slots = route.Slots.Without(h.Slots)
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
