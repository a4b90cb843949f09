package control

import (
	"iter"
	"slices"
)

// A step takes a group's copy, or its leadership, to a site. from is nil if nothing leaves.
type step struct {
	team     *team
	from, to *site
}

// A ledger lists the groups that each site has a copy of, or leads.
type ledger [][]*team

func (l ledger) load(s *site) int { return len(l[s.index]) }

func (l ledger) move(s step) {
	if s.from != nil {
		i := slices.Index(l[s.from.index], s.team)
		l[s.from.index] = slices.Delete(l[s.from.index], i, i+1)
	}
	l[s.to.index] = append(l[s.to.index], s.team)
}

// A balancer evens out a ledger. It only ever narrows a gap of two or more, so it comes to an
// end, and leaves an even ledger as it is. Where the busiest site cannot give to an idle one
// directly, it finds a chain of sites that each take one and give another.
type balancer struct {
	ledger
	sites []*site
	// takers yields lists of the sites that could take a group from another.
	takers  func(t *team, from *site) iter.Seq[[]*site]
	allows  func(step) bool // Nil allows all.
	prefers func(step) bool // Breaks ties. Nil prefers all.

	stuck []bool    // No chain starts at or passes through these sites.
	via   []arrival // How the current search reached each site.
}

type arrival struct {
	step
	preferred bool
}

// nextChain returns the next steps, the one to the idle site first, or nil if there are none.
// The caller enters them in the ledger.
func (b *balancer) nextChain() []step {
	if b.stuck == nil {
		b.stuck, b.via = make([]bool, len(b.ledger)), make([]arrival, len(b.ledger))
	}
	for {
		var busiest, idlest *site
		for _, s := range b.sites {
			if b.stuck[s.index] {
				continue
			}
			if busiest == nil || b.load(s) > b.load(busiest) {
				busiest = s
			}
			if idlest == nil || b.load(s) < b.load(idlest) {
				idlest = s
			}
		}
		if busiest == nil || b.load(busiest) < b.load(idlest)+2 {
			return nil
		}
		if chain := b.search(busiest, b.load(idlest)); chain != nil {
			return chain
		}
	}
}

// search looks breadth first for the shortest chain from busy. No site has less than least.
func (b *balancer) search(busy *site, least int) (chain []step) {
	clear(b.via)
	b.via[busy.index] = arrival{step{to: busy}, true}
	reached := []*site{busy}
	for i := 0; i < len(reached); i++ {
		known := len(reached)
		reached = b.reachFrom(reached[i], reached, least)
		var end *site
		for _, s := range reached[known:] {
			if end == nil || b.load(s) < b.load(end) || (b.load(s) == b.load(end) && !b.via[end.index].preferred) {
				end = s
			}
		}
		if end != nil && b.load(end)+2 <= b.load(busy) {
			for ; end != busy; end = b.via[end.index].from {
				chain = append(chain, b.via[end.index].step)
			}
			return chain
		}
	}
	for _, s := range reached {
		b.stuck[s.index] = true
	}
	return nil
}

// reachFrom appends the new sites that from could give to. It stops at one that none can beat.
func (b *balancer) reachFrom(from *site, reached []*site, least int) []*site {
	for _, t := range b.ledger[from.index] {
		for takers := range b.takers(t, from) {
			for _, to := range takers {
				via, s := &b.via[to.index], step{t, from, to}
				if via.preferred || b.stuck[to.index] || (via.to != nil && via.from != from) || (b.allows != nil && !b.allows(s)) {
					continue
				}
				if via.to == nil {
					reached = append(reached, to)
				}
				if *via = (arrival{s, b.prefers == nil || b.prefers(s)}); via.preferred && b.load(to) == least {
					return reached
				}
			}
		}
	}
	return reached
}
