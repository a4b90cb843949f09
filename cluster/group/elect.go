package group

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"github.com/flotilla-kv/flotilla/cluster/peer"
)

// Left to itself, Raft takes two or three times its timeout to replace a leader. So the
// followers watch for themselves. Once a majority has lost the leader, the one with the best
// log starts the election at once. This only affects how soon: Raft still counts the votes.
const (
	// silenceTimeout is how long a leader may be silent while its link stays up.
	silenceTimeout = 500 * time.Millisecond
	// settleTime lets a dead leader's last entries land, so that the logs compared are final.
	settleTime = 10 * time.Millisecond
	// startupGrace is how long a replica that has just started waits to hear from a leader.
	startupGrace = 100 * time.Millisecond

	pollTimeout     = 100 * time.Millisecond
	handoverTimeout = 500 * time.Millisecond
)

// contact tracks what a replica has heard from leaders, and from candidates that it voted for.
type contact struct {
	mu     sync.Mutex
	last   time.Time
	busy   int // Calls that Raft is still working on. The sender waits for those.
	leader Member
	term   uint64
}

func (c *contact) start() { c.last = time.Now().Add(startupGrace - silenceTimeout) }

func (c *contact) begin() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.busy++
}

// end finishes a call. If it came from the current leader, it reports whether that is news.
func (c *contact) end(from []byte, term, currentTerm uint64) (leader Member, news bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.busy--; term < currentTerm {
		return Member{}, false
	}
	c.last = time.Now()
	// A vote can be noted after its winner's first call, and must not hide the leader all term.
	if news = term > c.term; news || c.leader == (Member{}) {
		c.leader, c.term = memberOf(raft.ServerID(from)), term
	}
	return c.leader, news
}

// latest returns the leader last heard from, if there is one, and its term.
func (c *contact) latest() (leader Member, term uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.leader, c.term
}

// voted gives a candidate its time to win.
func (c *contact) voted() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.last, c.leader = time.Now(), Member{}
}

// untilLeaderLost returns how long this follower may yet wait for its leader, which is not
// positive if it has given the leader up.
func (g *Group) untilLeaderLost() time.Duration {
	c := &g.contact
	c.mu.Lock()
	defer c.mu.Unlock()
	patience := silenceTimeout
	if c.leader != (Member{}) && !g.host.network.Reachable(c.leader.Node) {
		patience = settleTime
	}
	if g.raft.State() == raft.Leader {
		c.last, c.leader = time.Now(), Member{}
	}
	if c.busy > 0 {
		return patience
	}
	return patience - time.Since(c.last)
}

// LeaderLost reports whether this replica follows a leader that seems to be gone.
func (g *Group) LeaderLost() bool { return g.untilLeaderLost() <= 0 }

// Following reports whether this replica is a follower that hears from its leader.
func (g *Group) Following() bool {
	leader, _ := g.contact.latest()
	return leader != (Member{}) && !g.LeaderLost()
}

func (g *Group) watchLeader() {
	for pause := settleTime; ; {
		linksChanged := g.host.network.Changed.Next()
		wait := g.untilLeaderLost()
		switch {
		case wait > 0:
			pause = settleTime
		case g.shouldCampaign():
			g.campaigned.Store(new(time.Now()))
			_, _ = g.transport.deliver(&raft.TimeoutNowRequest{RPCHeader: g.transport.header}, nil)
			g.contact.voted()
			wait = silenceTimeout
		default:
			wait, pause = pause, min(pause+settleTime, pollTimeout)
		}
		select {
		case <-time.After(wait):
		case <-linksChanged:
		case <-g.ctx.Done():
			return
		}
	}
}

// A view is a replica's answer to a poll.
type view struct {
	LeaderLost bool   `json:"leader_lost"`
	Follower   bool   `json:"follower"` // Only a follower can be made to start an election.
	LastTerm   uint64 `json:"last_term"`
	LastIndex  uint64 `json:"last_index"`
	Applied    uint64 `json:"applied"`
	Retiring   bool   `json:"retiring"`
	// Campaigning means that it has just started an election, which a second one would split.
	Campaigning bool `json:"campaigning"`
}

