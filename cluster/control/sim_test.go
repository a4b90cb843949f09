package control_test

import (
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/client/api"
	"github.com/flotilla-kv/flotilla/cluster/control"
	"github.com/flotilla-kv/flotilla/cluster/group"
	"github.com/flotilla-kv/flotilla/cluster/peer"
	"github.com/flotilla-kv/flotilla/fsm"
	"github.com/flotilla-kv/flotilla/slots"
)

const (
	tick         = time.Second
	replaceTicks = 40
	controlID    = math.MaxUint32
	keysPerSlot  = 10
	bytesPerKey  = 100
)

// A sim is a cluster whose groups elect leaders, change members and move slots as real ones
// do, each node acting on the latest state that has reached it.
type sim struct {
	t     testing.TB
	rng   *rand.Rand
	now   int
	state *control.State
	// lag is the chance that a node, a group or a report makes no progress in a tick.
	lag float64

	nodes  map[peer.NodeID]*simNode
	order  []*simNode
	groups map[uint32]*simGroup
	// paused holds slot moves at the phase that they have reached.
	paused bool
	last   *control.Observed
}

type simNode struct {
	control.Node
	view    *control.State
	dead    bool
	forGood bool
	diedAt  int
}

type simGroup struct {
	id     uint32
	seats  []group.Seat
	leader *group.Member
	term   uint64
	owned  slots.Ranges
	move   control.MoveReport
}

// newSim founds a cluster whose nodes take the zones in turn.
func newSim(t testing.TB, seed uint64, nodes, shards, copies int, zones ...string) *sim {
	s := &sim{t: t, rng: rand.New(rand.NewPCG(seed, 0)), nodes: map[peer.NodeID]*simNode{}, groups: map[uint32]*simGroup{}}
	var founders []control.Node
	for i := range nodes {
		zone := ""
		if zones != nil {
			zone = zones[i%len(zones)]
		}
		founders = append(founders, s.newNode(zone).Node)
	}
	s.adopt(control.Found("cluster", 1, founders, shards, copies))
	for _, n := range s.order {
		n.view = s.state
	}
	for s.advance(); len(s.groups[controlID].seats) < nodes; {
		s.advance()
	}
	return s
}

func (s *sim) newNode(zone string) *simNode {
	i := len(s.order)
	n := &simNode{Node: control.Node{ID: peer.NodeID(fmt.Sprintf("n%03d", i)), Addr: fmt.Sprintf("host%d:6379", i), Zone: zone}}
	s.nodes[n.ID], s.order = n, append(s.order, n)
	return n
}

func (s *sim) join(zone string) *simNode {
	n := s.newNode(zone)
	s.admit(n)
	return n
}

func (s *sim) admit(n *simNode) {
	next := s.state.Next()
	next.Admit(n.Node)
	s.state, n.view = next, next
}

func (s *sim) kill(n *simNode) { n.dead, n.diedAt = true, s.now }

func (s *sim) lags() bool { return s.lag > 0 && s.rng.Float64() < s.lag }

func groupIn(state *control.State, id uint32) *control.Group {
	if id == controlID {
		return &state.Control
	}
	if shard := state.Shard(id); shard != nil {
		return &shard.Group
	}
	return nil
}

func groupIDs(state *control.State) []uint32 {
	ids := []uint32{controlID}
	for i := range state.Shards {
		ids = append(ids, state.Shards[i].ID)
	}
	return ids
}

// adopt commits a state, and starts the groups that are new in it.
func (s *sim) adopt(state *control.State) {
	s.state = state
	for _, id := range groupIDs(state) {
		if s.groups[id] != nil {
			continue
		}
		g := &simGroup{id: id}
		for _, m := range groupIn(state, id).Founders {
			g.seats = append(g.seats, group.Seat{Member: m, Voter: true})
		}
		if s.groups[id] = g; id != controlID {
			g.owned = state.Shard(id).FirstSlots
		}
	}
	maps.DeleteFunc(s.groups, func(id uint32, _ *simGroup) bool { return groupIn(state, id) == nil })
}

func (s *sim) runs(g *simGroup, m group.Member) bool {
	n := s.nodes[m.Node]
	placed := groupIn(n.view, g.id)
	return !n.dead && placed != nil && slices.ContainsFunc(placed.Replicas, func(r control.Replica) bool { return r.Number == m.Number })
}

