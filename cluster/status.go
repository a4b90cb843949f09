package cluster

import (
	"context"
	"fmt"

	"github.com/flotilla-kv/flotilla/client/api"
	"github.com/flotilla-kv/flotilla/cluster/control"
	"github.com/flotilla-kv/flotilla/cluster/peer"
	"github.com/flotilla-kv/flotilla/slots"
)

// Status asks every node how it is, and sums up the answers.
func (c *Cluster) Status(ctx context.Context) api.Status {
	layout := c.Layout()
	return c.sumUp(layout, c.observe(ctx, layout.State))
}

func (c *Cluster) sumUp(layout *Layout, observed *control.Observed) api.Status {
	state := layout.State
	s := summary{state: state, observed: observed, nodes: map[peer.NodeID]*api.Node{}}
	s.status = api.Status{Cluster: state.Cluster, Problems: []string{}, Nodes: make([]api.Node, len(state.Nodes))}
	for i, node := range state.Nodes {
		s.addNode(&s.status.Nodes[i], &node, c.AddrOf(&node))
		if c.shortages.has(node.ID) {
			s.problem(fmt.Sprintf("node %s has a disk that is nearly full", c.AddrOf(&node)))
		}
	}
	s.status.Control, _ = s.group("the control group", &state.Control, state.ControlVoters())
	for i := range layout.Routes {
		s.addShard(&layout.Routes[i])
	}
	s.status.Jobs = state.JobViews(s.observed)
	s.status.Healthy = len(s.status.Problems) == 0
	return s.status
}

type summary struct {
	state    *control.State
	observed *control.Observed
	status   api.Status
	nodes    map[peer.NodeID]*api.Node
}

func (s *summary) problem(text string) { s.status.Problems = append(s.status.Problems, text) }

func (s *summary) addNode(entry *api.Node, node *control.Node, addr string) {
	*entry = api.Node{ID: string(node.ID), Addr: addr, Zone: node.Zone, Up: s.observed.Up(node.ID)}
	s.nodes[node.ID] = entry
	report := s.observed.Reports[node.ID]
	for _, r := range report.Replicas {
		entry.Bytes += r.Bytes
	}
	switch {
	case node.Leaving:
		s.problem(fmt.Sprintf("node %s (%s) is leaving", addr, node.ID.Short()))
	case !entry.Up:
		s.problem(fmt.Sprintf("node %s is down", addr))
	case report.Version != s.state.Version:
		s.problem(fmt.Sprintf("node %s has another version of the cluster's layout", addr))
	}
}

func (s *summary) addShard(shard *Route) {
	entry := api.Shard{ID: shard.ID, Slots: append(slots.Ranges{}, shard.Slots...)}
	var leader control.Leader
	entry.Group, leader = s.group(fmt.Sprintf("shard %d", shard.ID), &shard.Group, s.state.Copies)
	entry.Keys, entry.Bytes = leader.Keys, leader.Bytes
	s.status.Shards = append(s.status.Shards, entry)

	if node := s.nodes[leader.Node]; node != nil {
		node.Leads++
	}
	for _, r := range shard.Replicas {
		s.nodes[r.Node].Copies++
	}
}

func (s *summary) group(name string, g *control.Group, copies int) (api.Group, control.Leader) {
	leader, found := s.observed.LeaderOf(g)
	entry := api.Group{Term: leader.Term, Replicas: []string{}}
	if found {
		entry.Leader = s.nodes[leader.Node].Addr
	} else {
		s.problem(name + " has no leader")
	}
	for _, r := range g.Replicas {
		addr := s.nodes[r.Node].Addr
		seat, _ := leader.Seat(r.Member)
		if seat.Voter || (leader.Seats == nil && r.Role == control.Voter) {
			entry.Replicas = append(entry.Replicas, addr)
			entry.Lag = max(entry.Lag, seat.Lag(leader.Applied))
		}
		switch {
		case !found || !s.observed.Up(r.Node):
		case r.Role == control.Leaving || seat.Voter != (r.Role == control.Voter):
			s.problem(fmt.Sprintf("%s is changing its copy on %s", name, addr))
		case !seat.CaughtUp:
			s.problem(fmt.Sprintf("%s has a copy on %s that is catching up", name, addr))
		}
	}
	if want := min(copies, len(s.state.Nodes)); len(entry.Replicas) < want {
		s.problem(fmt.Sprintf("%s has %d of %d copies", name, len(entry.Replicas), want))
	}
	return entry, leader
}
