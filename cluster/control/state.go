// Package control holds the control group's state, which says what the cluster should look
// like, and the planner, a pure function that takes it one step further.
package control

import (
	"cmp"
	"encoding/json"
	"iter"
	"slices"

	"github.com/flotilla-kv/flotilla/cluster/group"
	"github.com/flotilla-kv/flotilla/cluster/peer"
	"github.com/flotilla-kv/flotilla/fsm/acl"
	"github.com/flotilla-kv/flotilla/node/settings"
	"github.com/flotilla-kv/flotilla/slots"
)

// The bounds of a cluster.
const (
	MaxNodes  = 1000
	MaxShards = settings.MaxShards
	MaxCopies = settings.MaxCopies
	// minControlVoters lets the control group outlive a node even if shards have one copy.
	minControlVoters = 3
)

// A State is one version of the cluster's layout. Each entry of the control group is a whole
// State, so applying one has no behaviour that releases could differ in. A State that has
// been shared is never changed: change a Next.
type State struct {
	Cluster string `json:"cluster"`
	Version uint64 `json:"version"`
	Seed    uint64 `json:"seed"`   // Keys the hash tables of every shard.
	Copies  int    `json:"copies"` // How many voters each shard should have.

	Nodes   []Node  `json:"nodes"`
	Control Group   `json:"control"`
	Shards  []Shard `json:"shards"` // In ascending order of id.

	// Settings are the values that have been set for the whole cluster.
	Settings settings.Texts `json:"settings,omitempty"`

	Jobs []Job `json:"jobs,omitempty"`
	// Removed lists the latest nodes that an operator removed. They must not come back.
	Removed []peer.NodeID `json:"removed,omitempty"`

	Users acl.Stored `json:"users,omitempty"`

	// No id or number is ever used twice.
	NextReplica uint64 `json:"next_replica"`
	NextShard   uint32 `json:"next_shard"`
	NextJob     uint64 `json:"next_job"`
	NextMove    uint64 `json:"next_move"`
}

// A Node is a member of the cluster.
type Node struct {
	ID   peer.NodeID `json:"id"`
	Addr string      `json:"addr"` // The client address.
	Zone string      `json:"zone,omitempty"`
	Ports
	// Leaving means that its replicas are being moved away, after which it is forgotten.
	Leaving bool `json:"leaving,omitempty"`
	// Given are the changeable settings that its file and flags gave at its last start.
	Given settings.Texts `json:"given,omitempty"`
	// Own names those of them that are for it alone, and were edited after the last CONFIG SET.
	Own []string `json:"own,omitempty"`
}

// Ports are a node's optional ports, on the host of its client address. Zero means none.
type Ports struct {
	Standalone int `json:"standalone_port,omitempty"`
	Sentinel   int `json:"sentinel_port,omitempty"`
	// Exposed means that other machines can reach all its ports, so no user may be without a password.
	Exposed bool `json:"exposed,omitempty"`
}

// A Group lists the replicas that a Raft group should have. Its leader makes it so.
type Group struct {
	Founders []group.Member `json:"founders"`
	Replicas []Replica      `json:"replicas"`
}

// A Replica is a member of a group, and what it is meant to be.
type Replica struct {
	group.Member
	Role Role `json:"role"`
	// Joining marks a voter that its group has not given a vote yet.
	Joining bool `json:"joining,omitempty"`
	// Outgoing marks a voter that leaves once the joining one has its vote.
	Outgoing bool `json:"outgoing,omitempty"`
}

// A Role is what a replica is meant to be.
type Role string

// The roles. A leaving replica keeps running until its group has committed its removal.
const (
	Voter    Role = "voter"
	Observer Role = "observer" // It follows the control group without a vote.
	Leaving  Role = "leaving"
)

