package group

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hashicorp/raft"

	"github.com/flotilla-kv/flotilla/cluster/peer"
)

const (
	// caughtUpEntries is how far behind a member may be, and still be promoted or made leader.
	caughtUpEntries = 64
	changeTimeout   = 2 * time.Second
)

// A Member is one replica of a group. Its number is never used again in the cluster: an
// emptied replica that kept its old identity would vote a second time, and for anyone.
type Member struct {
	Node   peer.NodeID `json:"node"`
	Number uint64      `json:"number"`
}

// A Seat is a member's place in the group.
type Seat struct {
	Member
	Voter bool `json:"voter"`
}

// id serves as the Raft address too. Real addresses are looked up when dialling.
func (m Member) id() raft.ServerID { return raft.ServerID(fmt.Sprintf("%s/%d", m.Node, m.Number)) }

func memberOf(id raft.ServerID) Member {
	node, numberText, _ := strings.Cut(string(id), "/")
	number, _ := strconv.ParseUint(numberText, 10, 64)
	return Member{Node: peer.NodeID(node), Number: number}
}

// seats returns the latest membership, which Raft acts on even before it is committed.
func (g *Group) seats() []Seat {
	servers := g.raft.GetConfiguration().Configuration().Servers
	seats := make([]Seat, len(servers))
	for i, server := range servers {
		seats[i] = Seat{Member: memberOf(server.ID), Voter: server.Suffrage == raft.Voter}
	}
	return seats
}

// voters returns the other voters, and how many of them make a majority with this replica.
func (g *Group) voters() (others []Member, needed int) {
	seats := g.seats()
	others = make([]Member, 0, len(seats))
	voting := 0
	for _, seat := range seats {
		if seat.Voter && seat.Member == g.self {
			voting = 1
		} else if seat.Voter {
			others = append(others, seat.Member)
		}
	}
	return others, (len(others)+voting)/2 + 1 - voting
}

// Converge makes at most one change that brings the membership closer to wanted, if this
// replica leads. Members with numbers from unknown on are newer than wanted, and left alone.
//
// A member joins without a vote and gets it once it has caught up, and no voter leaves while
// a wanted one that can be reached is still without its vote.
func (g *Group) Converge(ctx context.Context, wanted []Seat, unknown uint64) error {
	term, leading := g.Leading()
	if !leading {
		return nil
	}
	change := g.nextChange(ctx, wanted, unknown)
	if change == nil {
		return nil
	}
	g.mu.Lock()
	g.changing++
	g.mu.Unlock()
	done := make(chan error, 1)
	go func() { // A future may never be answered if Raft shuts down, so nobody waits for this.
		done <- change().Error()
		g.mu.Lock()
		g.changing--
		g.mu.Unlock()
	}()
	select {
	case err := <-done:
		return err
	case <-time.After(changeTimeout):
		return fmt.Errorf("a change of members in term %d has not been committed yet", term)
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (g *Group) nextChange(ctx context.Context, wanted []Seat, unknown uint64) func() raft.IndexFuture {
	seats := g.seats()
	seatOf := func(in []Seat, m Member) (Seat, bool) {
		if i := slices.IndexFunc(in, func(s Seat) bool { return s.Member == m }); i >= 0 {
			return in[i], true
		}
		return Seat{}, false
	}
	promoting := false
	for _, want := range wanted {
		id := want.id()
		switch seat, seated := seatOf(seats, want.Member); {
		case !seated:
			return func() raft.IndexFuture { return g.raft.AddNonvoter(id, raft.ServerAddress(id), 0, changeTimeout) }
		case want.Voter && !seat.Voter && g.caughtUp(ctx, want.Member):
			return func() raft.IndexFuture { return g.raft.AddVoter(id, raft.ServerAddress(id), 0, changeTimeout) }
		case want.Voter && !seat.Voter && g.host.network.Reachable(want.Node):
			promoting = true
		}
	}
	for _, seat := range seats {
		want, isWanted := seatOf(wanted, seat.Member)
		stays := seat.Number >= unknown || (isWanted && (want.Voter || !seat.Voter))
		if stays || (seat.Voter && (promoting || !g.canSpare(seat.Member))) {
			continue
		}
		switch {
		case seat.Member == g.self:
			g.StepDown(ctx, func(m Member) bool { want, _ := seatOf(wanted, m); return want.Voter })
			return nil
		case isWanted:
			return func() raft.IndexFuture { return g.raft.DemoteVoter(seat.id(), 0, changeTimeout) }
		default:
			return func() raft.IndexFuture { return g.raft.RemoveServer(seat.id(), 0, changeTimeout) }
		}
	}
	return nil
}

// ReachesMajority reports whether this node's links to a majority of the voters are up.
func (g *Group) ReachesMajority() bool { return g.canSpare(Member{}) }

// canSpare reports whether a majority of the other voters could be reached without voter.
func (g *Group) canSpare(voter Member) bool {
	left, reachable := 0, 0
	for _, seat := range g.seats() {
		if seat.Voter && seat.Member != voter {
			left++
			if g.host.network.Reachable(seat.Node) {
				reachable++
			}
		}
	}
	return reachable > left/2
}

// caughtUp reports whether a member has applied nearly all that this replica has.
func (g *Group) caughtUp(ctx context.Context, m Member) bool {
	applied := g.Applied()
	view, err := g.poll(ctx, m)
	return err == nil && !view.Retiring && view.Applied > 0 && view.Applied+caughtUpEntries >= applied
}
