package control

import (
	"fmt"
	"slices"

	"github.com/flotilla-kv/flotilla/cluster/peer"
)

// A planner joins a state with what is observed, in a form that is quick to search. It points
// into the state's shards, so it is of no use once one has been added or removed.
type planner struct {
	*State
	observed *Observed

	sites   []*site
	siteOf  map[peer.NodeID]*site
	staying int       // How many sites are neither leaving nor lost.
	usable  []*site   // Those that can take a copy or a leader.
	inZone  [][]*site // The same, by zone.

	control *team
	teams   []*team // The control group's, and then each shard's.
	copies  ledger  // The shards that each site is to keep, retiring ones aside.
}

// A site is a node as the planner sees it.
type site struct {
	Node
	index int
	zone  int // Zero if it has none, which it then shares with nobody.
	up    bool
	lost  bool // It has been dead for so long that its copies are rebuilt.
	// How many joining replicas it holds, and how many it feeds as their leader.
	joining, feeding int
}

func (s *site) stays() bool { return !s.Leaving && !s.lost }

// A team is a group as the planner sees it.
type team struct {
	*Group
	shard  *Shard // Nil for the control group.
	want   int    // How many voters it should have.
	leader Leader
	head   *site // Where its leader is, or nil.
	// sure means that the leader has told the committed membership, and acts on the observed
	// state. One that acts on an older state might be about to change the membership.
	sure      bool
	exporting bool // It is the source of a running move.

	keepers      []*site // Where the voters that are to stay are, joining ones included.
	voters, live int     // How many replicas have a vote, and how many of those are up.
	busy         bool    // A change of members is under way.
	able         []*site // Where its leadership could go.
}

func (t *team) name() string {
	if t.shard == nil {
		return "the control group"
	}
	return fmt.Sprintf("shard %d", t.shard.ID)
}

func (t *team) retiring() bool { return t.shard != nil && t.shard.Retiring }

// working reports whether the group could commit a change of members.
func (t *team) working() bool { return t.head != nil && isMajority(t.live, t.voters) }

// movable reports whether a copy may be moved for the sake of balance.
func (t *team) movable() bool { return t.head != nil && t.live == t.voters && !t.retiring() }

func (t *team) pinnedTo(s *site) bool { return t.shard != nil && t.shard.Pin.Node == s.ID }

// crowding returns how many keepers share a zone with s, not counting the one at except.
func (t *team) crowding(s, except *site) (n int) {
	for _, k := range t.keepers {
		if k.zone == s.zone && k.zone != 0 && k != except {
			n++
		}
	}
	return n
}

func isMajority(part, whole int) bool { return part > whole/2 }

// newPlanner surveys s, which is the state with the observed version or its successor.
func newPlanner(s *State, o *Observed, version uint64) *planner {
	p := &planner{State: s, observed: o}
	p.surveySites()
	exporting := map[uint32]bool{}
	for _, move := range s.RunningMoves() {
		exporting[move.From] = true
	}
	teams := make([]team, 1+len(s.Shards))
	teams[0] = team{Group: &s.Control, want: s.ControlVoters()}
	for i := range s.Shards {
		shard := &s.Shards[i]
		teams[1+i] = team{Group: &shard.Group, shard: shard, want: s.Copies, exporting: exporting[shard.ID]}
	}
	for i := range teams {
		t := &teams[i]
		if leader, found := o.LeaderOf(t.Group); found {
			t.leader, t.head = leader, p.siteOf[leader.Node]
			t.sure = leader.Seats != nil && o.Reports[leader.Node].Version == version
		}
		p.teams = append(p.teams, t)
	}
	p.control = p.teams[0]
	return p
}

func (p *planner) surveySites() {
	// If most nodes seem dead, it is likelier that the rest are cut off from them.
	members, down := 0, 0
	for _, node := range p.Nodes {
		if !node.Leaving {
			members++
			if !p.observed.Up(node.ID) {
				down++
			}
		}
	}
	replacing := p.observed.ReplaceAfter > 0 && !isMajority(down, members)

	zones := map[string]int{"": 0}
	p.siteOf, p.inZone = make(map[peer.NodeID]*site, len(p.Nodes)), [][]*site{nil}
	for i, node := range p.Nodes {
		if _, known := zones[node.Zone]; !known {
			zones[node.Zone], p.inZone = len(p.inZone), append(p.inZone, nil)
		}
		_, answered := p.observed.Reports[node.ID]
		s := &site{
			Node: node, index: i, zone: zones[node.Zone], up: p.observed.Up(node.ID),
			lost: replacing && !answered && p.observed.DeadFor[node.ID] >= p.observed.ReplaceAfter,
		}
		p.sites, p.siteOf[node.ID] = append(p.sites, s), s
		if s.stays() {
			p.staying++
		}
		if s.stays() && s.up {
			p.usable = append(p.usable, s)
			p.inZone[s.zone] = append(p.inZone[s.zone], s)
		}
	}
}

// count works out where copies will be once the changes under way are complete.
func (p *planner) count() {
	p.copies = make(ledger, len(p.sites))
	for _, t := range p.teams {
		t.keepers = make([]*site, 0, t.want)
		for _, r := range t.Replicas {
			s := p.siteOf[r.Node]
			t.busy = t.busy || r.Joining || r.Outgoing || (r.Role == Leaving && t.shard != nil)
			switch {
			case r.Role != Voter:
				continue
			case r.Joining:
				t.noteJoining(s)
			case s.up:
				t.voters, t.live = t.voters+1, t.live+1
			default:
				t.voters++
			}
			if s.stays() && !r.Outgoing {
				p.reassign(step{team: t, to: s})
			}
		}
		t.busy = t.busy || t.voters > t.want
	}
}

func (t *team) noteJoining(s *site) {
	s.joining++
	if t.head != nil {
		t.head.feeding++
	}
}

// reassign counts a copy as being at its new place, without changing the state.
func (p *planner) reassign(s step) {
	t := s.team
	if i := slices.Index(t.keepers, s.from); i >= 0 {
		t.keepers[i] = s.to
	} else {
		t.keepers = append(t.keepers, s.to)
	}
	if t != p.control && !t.retiring() {
		p.copies.move(s)
	}
}
