package cluster

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/flotilla-kv/flotilla/cluster/control"
	"github.com/flotilla-kv/flotilla/cluster/group"
	"github.com/flotilla-kv/flotilla/cluster/peer"
	"github.com/flotilla-kv/flotilla/fsm"
	"github.com/flotilla-kv/flotilla/fsm/keyspace"
	"github.com/flotilla-kv/flotilla/persistence"
	"github.com/flotilla-kv/flotilla/slots"
)

// A Recovery makes a new cluster of one node from the folders of a cluster that has lost a
// majority. Each shard has the slots that the latest layout gives it, so each slot has one
// owner, and a slot's data comes from whichever copy of whichever shard held it last.
type Recovery struct {
	// Cluster is the id of the old cluster.
	Cluster string
	// Sources says where the data of each shard's slots comes from.
	Sources []Source
	// Lost are the slots that no survivor has data for.
	Lost slots.Ranges
	// Warnings say what else will be missing.
	Warnings []string

	survivors []survivor
	latest    *control.State
	shards    []*fsm.State // In the order of latest.Shards.
}

// A Source is the copy that some slots are taken from.
type Source struct {
	Shard uint32
	Slots slots.Ranges
	Dir   string
	Keys  int
}

// A claim is one state's hold on some slots.
type claim struct {
	dir   string
	state *fsm.State
	keys  *keyspace.Keyspace
	slots slots.Ranges
}

func (c claim) staged() bool { return c.keys != c.state.Keys() }

// rank is greater for the later of two owners of a slot. If the slot went from one to the other,
// the first has seen no later move than that, and the second has accepted it. Staged keys may
// be only a part, so they come last.
func (c claim) rank() uint64 {
	switch move := c.state.Move(); {
	case c.staged():
		return 0
	case move.Phase == fsm.Accepted:
		return 2*move.ID + 2
	default:
		return 2*move.ID + 1
	}
}

// PlanRecovery reads stopped nodes' folders, of which the first is to hold the new node.
// It changes nothing, and keeps them locked until Close.
func PlanRecovery(dirs []string) (*Recovery, error) {
	r := &Recovery{}
	for _, dir := range dirs {
		if err := r.add(dir); err != nil {
			r.Close()
			return nil, err
		}
	}
	if r.latest == nil {
		r.Close()
		return nil, errors.New("no folder has a sound node.json with a cluster in it, so nothing says what their files are")
	}
	r.assemble(r.claims())
	if r.controlCopy() == nil {
		r.warn("No copy of the control group is left. The layout and the settings are kept, and all else in it is lost.")
	}
	for _, job := range r.latest.Jobs {
		if !job.State.Final() {
			r.warn("Job %d (%s) is dropped.", job.ID, job.Summary)
		}
	}
	return r, nil
}

func (r *Recovery) warn(format string, args ...any) {
	r.Warnings = append(r.Warnings, fmt.Sprintf(format, args...))
}

func (r *Recovery) add(dir string) error {
	s, err := inspect(dir)
	if err != nil {
		return err
	}
	r.survivors = append(r.survivors, s)
	for _, problem := range s.Problems {
		r.warn("%s is used only as far as it is sound: %v", dir, problem)
	}
	switch {
	case s.state.Cluster == "":
		r.warn("%s does not say what cluster it is of, and adds nothing.", dir)
	case r.latest != nil && s.state.Cluster != r.Cluster:
		return fmt.Errorf("%s is of cluster %.8s, and the folders before it are of %.8s", dir, s.state.Cluster, r.Cluster)
	case r.latest == nil || s.state.Version > r.latest.Version:
		r.Cluster, r.latest = s.state.Cluster, s.state
	}
	return nil
}

// laterFirst orders copies of one group as an election would.
func laterFirst(a, b *persistence.Copy) int {
	return cmp.Or(cmp.Compare(b.LastTerm, a.LastTerm), cmp.Compare(b.LastIndex, a.LastIndex))
}

// claims loads the best copy of each shard, and lesser ones while some slots have no owner.
// It returns the strongest claims first.
func (r *Recovery) claims() (claims []claim) {
	type candidate struct {
		survivor
		shard *control.Shard
		copy  *persistence.Copy
	}
	var waiting []candidate
	for _, s := range r.survivors {
		for i := range s.state.Shards {
			if c, _ := s.copyOf(&s.state.Shards[i].Group); c != nil {
				waiting = append(waiting, candidate{s, &s.state.Shards[i], c})
			}
		}
	}
	slices.SortStableFunc(waiting, func(a, b candidate) int { return laterFirst(a.copy, b.copy) })
	// A lesser copy may end in a step of a move that was never committed, and so outrank a better
	// one. It claims only the slots that no better copy of its shard has held.
	held := map[uint32]slots.Ranges{}
	for owned := (slots.Ranges{}); len(waiting) > 0 && owned.Len() < slots.Count; {
		loaded := map[uint32]bool{}
		waiting = slices.DeleteFunc(waiting, func(c candidate) bool {
			if loaded[c.shard.ID] {
				return false
			}
			states, err := c.replay(c.shard, c.copy)
			if loaded[c.shard.ID] = err == nil; err != nil {
				r.warn("The copy of shard %d in %s does not load: %v", c.shard.ID, c.Path(), err)
			}
			heldByBetter := held[c.shard.ID]
			for _, state := range states {
				claims = append(claims, claim{c.Path(), state, state.Keys(), state.Owned().Without(heldByBetter)})
				owned, held[c.shard.ID] = owned.With(state.Owned()), held[c.shard.ID].With(state.Owned())
				if staged := state.Staged(); staged != nil {
					claims = append(claims, claim{c.Path(), state, staged, state.Move().Slots})
				}
			}
			return true
		})
	}
	slices.SortStableFunc(claims, func(a, b claim) int { return cmp.Compare(b.rank(), a.rank()) })
	return claims
}

