package control

import (
	"cmp"
	"iter"
	"slices"
)

// spreadLeaders returns handovers that take leaders off the replicas that are going, and even
// out how many shards each node leads. It reports too whether they are even already.
func (p *planner) spreadLeaders() (handovers []Handover, even bool) {
	led, lagging := p.leaders(), false
	for _, t := range p.teams[1:] {
		p.expirePin(t)
		if t.head != nil && !t.exporting && !t.pinnedTo(t.head) {
			t.able = t.successors()
			lagging = lagging || (t.movable() && t.head.stays() && t.head.up && len(t.able) < len(t.keepers))
		}
	}
	for _, t := range p.teams[1:] {
		if len(t.able) > 0 && !slices.Contains(t.keepers, t.head) {
			led.move(step{t, t.head, led.idlest(t.able)})
		}
	}
	p.levelLeaders(led)

	most := 0
	for _, s := range p.usable {
		most = max(most, led.load(s))
		for _, t := range led[s.index] {
			if t.head != s {
				handovers = append(handovers, Handover{Shard: t.shard.ID, From: t.head.ID, To: s.ID})
			}
		}
	}
	slices.SortFunc(handovers, func(a, b Handover) int { return cmp.Compare(a.Shard, b.Shard) })
	// A gap that is left may only be waiting for a replica to catch up.
	return handovers, handovers == nil && (!lagging || most <= led.load(led.idlest(p.usable))+1)
}

func (p *planner) levelLeaders(led ledger) {
	b := balancer{ledger: led, sites: p.usable, takers: func(t *team, _ *site) iter.Seq[[]*site] {
		return func(yield func([]*site) bool) { yield(t.able) }
	}}
	for chain := b.nextChain(); chain != nil; chain = b.nextChain() {
		for _, s := range chain {
			led.move(s)
		}
	}
}

// leaders returns the shards that each site leads now.
func (p *planner) leaders() ledger {
	led := make(ledger, len(p.sites))
	for _, t := range p.teams[1:] {
		if t.head != nil {
			led.move(step{team: t, to: t.head})
		}
	}
	return led
}

func (l ledger) idlest(sites []*site) *site {
	return slices.MinFunc(sites, func(a, b *site) int { return cmp.Compare(l.load(a), l.load(b)) })
}

// successors returns the keepers that could lead now, the present leader included.
func (t *team) successors() []*site {
	able := make([]*site, 0, len(t.keepers))
	for _, s := range t.keepers {
		if seat, _ := t.leader.Seat(t.On(s.ID).Member); s.up && seat.Voter && seat.CaughtUp {
			able = append(able, s)
		}
	}
	return able
}

// expirePin clears a pin whose node is losing its copy, or has lost the leadership.
func (p *planner) expirePin(t *team) {
	pin := t.shard.Pin
	if pin.Node == "" {
		return
	}
	s := p.siteOf[pin.Node]
	if !slices.Contains(t.keepers, s) || (t.head != s && t.leader.Term > pin.Term) {
		t.shard.Pin = Pin{}
	}
}
