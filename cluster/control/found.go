package control

import (
	"slices"

	"github.com/flotilla-kv/flotilla/cluster/peer"
	"github.com/flotilla-kv/flotilla/slots"
)

// Found returns the first state of a cluster. Slots are split evenly, and copies and leaders are
// placed where the planner would leave them.
func Found(cluster string, seed uint64, nodes []Node, shards, copies int) *State {
	s := &State{Cluster: cluster, Version: 1, Seed: seed, Copies: copies, Nodes: nodes, NextReplica: 1, NextJob: 1, NextMove: 1}
	allUp := &Observed{Reports: map[peer.NodeID]Report{}}
	for _, node := range nodes {
		allUp.Reports[node.ID] = Report{}
		s.welcome(node)
	}
	p := newPlanner(s, allUp, s.Version)
	p.count()
	s.addFounders(&s.Control, p.fill(p.control))
	for _, node := range nodes {
		if s.Control.On(node.ID) == nil {
			s.addReplica(&s.Control, node.ID, Observer)
		}
	}
	s.addShards(allUp, shards, 0)
	for i, r := range slots.Split(shards) {
		s.Shards[i].Slots, s.Shards[i].FirstSlots = slots.Ranges{r}, slots.Ranges{r}
	}
	return s
}

// addShards adds n shards without slots for a job, and returns them. Some node must be usable.
// Each one's first replica, which wins its first election, is on a node that leads few.
func (s *State) addShards(o *Observed, n int, job uint64) []Shard {
	p := newPlanner(s, o, s.Version)
	p.count()
	teams := make([]*team, n)
	for i := range teams {
		teams[i] = &team{want: s.Copies}
		p.fill(teams[i])
	}
	p.level(func(t *team) bool { return t.Group == nil })

	led := p.leaders()
	for _, t := range teams {
		t.able = t.keepers
		led.move(step{team: t, to: led.idlest(t.able)})
	}
	p.levelLeaders(led)
	for _, first := range p.usable {
		for _, t := range led[first.index] {
			if i := slices.Index(t.able, first); i >= 0 {
				t.keepers = slices.Concat(t.able[i:], t.able[:i])
			}
		}
	}

	for _, t := range teams {
		shard := Shard{ID: s.NextShard, MadeBy: job}
		s.addFounders(&shard.Group, t.keepers)
		s.Shards = append(s.Shards, shard)
		s.NextShard++
	}
	return s.Shards[len(s.Shards)-n:]
}

func (s *State) addFounders(g *Group, sites []*site) {
	for _, site := range sites {
		g.Founders = append(g.Founders, s.addReplica(g, site.ID, Voter))
	}
}