func (r *Recovery) assemble(claims []claim) {
	for _, shard := range r.latest.Shards {
		state, left := fsm.New(shard.ID, r.latest.Seed, shard.Slots), shard.Slots
		for _, c := range claims {
			rest := left.Without(c.slots)
			taken := left.Without(rest)
			if left = rest; len(taken) == 0 {
				continue
			}
			r.Sources = append(r.Sources, Source{shard.ID, taken, c.dir, c.keys.StatsOf(taken).Keys})
			state.Salvage(c.state, c.keys, taken)
			if c.staged() {
				r.warn("Slots %s were being moved, and only what had arrived is left. Keys, and parts of big values, may be missing.", taken)
			}
		}
		r.shards, r.Lost = append(r.shards, state), r.Lost.With(left)
	}
}

// controlCopy returns the best copy of the control group, or nil.
func (r *Recovery) controlCopy() (best *persistence.Copy) {
	for _, s := range r.survivors {
		if c, _ := s.copyOf(&s.state.Control); c != nil && (best == nil || laterFirst(c, best) < 0) {
			best = c
		}
	}
	return best
}

// Apply writes the new node to the first folder, and returns where its original files now are.
func (r *Recovery) Apply() (originals string, err error) {
	save, entries, err := controlHistory(r.controlCopy())
	if err != nil {
		return "", err
	}
	return r.survivors[0].Refound(func(next *persistence.Folder) (err error) {
		self := peer.NodeID(next.Node())
		state := r.nextState(self)
		store, err := next.OpenStore(nil, persistence.Options{SnapshotBytes: persistence.DefaultSnapshotBytes, Failed: func(error) {}})
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, store.Close()) }()
		refound := func(g *control.Group, save func(io.Writer) error, entries [][]byte) error {
			storage, err := store.Replica(g.Founders[0].Number)
			if err != nil {
				return err
			}
			return group.Refound(storage, g.Founders[0], save, entries)
		}
		for i := range state.Shards {
			if err := refound(&state.Shards[i].Group, r.shards[i].Save, nil); err != nil {
				return err
			}
		}
		if err := refound(&state.Control, save, entries); err != nil {
			return err
		}
		return next.SaveCluster(state.Encode())
	})
}

// controlHistory returns a copy's snapshot and entries as they are, whatever they hold.
func controlHistory(c *persistence.Copy) (save func(io.Writer) error, entries [][]byte, err error) {
	if c == nil {
		return nil, nil, nil
	}
	for entry, err := range group.History(c) {
		if err != nil {
			return nil, nil, err
		}
		entries = append(entries, entry)
	}
	if c.Snapshot.Index == 0 {
		return nil, entries, nil
	}
	return func(w io.Writer) error {
		saved, err := c.OpenSnapshot()
		if err != nil {
			return err
		}
		defer saved.Close()
		_, err = io.Copy(w, saved)
		return err
	}, entries, nil
}

// nextState is the latest state with a new id, no jobs, and one node that holds every group.
func (r *Recovery) nextState(self peer.NodeID) *control.State {
	state, node := r.latest.Next(), r.latest.Nodes[0]
	if first := r.survivors[0]; first.state.Node(peer.NodeID(first.Node())) != nil {
		node = *first.state.Node(peer.NodeID(first.Node()))
	}
	node.ID, node.Leaving = self, false
	state.Cluster, state.Nodes, state.Jobs, state.Removed = persistence.NewID(), []control.Node{node}, nil, nil
	for i := range state.Shards {
		s := &state.Shards[i]
		s.FirstSlots, s.MadeBy, s.Retiring, s.Pin = s.Slots, 0, false, control.Pin{}
	}
	for g := range state.Groups() {
		member := group.Member{Node: self, Number: state.NextReplica}
		*g = control.Group{Founders: []group.Member{member}, Replicas: []control.Replica{{Member: member, Role: control.Voter}}}
		state.NextReplica++
	}
	return state
}

// Close releases the folders.
func (r *Recovery) Close() {
	for _, s := range r.survivors {
		_ = s.Close() // They were only read.
	}
}