// A Shard is a group that serves slots.
type Shard struct {
	ID uint32 `json:"id"`
	Group
	Slots slots.Ranges `json:"slots"`
	// FirstSlots are the slots that the shard owned before the first entry of its log.
	FirstSlots slots.Ranges `json:"first_slots"`
	// MadeBy is the job that added the shard, if one did.
	MadeBy uint64 `json:"made_by,omitempty"`
	// Retiring means that it is removed once it owns no slots.
	Retiring bool `json:"retiring,omitempty"`
	Pin      Pin  `json:"pin,omitzero"`
}

// A Pin keeps a shard's leadership on the node that an operator chose, until that node loses it.
type Pin struct {
	Node peer.NodeID `json:"node"`
	// Term is that of the leader who was asked to hand over. It tells a handover that is yet
	// to happen from leadership that was lost again.
	Term uint64 `json:"term"`
}

// ControlVoters returns how many voters the control group should have, given enough nodes.
func (s *State) ControlVoters() int { return max(s.Copies, minControlVoters) }

func (s *State) addReplica(g *Group, node peer.NodeID, role Role) group.Member {
	member := group.Member{Node: node, Number: s.NextReplica}
	s.NextReplica++
	g.Replicas = append(g.Replicas, Replica{Member: member, Role: role})
	return member
}

// Encode returns the state as it is stored and replicated.
func (s *State) Encode() []byte {
	encoded, _ := json.Marshal(s) // Nothing in a State can fail to encode.
	return encoded
}

// Decode reads what Encode wrote.
func Decode(encoded []byte) (*State, error) {
	s := &State{}
	return s, json.Unmarshal(encoded, s)
}

// Next returns a copy of the state with the next version. It shares only settings and lists of
// slots and founders, which are replaced whole and never edited.
func (s *State) Next() *State {
	next := *s
	next.Version++
	next.Nodes, next.Shards = slices.Clone(s.Nodes), slices.Clone(s.Shards)
	next.Jobs, next.Removed = slices.Clone(s.Jobs), slices.Clone(s.Removed)
	for i := range next.Jobs {
		next.Jobs[i].Moves = slices.Clone(next.Jobs[i].Moves)
	}
	for g := range next.Groups() {
		g.Replicas = slices.Clone(g.Replicas)
	}
	return &next
}

// Groups yields the control group, and then each shard's.
func (s *State) Groups() iter.Seq[*Group] {
	return func(yield func(*Group) bool) {
		if !yield(&s.Control) {
			return
		}
		for i := range s.Shards {
			if !yield(&s.Shards[i].Group) {
				return
			}
		}
	}
}

// Node returns the member with that id, or nil.
func (s *State) Node(id peer.NodeID) *Node {
	if i := slices.IndexFunc(s.Nodes, func(n Node) bool { return n.ID == id }); i >= 0 {
		return &s.Nodes[i]
	}
	return nil
}

// Shard returns the shard with that id, or nil.
func (s *State) Shard(id uint32) *Shard {
	if i, found := slices.BinarySearchFunc(s.Shards, id, func(s Shard, id uint32) int { return cmp.Compare(s.ID, id) }); found {
		return &s.Shards[i]
	}
	return nil
}

// Admit makes a new node a member. A member that had its address is gone for good, since a
// node that loses its data folder comes back with a new id.
func (s *State) Admit(node Node) {
	for i := range s.Nodes {
		if s.Nodes[i].Addr == node.Addr {
			s.Nodes[i].Leaving = true
		}
	}
	s.Nodes = append(s.Nodes, node)
	s.welcome(node)
	s.addReplica(&s.Control, node.ID, Observer)
}

// On returns the group's replica on a node, or nil. It has at most one there.
func (g *Group) On(node peer.NodeID) *Replica {
	if i := slices.IndexFunc(g.Replicas, func(r Replica) bool { return r.Node == node }); i >= 0 {
		return &g.Replicas[i]
	}
	return nil
}

// Seats returns the membership that the group's leader should bring about.
func (g *Group) Seats() []group.Seat {
	var seats []group.Seat
	for _, r := range g.Replicas {
		if r.Role != Leaving {
			seats = append(seats, group.Seat{Member: r.Member, Voter: r.Role == Voter})
		}
	}
	return seats
}
