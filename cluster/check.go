package cluster

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"

	"github.com/flotilla-kv/flotilla/client/api"
	"github.com/flotilla-kv/flotilla/cluster/control"
	"github.com/flotilla-kv/flotilla/cluster/peer"
	"github.com/flotilla-kv/flotilla/fsm"
	"github.com/flotilla-kv/flotilla/slots"
)

type digestRequest struct {
	Shard      uint32 `json:"shard"`
	Checkpoint uint64 `json:"checkpoint"`
}

// A digest sums up a replica's state at a checkpoint.
type digest struct {
	Hash   string       `json:"hash"`
	Slots  slots.Ranges `json:"slots"`
	Keys   int          `json:"keys"`
	Strays int          `json:"strays"` // Keys in slots that the shard does not own.
}

// Check compares the replicas of each shard at one log index, and verifies that the shards'
// own logs give every slot one owner. It takes the shards in turn, so as to disturb little.
func (c *Cluster) Check(ctx context.Context) api.Check {
	before := c.Layout().State
	check := api.Check{Problems: []string{}}
	complete := true
	for i := range before.Shards {
		result, problems := c.checkShard(ctx, &before.Shards[i])
		retired := c.Layout().Route(result.ID) == nil
		if retired {
			result, problems = api.ShardCheck{ID: result.ID, Digests: map[string]string{}}, nil
		}
		check.Shards, check.Problems = append(check.Shards, result), append(check.Problems, problems...)
		complete = complete && (retired || len(result.Digests) > 0)
	}
	if complete {
		check.Problems = append(check.Problems, checkCoverage(before, c.Layout().State, check.Shards)...)
	}
	check.OK = len(check.Problems) == 0
	return check
}

func (c *Cluster) checkShard(ctx context.Context, s *control.Shard) (check api.ShardCheck, problems []string) {
	check = api.ShardCheck{ID: s.ID, Digests: map[string]string{}}
	request := digestRequest{Shard: s.ID, Checkpoint: rand.Uint64()}
	err := c.whileLeaderless(ctx, func() (bool, error) {
		result, err := c.stepOn(ctx, s.ID, &fsm.Step{Kind: fsm.Checkpoint, Move: fsm.Move{ID: request.Checkpoint}})
		if check.Index = result.Index; err == nil {
			err = fateError(result.Fate)
		}
		return err != nil, err
	})
	if err != nil {
		return check, []string{fmt.Sprintf("shard %d cannot be checked: %v", s.ID, err)}
	}

	// A copy that is still joining may get past the checkpoint by a snapshot, and never see it.
	voters := slices.DeleteFunc(slices.Clone(s.Replicas), func(r control.Replica) bool { return r.Role != control.Voter || r.Joining })
	digests, errs := make([]digest, len(voters)), make([]error, len(voters))
	var calls sync.WaitGroup
	for i, r := range voters {
		calls.Go(func() { digests[i], errs[i] = call(ctx, c, r.Node, peer.KindDigest, c.serveDigest, request) })
	}
	calls.Wait()
	for i, d := range digests {
		addr := c.network.AddrOf(voters[i].Node)
		if errs[i] != nil {
			problems = append(problems, fmt.Sprintf("shard %d's copy on %s cannot be compared: %v", s.ID, addr, errs[i]))
			continue
		}
		if check.Digests[addr], check.Slots, check.Keys = d.Hash, d.Slots, d.Keys; d.Strays > 0 {
			problems = append(problems, fmt.Sprintf("shard %d's copy on %s has %d keys outside its slots", s.ID, addr, d.Strays))
		}
	}
	if len(slices.Compact(slices.Sorted(maps.Values(check.Digests)))) > 1 {
		problems = append(problems, fmt.Sprintf("the copies of shard %d differ at index %d", s.ID, check.Index))
	}
	return check, problems
}

func (c *Cluster) serveDigest(ctx context.Context, request digestRequest) (digest, error) {
	route := c.Layout().Route(request.Shard)
	if route == nil || route.Local == nil {
		return digest{}, fmt.Errorf("the node has no copy of shard %d", request.Shard)
	}
	state, err := route.Local.Checkpoint(ctx, request.Checkpoint)
	if err != nil {
		return digest{}, err
	}
	d := digest{Hash: state.Digest(), Slots: state.Owned(), Keys: state.Keys().Len()}
	d.Strays = d.Keys - state.Keys().StatsOf(d.Slots).Keys
	return d, nil
}

// checkCoverage compares what each shard's log owns with the control group's map. Shards were
// looked at one after another, so slots that were being moved meanwhile are left out.
func checkCoverage(before, after *control.State, shards []api.ShardCheck) (problems []string) {
	var moving slots.Ranges
	for _, move := range after.RunningMoves() {
		moving = moving.With(move.Slots)
	}
	for _, s := range before.Shards {
		var kept slots.Ranges
		if later := after.Shard(s.ID); later != nil {
			kept = later.Slots
		}
		moving = moving.With(s.Slots.Without(kept))
	}
	unowned := slots.Split(1).Without(moving)
	for i, s := range shards {
		owned, mapped := s.Slots.Without(moving), before.Shards[i].Slots.Without(moving)
		if !slices.Equal(owned, mapped) {
			problems = append(problems, fmt.Sprintf("shard %d owns the slots %s, but the map gives it %s", s.ID, owned, mapped))
		}
		if twice := owned.Without(unowned); len(twice) > 0 {
			problems = append(problems, fmt.Sprintf("the slots %s have more than one owner", twice))
		}
		unowned = unowned.Without(owned)
	}
	if len(unowned) > 0 {
		problems = append(problems, fmt.Sprintf("the slots %s have no owner", unowned))
	}
	return problems
}