func (g *simGroup) seat(m group.Member) *group.Seat {
	for i := range g.seats {
		if g.seats[i].Number == m.Number {
			return &g.seats[i]
		}
	}
	return nil
}

// majority reports whether most of the voters, but for the one numbered without, count.
func (g *simGroup) majority(without uint64, counts func(group.Member) bool) bool {
	margin := 0
	for _, seat := range g.seats {
		switch {
		case !seat.Voter || seat.Number == without:
		case counts(seat.Member):
			margin++
		default:
			margin--
		}
	}
	return margin > 0
}

func (s *sim) elect(g *simGroup) {
	runs := func(m group.Member) bool { return s.runs(g, m) }
	quorate := g.majority(0, runs)
	if !quorate || (g.leader != nil && !runs(*g.leader)) {
		g.leader = nil
	}
	if g.leader != nil || !quorate || s.lags() {
		return
	}
	first := s.rng.IntN(len(g.seats)) * int(min(g.term, 1))
	for i := range g.seats {
		if s.handOver(g, g.seats[(first+i)%len(g.seats)].Member) {
			return
		}
	}
}

func (s *sim) handOver(g *simGroup, to group.Member) bool {
	if seat := g.seat(to); seat == nil || !seat.Voter || !s.runs(g, to) {
		return false
	}
	g.leader, g.term = &to, g.term+1
	return true
}

// converge makes the change that group.Converge would, and reports whether there was one.
func (s *sim) converge(g *simGroup) bool {
	view := s.nodes[g.leader.Node].view
	wanted := &simGroup{seats: groupIn(view, g.id).Seats()}
	reachable := func(m group.Member) bool { return !s.nodes[m.Node].dead }
	promoting := false
	for _, want := range wanted.seats {
		switch seat := g.seat(want.Member); {
		case seat == nil:
			g.seats = append(g.seats, group.Seat{Member: want.Member})
			return true
		case want.Voter && !seat.Voter && s.runs(g, want.Member) && !s.lags():
			seat.Voter = true
			return true
		case want.Voter && !seat.Voter && reachable(want.Member):
			promoting = true
		}
	}
	for i, seat := range g.seats {
		want := wanted.seat(seat.Member)
		stays := seat.Number >= view.NextReplica || (want != nil && (want.Voter || !seat.Voter))
		if stays || (seat.Voter && (promoting || !g.majority(seat.Number, reachable))) {
			continue
		}
		switch {
		case seat.Member == *g.leader:
			return slices.ContainsFunc(wanted.seats, func(w group.Seat) bool { return w.Voter && s.handOver(g, w.Member) })
		case want != nil:
			g.seats[i].Voter = false
		default:
			g.seats = slices.Delete(g.seats, i, i+1)
		}
		return true
	}
	return false
}

func (s *sim) carryOut(job *control.Job, move *control.Move) {
	from, to := s.groups[move.From], s.groups[move.To]
	if from.leader == nil || to.leader == nil || s.lags() {
		return
	}
	keys := int64(move.Slots.Len()) * keysPerSlot
	switch {
	case from.move.ID != move.ID:
		require.Greater(s.t, move.ID, max(from.move.ID, to.move.ID))
		progress := api.Progress{Keys: keys / 2, Bytes: keys / 2 * bytesPerKey, TotalKeys: keys, TotalBytes: keys * bytesPerKey}
		from.move = control.MoveReport{ID: move.ID, Phase: fsm.Exporting, Progress: progress}
		to.move = control.MoveReport{ID: move.ID, Phase: fsm.Staging}
	case s.paused:
	case from.move.Phase == fsm.Exporting && job.State == api.JobCancelling:
		from.move.Phase = fsm.Aborted
	case from.move.Phase == fsm.Exporting:
		require.Empty(s.t, move.Slots.Without(from.owned), "a shard is to give slots that it does not own")
		from.move.Phase, from.owned = fsm.Released, from.owned.Without(move.Slots)
		from.move.Progress.Keys, from.move.Progress.Bytes = keys, keys*bytesPerKey
	case from.move.Phase == fsm.Aborted:
		to.move.Phase = fsm.Aborted
	case to.move.Phase == fsm.Staging:
		to.move.Phase, to.owned = fsm.Accepted, to.owned.With(move.Slots)
	}
}

