// Package api holds the wire types of Flotilla's admin calls. Each call is a subcommand of
// FLOTILLA on the client port, and its reply is one of these in JSON.
package api

import "github.com/flotilla-kv/flotilla/slots"

// Status is the reply to FLOTILLA STATUS.
type Status struct {
	// Healthy means that every node is up, and that every group has a leader and all its
	// copies, caught up. Otherwise Problems says what is wrong.
	Healthy  bool     `json:"healthy"`
	Problems []string `json:"problems"`
	Cluster  string   `json:"cluster"`
	Nodes    []Node   `json:"nodes"`
	Shards   []Shard  `json:"shards"`
	Control  Group    `json:"control"`
	// Jobs are those that are running and the latest that have ended, oldest first.
	Jobs []Job `json:"jobs"`
}

// A Node is one Flotilla process.
type Node struct {
	ID   string `json:"id"`
	Addr string `json:"addr"` // The client address.
	Zone string `json:"zone"`
	Up   bool   `json:"up"`
	// Leads and Copies count the shards that it leads, and that it holds a copy of.
	Leads  int `json:"leads"`
	Copies int `json:"copies"`
	// Bytes estimates the memory that the data of those copies takes.
	Bytes int64 `json:"bytes"`
}

// A Group is a Raft group.
type Group struct {
	// Leader is the leader's client address, or "" if there is none.
	Leader string `json:"leader"`
	// Replicas are the client addresses of the voters, the leader included.
	Replicas []string `json:"replicas"`
	Term     uint64   `json:"term"`
	// Lag is the number of log entries that the slowest voter is behind.
	Lag uint64 `json:"lag"`
}

// A Shard is a group that serves slots.
type Shard struct {
	ID    uint32       `json:"id"`
	Slots slots.Ranges `json:"slots"`
	Group
	Keys  int   `json:"keys"`
	Bytes int64 `json:"bytes"`
}
