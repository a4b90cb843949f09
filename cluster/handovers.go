package cluster

import (
	"context"
	"encoding/json"

	"github.com/flotilla-kv/flotilla/cluster/peer"
	"github.com/flotilla-kv/flotilla/failpoint"
	"github.com/flotilla-kv/flotilla/fsm/codec"
	"github.com/flotilla-kv/flotilla/slots"
)

// A handover is a move that this node knows to be over before the control group does. Clients
// must not wait for that: it takes a while, and the control group may be down.
type handover struct {
	Move  uint64       `json:"move"`
	To    uint32       `json:"to"`
	Slots slots.Ranges `json:"slots"`
}

// announceHandover tells every node, or those without a copy of the target would send clients by
// way of the source. One that misses it has it from the control group later.
func (c *Cluster) announceHandover(h handover) {
	message, _ := json.Marshal(h) // It holds only numbers.
	c.network.TellAll(peer.KindMoved, message)
	c.noteHandover(h)
}

func (c *Cluster) serveMoved(_ context.Context, h handover) (struct{}, error) {
	if !h.Slots.Valid() {
		return struct{}{}, codec.ErrCorrupt
	}
	c.noteHandover(h)
	return struct{}{}, nil
}

func (c *Cluster) noteHandover(h handover) {
	failpoint.Reach("handover@" + c.network.SelfAddr())
	c.mu.Lock()
	defer c.mu.Unlock()
	c.handovers[h.Move] = h
	if layout := c.Layout(); layout.Routes != nil {
		c.setLayout(layout.State, layout.replicas)
	}
}
