package api

import (
	"time"

	"github.com/flotilla-kv/flotilla/slots"
)

// A Change is the argument of FLOTILLA CHANGE. Exactly one of its pointers is set.
type Change struct {
	Reshard    *Reshard    `json:"reshard,omitempty"`
	Rebalance  *Rebalance  `json:"rebalance,omitempty"`
	RemoveNode *RemoveNode `json:"remove_node,omitempty"`
	Failover   *Failover   `json:"failover,omitempty"`
	Cancel     *Cancel     `json:"cancel,omitempty"`
	// DryRun asks for the plan alone.
	DryRun bool `json:"dry_run,omitempty"`
}

// Reshard moves slots to a shard.
type Reshard struct {
	Slots slots.Ranges `json:"slots"`
	// To is the id of the shard. If it is nil, a new shard is made.
	To *uint32 `json:"to"`
}

// Rebalance evens out slots, copies and leaders.
type Rebalance struct {
	// Shards is how many shards there should be. Zero keeps their number.
	Shards int `json:"shards"`
}

// RemoveNode takes a node out of the cluster for good, once its copies are elsewhere.
type RemoveNode struct {
	// Node is a client address, an id, or the start of one id.
	Node string `json:"node"`
}

// Failover hands over a shard's leadership.
type Failover struct {
	Shard uint32 `json:"shard"`
	// To names a node as in RemoveNode. If it is empty, the best one is chosen.
	To string `json:"to,omitempty"`
}

// Cancel ends a job. Moves that have not been handed over are rolled back.
type Cancel struct {
	Job uint64 `json:"job"`
}

// A Plan is the reply to FLOTILLA CHANGE.
type Plan struct {
	// Job is the job that carries the plan out. It is zero after a dry run, and if there is
	// nothing left to wait for.
	Job uint64 `json:"job"`
	// Steps say what will happen, a sentence each. There are none if nothing has to.
	Steps []string `json:"steps"`
}

// A JobState says how far a job has come.
type JobState string

// The states of a job. Done and Cancelled are final.
const (
	JobRunning    JobState = "running"
	JobCancelling JobState = "cancelling"
	JobDone       JobState = "done"
	JobCancelled  JobState = "cancelled"
)

// Final reports whether a job in this state has ended.
func (s JobState) Final() bool { return s == JobDone || s == JobCancelled }

// A Job is work that the cluster carries out by itself, whoever asked for it.
type Job struct {
	ID      uint64    `json:"id"`
	Summary string    `json:"summary"` // Such as "reshard 0-4000 to shard 2".
	State   JobState  `json:"state"`
	Started time.Time `json:"started"`
	// Progress counts what its slot moves have copied. The totals grow as moves start.
	Progress
	SlotsMoved int `json:"slots_moved"`
	Slots      int `json:"slots"`
	// Waiting says what a job that has not ended is waiting for, if anything but copying.
	Waiting string `json:"waiting,omitempty"`
}

// Progress counts the data of slot moves.
type Progress struct {
	Keys       int64 `json:"keys"`
	Bytes      int64 `json:"bytes"`
	TotalKeys  int64 `json:"total_keys"`
	TotalBytes int64 `json:"total_bytes"`
}

// A Check is the reply to FLOTILLA CHECK.
type Check struct {
	// OK means that every slot is owned once, and that every replica agrees with its leader.
	OK       bool         `json:"ok"`
	Problems []string     `json:"problems"`
	Shards   []ShardCheck `json:"shards"`
}

// A ShardCheck has the state of a shard's replicas at one log index.
type ShardCheck struct {
	ID    uint32       `json:"id"`
	Index uint64       `json:"index"`
	Slots slots.Ranges `json:"slots"` // Those that the shard's own log says it owns.
	Keys  int          `json:"keys"`
	// Digests are hashes of the whole state, by the client address of each replica.
	Digests map[string]string `json:"digests"`
}
