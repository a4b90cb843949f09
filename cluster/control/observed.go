package control

import (
	"slices"
	"time"

	"github.com/flotilla-kv/flotilla/client/api"
	"github.com/flotilla-kv/flotilla/cluster/group"
	"github.com/flotilla-kv/flotilla/cluster/peer"
	"github.com/flotilla-kv/flotilla/fsm"
	"github.com/flotilla-kv/flotilla/node/settings"
)

// A Report is a node's account of itself.
type Report struct {
	Addr     string `json:"addr"`
	Zone     string `json:"zone"`
	Version  uint64 `json:"version"`  // Of the state that its replicas act on.
	Retiring bool   `json:"retiring"` // It is about to stop.
	// Given are the changeable settings that its file and flags give.
	Given settings.Texts `json:"given,omitempty"`
	Ports
	// Replicas are those that it runs, by number.
	Replicas map[uint64]ReplicaReport `json:"replicas"`
}

// A ReplicaReport is a replica's account of itself.
type ReplicaReport struct {
	group.Status
	Keys  int        `json:"keys"`
	Bytes int64      `json:"bytes"`
	Move  MoveReport `json:"move,omitzero"`
}

// A MoveReport describes the latest move that a shard's log has seen.
type MoveReport struct {
	ID    uint64    `json:"id"`
	Phase fsm.Phase `json:"phase"`
	// Progress, and why the last try failed if it did, come from the source's leader alone.
	Progress api.Progress `json:"progress,omitzero"`
	Error    string       `json:"error,omitempty"`
}

// Observed is what the cluster looks like, as opposed to what it should.
type Observed struct {
	// Reports has those of the nodes that answered.
	Reports map[peer.NodeID]Report
	// DeadFor says how long gossip has held each node dead. A live one is absent.
	DeadFor map[peer.NodeID]time.Duration
	// ReplaceAfter is how long a node may be dead before its copies are rebuilt elsewhere.
	// Zero means for ever.
	ReplaceAfter time.Duration
}

// Up reports whether a node is alive, answering and not about to stop.
func (o *Observed) Up(node peer.NodeID) bool {
	report, answered := o.Reports[node]
	return answered && !report.Retiring && o.DeadFor[node] == 0
}

// A Leader is a group's leader, with its report.
type Leader struct {
	Node peer.NodeID
	ReplicaReport
}

// LeaderOf returns the leader of a group, if it has one that answered.
func (o *Observed) LeaderOf(g *Group) (leader Leader, found bool) {
	for _, r := range g.Replicas {
		if report := o.Reports[r.Node].Replicas[r.Number]; report.Leading && report.Term > leader.Term {
			leader, found = Leader{r.Node, report}, true
		}
	}
	return leader, found
}

// Seat returns a member's committed seat, as far as the leader has told.
func (l *Leader) Seat(m group.Member) (group.SeatStatus, bool) {
	if i := slices.IndexFunc(l.Seats, func(s group.SeatStatus) bool { return s.Member == m }); i >= 0 {
		return l.Seats[i], true
	}
	return group.SeatStatus{}, false
}
