package conn

import (
	"maps"
	"slices"
	"strings"

	"github.com/flotilla-kv/flotilla/cluster"
	"github.com/flotilla-kv/flotilla/fsm/commands"
	"github.com/flotilla-kv/flotilla/fsm/resp"
	"github.com/flotilla-kv/flotilla/fsm/spec"
	"github.com/flotilla-kv/flotilla/node/admin"
	"github.com/flotilla-kv/flotilla/node/hub"
	"github.com/flotilla-kv/flotilla/slots"
)

const (
	// maxSubscriptionBytes bounds a connection's subscriptions, each counted as its name's
	// length and subscriptionOverhead.
	maxSubscriptionBytes = 256 << 20
	subscriptionOverhead = 256

	errSubscriptions resp.Error = "ERR the connection has reached its limit of about a million subscriptions"
)

// prefixes start the names of each kind's commands and pushes.
var prefixes = [hub.Kinds]string{hub.Channel: "", hub.Pattern: "p", hub.Sharded: "s"}

func init() {
	for kind, prefix := range prefixes {
		register(map[string]handler{
			prefix + "subscribe":   {whileSubscribed: true, run: func(c *Conn, args [][]byte) error { return c.subscribe(hub.Kind(kind), args[1:]) }},
			prefix + "unsubscribe": {whileSubscribed: true, run: func(c *Conn, args [][]byte) error { return c.unsubscribe(hub.Kind(kind), args[1:]) }},
		})
	}
	register(map[string]handler{
		"publish":              {run: publish(false)},
		"spublish":             {run: publish(true)},
		"pubsub|channels":      {run: listTopics(hub.Channel)},
		"pubsub|shardchannels": {run: listTopics(hub.Sharded)},
		"pubsub|numsub":        {run: countSubscribers(hub.Channel)},
		"pubsub|shardnumsub":   {run: countSubscribers(hub.Sharded)},
		"pubsub|help":          {run: help},
		"pubsub|numpat": {run: func(c *Conn, _ [][]byte) error {
			c.out.Int(c.server.hub.Topics(hub.Pattern))
			return nil
		}},
	})
}

func messageOf(sharded bool, args [][]byte) commands.Message {
	return commands.Message{Channel: args[1], Payload: args[2], Sharded: sharded}
}

func publish(sharded bool) func(*Conn, [][]byte) error {
	return func(c *Conn, args [][]byte) error {
		if sharded {
			if err := c.pipeline.Locate(slots.Of(args[1])); err != nil {
				return err
			}
		}
		c.out.Int(c.server.hub.Publish(messageOf(sharded, args)))
		c.server.hub.Throttle()
		return nil
	}
}

func listTopics(kind hub.Kind) func(*Conn, [][]byte) error {
	return func(c *Conn, args [][]byte) error {
		var pattern []byte
		if len(args) > 3 {
			return spec.SubcommandError(args)
		} else if len(args) == 3 {
			pattern = append([]byte{}, args[2]...)
		}
		names := c.server.hub.Names(kind, pattern)
		c.out.Array(len(names))
		for _, name := range names {
			c.out.BulkString(name)
		}
		return nil
	}
}

func countSubscribers(kind hub.Kind) func(*Conn, [][]byte) error {
	return func(c *Conn, args [][]byte) error {
		c.out.Array(2 * len(args[2:]))
		for _, name := range args[2:] {
			c.out.Bulk(name)
			c.out.Int(c.server.hub.Subscribers(kind, name))
		}
		return nil
	}
}

// topicsHub returns where the connection subscribes. Sentinel's events are apart from all messages.
func (c *Conn) topicsHub() *hub.Hub {
	if c.mode == admin.SentinelMode {
		return &c.server.SentinelEvents
	}
	return c.server.hub
}

func (c *Conn) subscribe(kind hub.Kind, names [][]byte) error {
	if kind == hub.Sharded {
		if err := c.pipeline.Locate(slots.Of(names[0])); err != nil {
			return err
		}
	}
	size := 0
	for _, name := range names {
		size += len(name) + subscriptionOverhead
	}
	c.mu.Lock()
	if c.topicBytes+size > maxSubscriptionBytes {
		c.mu.Unlock()
		return errSubscriptions
	}
	if c.topics[kind] == nil {
		c.topics[kind] = map[string]struct{}{}
	}
	c.mu.Unlock()

	for _, arg := range names {
		name := string(arg)
		c.mu.Lock()
		if _, has := c.topics[kind][name]; !has {
			c.topics[kind][name] = struct{}{}
			c.topicBytes += len(name) + subscriptionOverhead
		}
		c.confirm(&c.out, kind, "subscribe", arg)
		c.mu.Unlock()
		c.topicsHub().Subscribe(c, kind, name) // Last, so that an eviction finds the topic here.
		if kind == hub.Sharded {
			c.server.evictIfMoved(c.backend.cluster, name) // It may have, since Locate.
		}
	}
	return nil
}

