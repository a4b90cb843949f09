package cluster

import (
	"context"

	"github.com/flotilla-kv/flotilla/cluster/group"
	"github.com/flotilla-kv/flotilla/cluster/peer"
	"github.com/flotilla-kv/flotilla/cluster/shard"
)

// ShardFacts are what only a shard's leader knows for sure.
type ShardFacts struct {
	shard.Stats
	// Copies is how many other voters are known to hold the index that was asked about.
	Copies int
}

type factsRequest struct {
	Shard uint32 `json:"shard"`
	Index uint64 `json:"index"`
}

// Facts asks a shard's leader, wherever that is.
func (c *Cluster) Facts(route *Route, index uint64) (ShardFacts, error) {
	ctx, cancel := context.WithTimeout(c.ctx, welcomeTimeout)
	defer cancel()
	leader, _ := c.Leader(route)
	return call(ctx, c, leader, peer.KindFacts, c.serveFacts, factsRequest{route.ID, index})
}

func (c *Cluster) serveFacts(_ context.Context, request factsRequest) (ShardFacts, error) {
	if route := c.Layout().Route(request.Shard); route != nil && route.Local != nil {
		return ShardFacts{route.Local.Stats(), route.Local.Group.Copies(request.Index)}, nil
	}
	return ShardFacts{}, group.ErrNotLeader
}
