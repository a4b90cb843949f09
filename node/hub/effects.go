package hub

import (
	"context"
	"slices"
	"strconv"

	"github.com/flotilla-kv/flotilla/cluster"
	"github.com/flotilla-kv/flotilla/cluster/shard"
	"github.com/flotilla-kv/flotilla/fsm"
	"github.com/flotilla-kv/flotilla/fsm/commands"
	"github.com/flotilla-kv/flotilla/fsm/keyspace"
	"github.com/flotilla-kv/flotilla/slots"
)

const channelKinds = keyspace.KeyspaceChannels | keyspace.KeyeventChannels

var allSlots = slots.Split(1)

// Wanted implements shard.Listener.
func (h *Hub) Wanted() keyspace.Classes {
	if classes := h.settings.Load().Events; classes&channelKinds != 0 {
		return classes
	}
	return 0
}

// Hear implements shard.Listener.
func (h *Hub) Hear(outcome fsm.Outcome, authors shard.Authors) {
	if classes := h.Wanted(); classes != 0 || len(outcome.Messages) > 0 {
		var scratch []byte
		outcome.Walk(func(event *keyspace.Change) { scratch = h.notify(event, classes, scratch) }, h.emit)
	}
	if !h.tracker.active.Load() && !h.feeds.active.Load() {
		return
	}
	flushed := slices.ContainsFunc(outcome.Changes, func(c keyspace.Change) bool { return isFlush(&c) }) ||
		slices.ContainsFunc(outcome.Notices, func(n keyspace.Notice) bool { return isFlush(&n.Change) })
	if flushed {
		h.tracker.flush(false)
		h.feeds.sendSignal(feedFlushed)
	} else if len(outcome.Changes) > 0 {
		h.tracker.invalidate(outcome.Changes, authors, false)
		h.feeds.sendKeys(outcome.Changes)
	}
}

func isFlush(c *keyspace.Change) bool { return c.Event == keyspace.EventFlush }

// Lost implements shard.Listener.
func (h *Hub) Lost(lost slots.Ranges) {
	h.tracker.lose(lost, false)
	h.feeds.sendSignal(feedLost)
}

// emit is Publish for a sender that cannot wait.
func (h *Hub) emit(m *commands.Message) {
	if h.travels(m) {
		h.relay.add(m, false)
	}
	h.deliver(m)
}

// notify publishes an event if its class is announced. It builds the messages in buf, and returns that.
func (h *Hub) notify(event *keyspace.Change, classes keyspace.Classes, buf []byte) []byte {
	if classes&keyspace.ClassOf(event.Event) == 0 {
		return buf
	}
	buf = append(buf[:0], event.Event...)
	name := buf
	send := func(prefix string, subject, payload []byte) {
		buf = strconv.AppendUint(append(buf[:len(name)], prefix...), uint64(event.DB), 10)
		buf = append(append(buf, "__:"...), subject...)
		h.emit(&commands.Message{Channel: buf[len(name):], Payload: payload})
	}
	if classes&keyspace.KeyspaceChannels != 0 {
		send("__keyspace@", event.Key, name)
	}
	if classes&keyspace.KeyeventChannels != 0 {
		send("__keyevent@", name, event.Key)
	}
	return buf
}

// A reign is how a shard is served, as far as this node knows.
type reign struct {
	term  uint64
	ready bool // This node leads it.
	slots slots.Ranges
}

// Follow invalidates the caches that hold keys of a shard whenever its leader or its slots
// change, or this node can no longer lead it, until ctx ends.
func (h *Hub) Follow(ctx context.Context, c *cluster.Cluster) {
	var last map[uint32]reign
	for {
		changed, layout := c.Changed(), c.Layout()
		reigns := make(map[uint32]reign, len(layout.Routes))
		for i := range layout.Routes {
			route := &layout.Routes[i]
			reigns[route.ID] = reign{term: c.Term(route), ready: route.Ready(), slots: route.Slots}
		}
		for id, was := range last {
			if is := reigns[id]; is.term != was.term || is.ready != was.ready {
				h.tracker.lose(was.slots.With(is.slots), false)
			} else if !slices.Equal(is.slots, was.slots) {
				h.tracker.lose(was.slots.Without(is.slots), false)
			}
		}
		last = reigns
		h.feeds.tend()
		select {
		case <-changed:
		case <-ctx.Done():
			h.feeds.close()
			return
		}
	}
}