func (c *Conn) unsubscribe(kind hub.Kind, names [][]byte) error {
	if len(names) == 0 {
		for _, name := range c.topicNames(kind) {
			names = append(names, []byte(name))
		}
	}
	if len(names) == 0 {
		names = [][]byte{nil}
	}
	for _, name := range names {
		c.topicsHub().Unsubscribe(c, kind, string(name))
		c.mu.Lock()
		c.movePushes() // No message may follow the confirmation.
		c.forgetTopic(kind, string(name))
		c.confirm(&c.out, kind, "unsubscribe", name)
		c.mu.Unlock()
	}
	return nil
}

func (c *Conn) topicNames(kind hub.Kind) []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Sorted(maps.Keys(c.topics[kind]))
}

// forgetTopic reports whether there was such a subscription. The caller holds c.mu.
func (c *Conn) forgetTopic(kind hub.Kind, name string) bool {
	_, has := c.topics[kind][name]
	if has {
		delete(c.topics[kind], name)
		c.topicBytes -= len(name) + subscriptionOverhead
	}
	return has
}

// confirm writes the push that answers a change of subscription. The caller holds c.mu.
func (c *Conn) confirm(out *resp.Writer, kind hub.Kind, verb string, name []byte) {
	c.subscribed.Store(c.topicBytes > 0)
	out.Push(3)
	out.BulkString(prefixes[kind] + verb)
	if name == nil {
		out.Null()
	} else {
		out.Bulk(name)
	}
	if kind == hub.Sharded {
		out.Int(len(c.topics[hub.Sharded]))
	} else {
		out.Int(len(c.topics[hub.Channel]) + len(c.topics[hub.Pattern]))
	}
}

// unsubscribeAll ends every subscription without a word.
func (c *Conn) unsubscribeAll() {
	for kind := range hub.Kind(hub.Kinds) {
		for _, name := range c.topicNames(kind) {
			c.topicsHub().Unsubscribe(c, kind, name)
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.topics, c.topicBytes, c.pushed.Buf = [hub.Kinds]map[string]struct{}{}, 0, nil
	c.subscribed.Store(false)
}

// Deliver implements hub.Subscriber.
func (c *Conn) Deliver(kind hub.Kind, pattern []byte, m *commands.Message) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.mayPush() {
		return
	}
	if kind == hub.Pattern {
		c.pushed.Push(4)
		c.pushed.BulkString("pmessage")
		c.pushed.Bulk(pattern)
	} else {
		c.pushed.Push(3)
		c.pushed.BulkString(prefixes[kind] + "message")
	}
	c.pushed.Bulk(m.Channel)
	c.pushed.Bulk(m.Payload)
	c.ringPushes()
}

// followShardedChannels ends the subscriptions to sharded channels whose slots another node
// has come to serve. As in Redis, clients are told by sunsubscribe, and subscribe again there.
func (s *Server) followShardedChannels(cl *cluster.Cluster) {
	for {
		changed := cl.Changed()
		for _, name := range s.hub.Names(hub.Sharded, nil) {
			s.evictIfMoved(cl, name)
		}
		select {
		case <-changed:
		case <-s.stopping:
			return
		}
	}
}

func (s *Server) evictIfMoved(cl *cluster.Cluster, channel string) {
	route := cl.Layout().RouteOf(slots.Of([]byte(channel)))
	if leader, _ := cl.Leader(route); leader != cl.Self() && !route.Ready() {
		s.hub.Evict(hub.Sharded, channel)
	}
}

// Evict implements hub.Subscriber. On the standalone port no slot is ever elsewhere.
func (c *Conn) Evict(kind hub.Kind, name string) bool {
	if c.standalone() {
		return false
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.forgetTopic(kind, name) {
		c.confirm(&c.pushed, kind, "unsubscribe", []byte(name))
		c.ringPushes()
	}
	return true
}

// help answers the HELP subcommand of any container.
func help(c *Conn, args [][]byte) error {
	c.out.Help(strings.ToUpper(string(args[0])), spec.Named(string(args[0])).HelpLines()...)
	return nil
}