func (g *Group) view() view {
	v := view{LeaderLost: g.LeaderLost(), Follower: g.raft.State() == raft.Follower, Applied: g.Applied(), Retiring: g.unfitToLead()}
	v.LastTerm, v.LastIndex = g.lastEntry()
	if at := g.campaigned.Load(); at != nil {
		v.Campaigning = !v.Follower && time.Since(*at) < silenceTimeout
	}
	return v
}

func (g *Group) poll(ctx context.Context, m Member) (view, error) {
	ctx, cancel := context.WithTimeout(ctx, pollTimeout)
	defer cancel()
	return peer.CallJSON[view](ctx, g.host.network.Link(m.Node), peer.KindPoll, m.Number)
}

// shouldCampaign reports whether a majority has lost the leader, and no voter is better placed
// than this one: by its log, and then by its place in the list of members.
func (g *Group) shouldCampaign() bool {
	mine, seats := g.view(), g.seats()
	rank := slices.Index(seats, Seat{g.self, true})
	if rank < 0 || !mine.Follower {
		return false
	}
	views := make([]view, len(seats))
	var polls sync.WaitGroup
	for i, seat := range seats {
		if seat.Voter && i != rank {
			polls.Go(func() { views[i], _ = g.poll(g.ctx, seat.Member) })
		}
	}
	polls.Wait()

	_, needed := g.voters()
	for i, v := range views {
		if v.Campaigning {
			return false
		} else if !v.LeaderLost {
			continue
		}
		order := cmp.Or(cmp.Compare(v.LastTerm, mine.LastTerm), cmp.Compare(v.LastIndex, mine.LastIndex))
		if order > 0 || (order == 0 && i < rank && v.Follower) {
			return false
		}
		needed--
	}
	return needed <= 0 && g.LeaderLost()
}

// StepDown hands leadership to the first voter that suits and will take it.
func (g *Group) StepDown(ctx context.Context, suits func(Member) bool) {
	others, _ := g.voters()
	for _, m := range others {
		if suits(m) && g.HandOver(ctx, m.Node) == nil {
			g.cfg.Log.Info("handed over leadership", "to", m.Node.Short())
			return
		}
	}
}

// HandOver makes the voter on a node the leader. Proposals wait meanwhile, and then get
// ErrNotLeader. Raft's own transfer is not used, as an interrupted one can leave a replica
// refusing all writes whenever it next leads.
func (g *Group) HandOver(ctx context.Context, node peer.NodeID) error {
	term, leading := g.Leading()
	if !leading {
		return ErrNotLeader
	}
	others, _ := g.voters()
	i := slices.IndexFunc(others, func(m Member) bool { return m.Node == node })
	if i < 0 {
		return errors.New("the node has no other voter of the group")
	}
	if g.Hurry(); !g.caughtUp(ctx, others[i]) {
		return errors.New("the node is down, stopping or still catching up")
	}

	g.proposing.Lock()
	defer g.proposing.Unlock()
	if g.raft.CurrentTerm() != term { // Another handover came first. This one would unseat its winner.
		return ErrNotLeader
	}
	ctx, cancel := context.WithTimeout(ctx, handoverTimeout)
	defer cancel()
	err := until(ctx, func() bool {
		g.mu.Lock()
		defer g.mu.Unlock()
		return g.matchOf(others[i], term) >= g.raft.LastIndex()
	})
	if err == nil {
		request := &raft.TimeoutNowRequest{RPCHeader: g.transport.header}
		err = callRaft(ctx, g.transport, others[i], peer.KindElect, request, &raft.TimeoutNowResponse{})
	}
	if err != nil {
		return err
	}
	return until(ctx, func() bool { return g.raft.CurrentTerm() != term })
}

// until waits for a condition of Raft's that it gives no signal for.
func until(ctx context.Context, condition func() bool) error {
	for ticks := time.Tick(time.Millisecond); !condition(); {
		select {
		case <-ticks:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}
