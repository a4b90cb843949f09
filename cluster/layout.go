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
