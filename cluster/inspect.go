package cluster

import (
	"bufio"
	"fmt"

	"github.com/flotilla-kv/flotilla/cluster/control"
	"github.com/flotilla-kv/flotilla/cluster/group"
	"github.com/flotilla-kv/flotilla/cluster/peer"
	"github.com/flotilla-kv/flotilla/fsm"
	"github.com/flotilla-kv/flotilla/persistence"
)

// A survivor is a stopped node's folder, with the last state that the node saw.
type survivor struct {
	*persistence.Inspection
	state *control.State // Empty if it is unknown.
}

func inspect(dir string) (s survivor, err error) {
	s.state = &control.State{}
	s.Inspection, err = persistence.Inspect(dir, func(f *persistence.Folder) (numbers []uint64, err error) {
		if f.Cluster() != nil {
			s.state, err = control.Decode(f.Cluster())
		}
		return replicaNumbers(s.state, peer.NodeID(f.Node())), err
	})
	return s, err
}

func replicaNumbers(state *control.State, node peer.NodeID) (numbers []uint64) {
	for g := range state.Groups() {
		if r := g.On(node); r != nil {
			numbers = append(numbers, r.Number)
		}
	}
	return numbers
}

// copyOf returns what the folder holds of one of its state's groups, or nil if that is nothing.
func (s survivor) copyOf(g *control.Group) (c *persistence.Copy, number uint64) {
	if r := g.On(peer.NodeID(s.Node())); r != nil && s.Copies[r.Number].LastIndex > 0 {
		return s.Copies[r.Number], r.Number
	}
	return nil, 0
}

// replay returns a shard's state at the end of a copy's log, and then the states just before it
// released slots.
func (s survivor) replay(shard *control.Shard, c *persistence.Copy) (states []*fsm.State, err error) {
	state := fsm.New(shard.ID, s.state.Seed, shard.FirstSlots)
	if c.Snapshot.Index > 0 {
		saved, err := c.OpenSnapshot()
		if err != nil {
			return nil, err
		}
		defer saved.Close()
		if state, err = fsm.Load(bufio.NewReader(saved)); err != nil {
			return nil, err
		}
	}
	states = []*fsm.State{state}
	var applier fsm.Applier
	for entry, err := range group.History(c) {
		var frozen *fsm.State
		if state.Move().Phase == fsm.Freezing {
			frozen = state.Clone()
		}
		if err == nil {
			_, err = applier.Apply(state, entry, false)
		}
		if err != nil {
			return nil, err
		}
		if frozen != nil && state.Move().Phase == fsm.Released {
			states = append(states, frozen)
		}
	}
	return states, nil
}

// A FolderReport says what a stopped node's folder holds, and what is wrong with it.
type FolderReport struct {
	Node     string          `json:"node"`
	Cluster  string          `json:"cluster"`
	Replicas []ReplicaOnDisk `json:"replicas"`
	Problems []string        `json:"problems"`
}

// A ReplicaOnDisk is the sound part of a replica.
type ReplicaOnDisk struct {
	Number        uint64 `json:"number"`
	Group         string `json:"group"`
	SnapshotIndex uint64 `json:"snapshot_index"`
	LastIndex     uint64 `json:"last_index"`
	Keys          int    `json:"keys"`
}

// CheckFolder verifies every checksum in a stopped node's folder, and that each shard's snapshot
// loads and its entries apply. It changes nothing.
func CheckFolder(dir string) (FolderReport, error) {
	s, err := inspect(dir)
	if err != nil {
		return FolderReport{}, err
	}
	defer s.Close()
	report := FolderReport{Node: s.Node(), Cluster: s.state.Cluster, Replicas: []ReplicaOnDisk{}, Problems: []string{}}
	for _, problem := range s.Problems {
		report.Problems = append(report.Problems, problem.Error())
	}
	if c, number := s.copyOf(&s.state.Control); c != nil {
		report.Replicas = append(report.Replicas, ReplicaOnDisk{number, "control", c.Snapshot.Index, c.LastIndex, 0})
	}
	for i := range s.state.Shards {
		shard := &s.state.Shards[i]
		c, number := s.copyOf(&shard.Group)
		if c == nil {
			continue
		}
		entry := ReplicaOnDisk{number, fmt.Sprintf("shard %d", shard.ID), c.Snapshot.Index, c.LastIndex, 0}
		if states, err := s.replay(shard, c); err != nil {
			report.Problems = append(report.Problems, fmt.Sprintf("replica %d, of shard %d, does not load: %v", number, shard.ID, err))
		} else {
			entry.Keys = states[0].Keys().Len()
		}
		report.Replicas = append(report.Replicas, entry)
	}
	return report, nil
}
