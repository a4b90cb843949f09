package hub

import (
	"context"
	"sync"

	"github.com/flotilla-kv/flotilla/cluster/peer"
	"github.com/flotilla-kv/flotilla/cluster/signal"
	"github.com/flotilla-kv/flotilla/fsm/codec"
	"github.com/flotilla-kv/flotilla/fsm/commands"
	"github.com/flotilla-kv/flotilla/node/settings"
)

const (
	frameBytes = 64 << 10
	// Clients that publish wait while throttleBytes are still to be passed to the links, which
	// never takes long. Shards cannot wait, so their messages are dropped at maxBacklogBytes.
	throttleBytes   = 8 << 20
	maxBacklogBytes = 60 << 20
)

// A relay sends messages to every other node, in order, many to a frame. A frame is a list of
// channels and payloads. As in Redis, a node that is cut off, or too far behind, misses
// what is sent meanwhile.
type relay struct {
	network *peer.Network
	work    signal.Bell

	mu      sync.Mutex
	room    sync.Cond
	frames  []codec.Writer
	backlog int
	stopped bool
}

// New returns a hub that shares messages with the other nodes of the network, once it is Run.
func New(network *peer.Network, current *settings.Current) *Hub {
	h := &Hub{settings: current, relay: &relay{network: network, work: signal.NewBell()}}
	h.relay.room.L = &h.relay.mu
	h.feeds.start(network, &h.tracker)
	network.Handle(peer.KindPublish, func(payload []byte, _ peer.Replier) {
		for r := codec.NewReader(payload); r.More(); {
			if m := (commands.Message{Channel: r.Bytes(), Payload: r.Bytes(), Sharded: r.Bool()}); r.Err() == nil {
				h.deliver(&m)
			}
		}
	})
	return h
}

// add queues a message. One whose sender will not Throttle is dropped if there is no room.
func (r *relay) add(m *commands.Message, throttled bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	size := len(m.Channel) + len(m.Payload) + 8
	if !throttled && r.backlog+size > maxBacklogBytes {
		return
	}
	if len(r.frames) == 0 || len(r.frames[len(r.frames)-1].Buf) > frameBytes {
		r.frames = append(r.frames, peer.NewFrame(size))
	}
	frame := &r.frames[len(r.frames)-1]
	frame.Bytes(m.Channel)
	frame.Bytes(m.Payload)
	frame.Bool(m.Sharded)
	r.backlog += size
	r.work.Ring()
}

// Throttle waits while the relay has a large backlog. A client that has published calls it.
func (h *Hub) Throttle() {
	r := h.relay
	r.mu.Lock()
	defer r.mu.Unlock()
	for r.backlog > throttleBytes && !r.stopped {
		r.room.Wait()
	}
}

// Run sends messages to the other nodes until ctx ends.
func (h *Hub) Run(ctx context.Context) {
	for r := h.relay; ; {
		select {
		case <-r.work:
		case <-ctx.Done():
		}
		r.mu.Lock()
		frames, stopped := r.frames, ctx.Err() != nil
		r.frames, r.backlog, r.stopped = nil, 0, stopped
		r.room.Broadcast()
		r.mu.Unlock()

		links := r.network.Links()
		for _, frame := range frames {
			for _, link := range links {
				link.Notify(peer.KindPublish, frame)
			}
		}
		if stopped {
			return
		}
	}
}
