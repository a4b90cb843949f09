package control

import (
	"cmp"
	"iter"
	"slices"
)

// A joining replica is sent a whole snapshot, so each node has only a few to do with at a time.
const (
	maxJoining = 4 // On one node.
	maxFeeding = 8 // In the groups that one node leads.
)

// placeCopies starts the changes of members that are due: first those that restore copies, then
// those that spread zones, then those that even out nodes. It reports whether none is left.
func (p *planner) placeCopies() (even bool) {
	for _, need := range []func(*team) (step, bool){p.missingCopy, p.betterZone} {
		wanted := false
		for _, t := range p.teams {
			if s, found := need(t); found {
				if wanted = true; canStart(s) {
					p.start(s)
				}
			}
		}
		if wanted {
			return false
		}
	}
	// Waiting for the best step, rather than taking another, keeps a copy from moving twice.
	b := p.copyBalancer((*team).movable)
	for chain := b.nextChain(); chain != nil; chain = b.nextChain() {
		if slices.ContainsFunc(chain, func(s step) bool { return !canStart(s) }) {
			return false
		}
		for _, s := range chain {
			if !canStart(s) { // An earlier step has taken its group, or its leader's last turn.
				return false
			}
			p.start(s)
		}
	}
	return !slices.ContainsFunc(p.teams, func(t *team) bool { return t.busy || t.head == nil || t.retiring() })
}

func canStart(s step) bool {
	t := s.team
	return t.sure && !t.busy && s.to.joining < maxJoining && t.head.feeding < maxFeeding
}

func (p *planner) start(s step) {
	t := s.team
	if t.On(s.to.ID) == nil {
		p.addReplica(t.Group, s.to.ID, Voter)
	}
	joiner := t.On(s.to.ID)
	joiner.Role, joiner.Joining, t.busy = Voter, true, true
	if s.from != nil {
		t.On(s.from.ID).Outgoing = true
	}
	t.noteJoining(s.to)
	p.reassign(s)
}

// lacksCopy reports whether a group is short of a copy that some member could hold.
func (p *planner) lacksCopy(t *team) bool { return len(t.keepers) < min(t.want, p.staying) }

func (p *planner) missingCopy(t *team) (step, bool) {
	if !p.lacksCopy(t) || !t.working() {
		return step{}, false
	}
	to := p.bestSite(t, nil)
	return step{team: t, to: to}, to != nil
}

// betterZone returns a step that takes a copy from a group's most crowded zone to an emptier one.
func (p *planner) betterZone(t *team) (step, bool) {
	if len(p.inZone) == 1 || len(t.keepers) < 2 || !t.movable() {
		return step{}, false
	}
	from := slices.MaxFunc(t.keepers, func(a, b *site) int {
		return cmp.Or(t.crowding(a, a)-t.crowding(b, b), bit(t.pinnedTo(b))-bit(t.pinnedTo(a)), p.copies.load(a)-p.copies.load(b))
	})
	crowding := t.crowding(from, from)
	for zone := 0; crowding > 0 && zone < len(p.inZone); zone++ {
		kept := 0
		for _, k := range t.keepers {
			kept += bit(k.zone == zone)
		}
		if kept < len(p.inZone[zone]) && (zone == 0 || kept < crowding) {
			return step{t, from, p.bestSite(t, from)}, true
		}
	}
	return step{}, false
}

// bestSite returns where a group's next copy should go, once the one at leaving has gone, or nil.
func (p *planner) bestSite(t *team, leaving *site) (best *site) {
	var lowest [3]int
	for _, s := range p.usable {
		cost := [3]int{t.crowding(s, leaving), p.copies.load(s), s.joining}
		if (best == nil || slices.Compare(cost[:], lowest[:]) < 0) && !slices.Contains(t.keepers, s) {
			best, lowest = s, cost
		}
	}
	return best
}

// copyBalancer evens out the copies of the movable groups, never at the cost of their zones.
func (p *planner) copyBalancer(movable func(*team) bool) *balancer {
	return &balancer{
		ledger: p.copies, sites: p.usable, prefers: canStart,
		takers: func(t *team, from *site) iter.Seq[[]*site] {
			return func(yield func([]*site) bool) {
				if !movable(t) || t.pinnedTo(from) {
					return
				}
				crowding := t.crowding(from, from)
				for _, zone := range p.inZone {
					if len(zone) > 0 && t.crowding(zone[0], from) <= crowding && !yield(zone) {
						return
					}
				}
			}
		},
		allows: func(s step) bool { return !slices.Contains(s.team.keepers, s.to) },
	}
}

// fill counts a group as having all the copies that it can, and returns where the new ones are.
func (p *planner) fill(t *team) (added []*site) {
	for len(t.keepers) < t.want {
		to := p.bestSite(t, nil)
		if to == nil {
			break
		}
		p.reassign(step{team: t, to: to})
		added = append(added, to)
	}
	return added
}

// level counts the copies of the movable groups as evened out, and returns how many that moves.
func (p *planner) level(movable func(*team) bool) (moved int) {
	b := p.copyBalancer(movable)
	for chain := b.nextChain(); chain != nil; chain = b.nextChain() {
		for _, s := range chain {
			p.reassign(s)
			moved++
		}
	}
	return moved
}