// advance lets a tick pass for everything but the planner.
func (s *sim) advance() {
	s.now++
	for _, n := range s.order {
		switch {
		case n.dead || s.lags():
		case n.view.Node(n.ID) != nil:
			n.view = s.state
		case !slices.Contains(s.state.Removed, n.ID) && s.groups[controlID].leader != nil:
			s.admit(n)
		}
	}
	for _, id := range groupIDs(s.state) {
		g := s.groups[id]
		s.elect(g)
		for again := g.leader != nil && !s.lags(); again; {
			again = s.converge(g) && id == controlID && s.rng.IntN(16) > 0
		}
	}
	for job, move := range s.state.RunningMoves() {
		s.carryOut(job, move)
	}
}

func (s *sim) observe() *control.Observed {
	o := &control.Observed{Reports: map[peer.NodeID]control.Report{}, DeadFor: map[peer.NodeID]time.Duration{}, ReplaceAfter: replaceTicks * tick}
	for _, member := range s.state.Nodes {
		if n := s.nodes[member.ID]; !n.dead {
			o.Reports[n.ID] = control.Report{Addr: n.Addr, Zone: n.Zone, Version: n.view.Version, Replicas: map[uint64]control.ReplicaReport{}}
		} else if s.now > n.diedAt {
			o.DeadFor[n.ID] = time.Duration(s.now-n.diedAt) * tick
		}
	}
	for _, g := range s.groups {
		if g.leader == nil || !o.Up(g.leader.Node) {
			continue
		}
		report := control.ReplicaReport{Keys: g.owned.Len() * keysPerSlot, Move: g.move}
		report.Bytes, report.Leading, report.Term = int64(report.Keys)*bytesPerKey, true, g.term
		report.Seats = make([]group.SeatStatus, len(g.seats))
		for i, seat := range g.seats {
			report.Seats[i] = group.SeatStatus{Seat: seat, CaughtUp: seat.Voter && s.runs(g, seat.Member)}
		}
		o.Reports[g.leader.Node].Replicas[g.leader.Number] = report
	}
	return o
}

// observeLate is observe with some reports a tick old, and a few lost.
func (s *sim) observeLate() *control.Observed {
	fresh, last := s.observe(), s.last
	s.last = fresh
	late := *fresh
	late.Reports = maps.Clone(fresh.Reports)
	for _, node := range s.state.Nodes {
		if last == nil || !s.lags() {
			continue
		}
		if old, answered := last.Reports[node.ID]; answered && s.rng.IntN(20) > 0 {
			late.Reports[node.ID] = old
		} else {
			delete(late.Reports, node.ID)
		}
	}
	return &late
}

// step lets a tick pass, and reports whether the planner then found anything to do.
func (s *sim) step() bool {
	s.advance()
	observed := s.observeLate()
	if s.groups[controlID].leader == nil {
		return true
	}
	plan := control.MakePlan(s.state, observed)
	s.checkPlan(plan, observed)
	s.execute(plan)
	return plan.Next != nil || plan.Handovers != nil
}

func (s *sim) execute(plan control.Plan) {
	for _, h := range plan.Handovers {
		if g := s.groups[h.Shard]; g.leader != nil && g.leader.Node == h.From && !s.lags() {
			s.handOver(g, s.state.Shard(h.Shard).On(h.To).Member)
		}
	}
	if plan.Next != nil {
		s.adopt(plan.Next)
	}
}

func (s *sim) submit(change api.Change) (api.Plan, error) {
	reply, plan, err := control.Submit(s.state, s.observe(), change, time.Unix(int64(s.now), 0).UTC())
	s.execute(plan)
	return reply, err
}

func (s *sim) must(change api.Change) api.Plan {
	s.t.Helper()
	reply, err := s.submit(change)
	require.NoError(s.t, err)
	return reply
}

func (s *sim) run(ticks int) {
	for range ticks {
		s.step()
	}
}

func (s *sim) until(condition func() bool) {
	s.t.Helper()
	for start := s.now; !condition(); s.step() {
		if s.now-start > 3000 {
			require.FailNow(s.t, "the cluster does not get there", "%+v\n%.4000s", s.state.JobViews(s.observe()), s.state.Encode())
		}
	}
}

// settle runs until the planner has had nothing to do for longer than any change takes.
func (s *sim) settle() {
	s.t.Helper()
	lag, quiet := s.lag, 0
	s.lag = 0
	s.until(func() bool {
		if quiet++; s.step() {
			quiet = 0
		}
		return quiet == 4
	})
	s.lag = lag
}
