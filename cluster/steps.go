package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/flotilla-kv/flotilla/cluster/peer"
	"github.com/flotilla-kv/flotilla/cluster/shard"
	"github.com/flotilla-kv/flotilla/fsm"
	"github.com/flotilla-kv/flotilla/fsm/codec"
)

var errNoRoom = errors.New("its leader has no memory to spare for more slots")

// stepOn has a step applied by a shard's leader, wherever that is.
func (c *Cluster) stepOn(ctx context.Context, id uint32, step *fsm.Step) (result shard.StepResult, err error) {
	route := c.Layout().Route(id)
	if route == nil {
		return result, fmt.Errorf("there is no shard %d", id)
	}
	leader, _ := c.Leader(route)
	if leader == c.self {
		return c.stepHere(id, step)
	}
	frame := peer.NewFrame(64 + len(step.Data))
	frame.Uint(uint64(id))
	step.Encode(&frame)
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		c.awaitDeposed(ctx, route, leader)
		cancel()
	}()
	reply, err := c.network.Link(leader).Call(ctx, peer.KindStep, frame)
	if errors.Is(err, context.Canceled) {
		return shard.StepResult{Fate: fsm.Unknown}, nil
	} else if err == nil {
		err = json.Unmarshal(reply, &result)
	}
	return result, err
}

// awaitDeposed returns when a shard has another leader, or ctx ends. The link to a leader that
// hangs takes seconds longer to fail, and released slots have no owner meanwhile.
func (c *Cluster) awaitDeposed(ctx context.Context, route *Route, leader peer.NodeID) {
	for ctx.Err() == nil {
		changed := c.Changed()
		if now, _ := c.Leader(route); now != leader {
			return
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
}

func (c *Cluster) serveStep(payload []byte, reply peer.Replier) {
	go func() { // It ends with the shard at the latest.
		r := codec.NewReader(payload)
		id, step := uint32(r.Uint()), fsm.DecodeStep(r)
		if r.Err() != nil || step.Kind == fsm.Export {
			reply.Fail(codec.ErrCorrupt)
		} else if result, err := c.stepHere(id, &step); err != nil {
			reply.Fail(err)
		} else {
			reply.Send(peer.JSONFrame(result))
		}
	}()
}

func (c *Cluster) stepHere(id uint32, step *fsm.Step) (shard.StepResult, error) {
	route := c.Layout().Route(id)
	if route == nil || !route.Ready() {
		return shard.StepResult{Fate: fsm.NotLeader}, nil
	}
	// Staged keys may go half over the limit: on nodes that hold both shards they are there twice.
	if limit := c.Settings().MaxMemory; step.Kind == fsm.Copy && c.DataBytes()+c.StagedBytes() > limit+limit/2 {
		return shard.StepResult{}, errNoRoom
	}
	if step.Kind == fsm.Copy && c.LacksRoom(id) {
		return shard.StepResult{}, errDiskShort
	}
	return route.Local.Step(step), nil
}
