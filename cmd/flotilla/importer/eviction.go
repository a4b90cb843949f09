package importer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/flotilla-kv/flotilla/client/api"
)

const evictionInterval = time.Second

// An evictionGuard keeps a cluster from being taken for a copy once it may have evicted keys. A change
// to an evicted key would bring back only a part of its value. It is for one goroutine at a time.
type evictionGuard struct {
	target *target
	// Each copy of a shard counts its evictions from when it was loaded, so two sums can be compared
	// only if the same leaders gave them. shards are as they were when evicted was read.
	shards  []api.Shard
	evicted int64
}

var errEviction = errors.New("--follow needs a cluster that evicts nothing")

// check returns errEviction if the policy allows evictions, or if there have been some since the last
// call. The count shows a policy that came and went in between.
func (g *evictionGuard) check(ctx context.Context) error {
	reply, err := g.target.do(ctx, "INFO", "memory")
	if err != nil {
		return err
	}
	if policy := parseInfo(reply.Text)["maxmemory_policy"]; policy != "noeviction" {
		return fmt.Errorf("%w, and its maxmemory-policy is %s. Set that to noeviction until the cutover", errEviction, policy)
	}
	if shards, evicted, ok := g.count(ctx); ok {
		if sameLeaders(g.shards, shards) && evicted > g.evicted {
			return fmt.Errorf("%w, and it has evicted %d keys", errEviction, evicted-g.evicted)
		}
		g.shards, g.evicted = shards, evicted
	}
	return nil
}

// count sums the evictions of all shards. It has no answer while leaders change.
func (g *evictionGuard) count(ctx context.Context) (shards []api.Shard, evicted int64, ok bool) {
	before, err := g.target.currentStatus(ctx)
	if err != nil {
		return nil, 0, false
	}
	for _, n := range before.Nodes {
		if !slices.ContainsFunc(before.Shards, func(s api.Shard) bool { return s.Leader == n.Addr }) {
			continue
		}
		stats, err := g.target.info(ctx, n.Addr, "stats")
		if err != nil {
			return nil, 0, false
		}
		evicted += stats.number("evicted_keys")
	}
	after, err := g.target.currentStatus(ctx)
	return after.Shards, evicted, err == nil && sameLeaders(before.Shards, after.Shards)
}

// watch returns once check has found evictions, or with nil when ctx ends.
func (g *evictionGuard) watch(ctx context.Context) error {
	for pause(ctx, evictionInterval) == nil {
		if err := g.check(ctx); errors.Is(err, errEviction) {
			return err
		}
	}
	return nil
}
