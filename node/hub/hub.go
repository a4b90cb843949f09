// Package hub delivers what requests bring about, on this node and on all others: published
// messages, keyspace notifications, and invalidations of what clients have cached.
package hub

import (
	"maps"
	"slices"
	"sync"

	"github.com/flotilla-kv/flotilla/fsm/commands"
	"github.com/flotilla-kv/flotilla/fsm/glob"
	"github.com/flotilla-kv/flotilla/node/settings"
)

// maxMatchSteps bounds the work of matching one pattern with one channel. Past it, which takes
// a pattern and a name of thousands of bytes each, they count as not matching.
const maxMatchSteps = 1 << 22

// A Kind is one of the three namespaces that can be subscribed to.
type Kind uint8

// The kinds of subscription.
const (
	Channel Kind = iota
	Pattern
	Sharded
	Kinds = iota
)

// A Subscriber receives messages. Its methods must not block, or keep their arguments.
type Subscriber interface {
	// Deliver passes on a message. The pattern is the one that matched, if kind is Pattern.
	Deliver(kind Kind, pattern []byte, m *commands.Message)
	// Evict asks for a subscription to end, and reports whether it has.
	Evict(kind Kind, name string) bool
}

// A Hub holds a node's subscriptions. The zero Hub knows no other node, and serves only Announce.
type Hub struct {
	relay    *relay
	settings *settings.Current
	tracker  tracker
	feeds    feeds

	mu     sync.RWMutex
	topics [Kinds]map[string]*topic
}

type topic struct {
	name        []byte
	subscribers map[Subscriber]struct{}
}

// Subscribe adds a subscription, if it is new.
func (h *Hub) Subscribe(s Subscriber, kind Kind, name string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.topics[kind] == nil {
		h.topics[kind] = map[string]*topic{}
	}
	if h.topics[kind][name] == nil {
		h.topics[kind][name] = &topic{name: []byte(name), subscribers: map[Subscriber]struct{}{}}
	}
	h.topics[kind][name].subscribers[s] = struct{}{}
}

// Unsubscribe removes a subscription. Nothing is delivered for it once this returns.
func (h *Hub) Unsubscribe(s Subscriber, kind Kind, name string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if t := h.topics[kind][name]; t != nil {
		if delete(t.subscribers, s); len(t.subscribers) == 0 {
			delete(h.topics[kind], name)
		}
	}
}

// Evict ends the subscriptions to a topic whose subscribers agree.
func (h *Hub) Evict(kind Kind, name string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if t := h.topics[kind][name]; t != nil {
		maps.DeleteFunc(t.subscribers, func(s Subscriber, _ struct{}) bool { return s.Evict(kind, name) })
		if len(t.subscribers) == 0 {
			delete(h.topics[kind], name)
		}
	}
}

// Publish delivers a message here, and sends it to the other nodes that may have subscribers. It
// does not block, and returns the number of deliveries here. The caller must go on to Throttle.
func (h *Hub) Publish(m commands.Message) int {
	if h.travels(&m) {
		h.relay.add(&m, true)
	}
	return h.deliver(&m)
}

// travels reports whether a message may have subscribers elsewhere. Those of a sharded channel
// are on its slot's leader, unless they came by the standalone port.
func (h *Hub) travels(m *commands.Message) bool {
	return !m.Sharded || h.settings.Load().StandalonePort != 0
}

// Announce delivers a message on this node only.
func (h *Hub) Announce(channel, payload string) {
	h.deliver(&commands.Message{Channel: []byte(channel), Payload: []byte(payload)})
}

func (h *Hub) deliver(m *commands.Message) int {
	return h.visit(m, func(kind Kind, t *topic) {
		for s := range t.subscribers {
			s.Deliver(kind, t.name, m)
		}
	})
}

// Audience returns what Publish would.
func (h *Hub) Audience(m commands.Message) int { return h.visit(&m, func(Kind, *topic) {}) }

// visit calls f for each topic that a message belongs to, and counts their subscribers.
func (h *Hub) visit(m *commands.Message, f func(Kind, *topic)) (count int) {
	h.mu.RLock()
	defer h.mu.RUnlock()
	kind := Channel
	if m.Sharded {
		kind = Sharded
	}
	if t := h.topics[kind][string(m.Channel)]; t != nil {
		f(kind, t)
		count += len(t.subscribers)
	}
	if m.Sharded {
		return count
	}
	for _, t := range h.topics[Pattern] {
		if matches(t.name, m.Channel) {
			f(Pattern, t)
			count += len(t.subscribers)
		}
	}
	return count
}

func matches(pattern, name []byte) bool {
	matched, used := glob.MatchWithin(pattern, name, maxMatchSteps)
	return matched && used <= maxMatchSteps
}

// Names returns the topics of a kind that have subscribers here, and match pattern if it is not nil.
func (h *Hub) Names(kind Kind, pattern []byte) []string {
	h.mu.RLock()
	names := slices.Sorted(maps.Keys(h.topics[kind]))
	h.mu.RUnlock()
	return slices.DeleteFunc(names, func(name string) bool { return pattern != nil && !matches(pattern, []byte(name)) })
}

// Topics returns the number of topics of a kind that have subscribers here.
func (h *Hub) Topics(kind Kind) int {
	h.mu.RLock()
	defer h.mu.RUnlock()
	return len(h.topics[kind])
}

// Subscribers returns the number of subscribers that a topic has here.
func (h *Hub) Subscribers(kind Kind, name []byte) int {
	h.mu.RLock()
	defer h.mu.RUnlock()
	if t := h.topics[kind][string(name)]; t != nil {
		return len(t.subscribers)
	}
	return 0
}
