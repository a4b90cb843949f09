package client

import (
	"context"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	// A subscription outlasts its last waiter by up to bellLinger, as another often follows.
	bellLinger       = time.Second
	resubscribePause = 100 * time.Millisecond
)

// bells wakes waiters by sharded pub/sub. However many there are, they share one connection to
// each node, and take none from the pool.
type bells struct {
	nodes

	mu        sync.Mutex // Guards these, and the counts in them.
	byChannel map[string]*bell
	lines     map[redis.UniversalClient]*line
}

// A bell is a subscription to one channel.
type bell struct {
	waiters int
	turn    chan struct{} // Held by the one waiter that listens. The others queue for it.
	rung    chan struct{} // Holds a ring that has not been heard.
	dropped chan struct{} // Holds the news that the node has ended the subscription.
}

// A line is a connection for subscriptions.
type line struct {
	node   redis.UniversalClient
	pubsub *redis.PubSub
	bells  int
	broken chan struct{}
}

// await calls try until that fails or returns no time to wait. It tries again when a message comes
// on the channel, and, since messages can be lost, when that time has passed.
func (s *bells) await(ctx context.Context, channel string, try func() (time.Duration, error)) error {
	if wait, err := try(); wait == 0 || err != nil {
		return err
	}
	b := s.join(channel)
	defer s.leave(b)
	select {
	case b.turn <- struct{}{}:
		defer func() { <-b.turn }()
	case <-ctx.Done():
		return notApplied(ctx.Err())
	}
	for {
		wait, err := try()
		if wait == 0 || err != nil {
			return err
		}
		select {
		case <-b.rung:
		case <-time.After(wait):
		case <-ctx.Done():
			return notApplied(ctx.Err())
		}
	}
}

func (s *bells) join(channel string) *bell {
	s.mu.Lock()
	defer s.mu.Unlock()
	b := s.byChannel[channel]
	if b == nil {
		b = &bell{turn: make(chan struct{}, 1), rung: make(chan struct{}, 1), dropped: make(chan struct{}, 1)}
		s.byChannel[channel] = b
		go s.keep(channel, b)
	}
	b.waiters++
	return b
}

func (s *bells) leave(b *bell) {
	s.mu.Lock()
	defer s.mu.Unlock()
	b.waiters--
}

// retire forgets a bell if it has no waiters, and reports whether it did.
func (s *bells) retire(channel string, b *bell) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if b.waiters == 0 {
		delete(s.byChannel, channel)
	}
	return b.waiters == 0
}

// keep follows a channel from node to node for as long as it has waiters.
func (s *bells) keep(channel string, b *bell) {
	for !s.subscribe(channel, b) && !s.retire(channel, b) {
		s.reload()
		time.Sleep(resubscribePause)
	}
}

// subscribe returns when the subscription is lost, or the bell has been retired.
func (s *bells) subscribe(channel string, b *bell) (retired bool) {
	ctx := context.Background()
	node, err := s.nodeOf(ctx, channel)
	if err != nil {
		return false
	}
	l := s.openLine(node)
	defer func() { s.leaveLine(l, channel, retired) }()
	if l.pubsub.SSubscribe(ctx, channel) != nil {
		return false
	}
	for {
		select {
		case <-l.broken:
			return false
		case <-b.dropped:
			return false
		case <-time.After(bellLinger):
			if s.retire(channel, b) {
				return true
			}
		}
	}
}

func (s *bells) openLine(node redis.UniversalClient) *line {
	s.mu.Lock()
	defer s.mu.Unlock()
	l := s.lines[node]
	if l == nil {
		l = &line{node: node, pubsub: node.SSubscribe(context.Background()), broken: make(chan struct{})}
		s.lines[node] = l
		go s.listen(l)
	}
	l.bells++
	return l
}

// leaveLine ends a subscription, and with the last one the line.
func (s *bells) leaveLine(l *line, channel string, retired bool) {
	if retired {
		_ = l.pubsub.SUnsubscribe(context.Background(), channel) // If it fails, so does the line.
	}
	s.mu.Lock()
	l.bells--
	unused := l.bells == 0
	if unused {
		s.forget(l)
	}
	s.mu.Unlock()
	if unused {
		_ = l.pubsub.Close()
	}
}

func (s *bells) forget(l *line) {
	if s.lines[l.node] == l {
		delete(s.lines, l.node)
	}
}

// listen passes on what a line brings, until its first error. A new subscription rings too, for
// the messages that came before it.
func (s *bells) listen(l *line) {
	defer close(l.broken)
	for broken := false; !broken; {
		received, err := l.pubsub.Receive(context.Background())
		s.mu.Lock()
		switch news := received.(type) {
		case *redis.Message:
			s.tell(news.Channel, true)
		case *redis.Subscription:
			s.tell(news.Channel, news.Kind == "ssubscribe")
		}
		if broken = err != nil; broken {
			s.forget(l)
		}
		s.mu.Unlock()
	}
}

func (s *bells) tell(channel string, subscribed bool) {
	if b := s.byChannel[channel]; b != nil && subscribed {
		nudge(b.rung)
	} else if b != nil {
		nudge(b.dropped)
	}
}
